// Groups of one launch that hand results on to each other, on NVIDIA from compute capability 8.0.
//
// A group draws a ticket for its task, and waits only for tasks with earlier tickets. Those have started, so no wait is
// endless, however few groups run together. Without RELAYS nothing waits, and the host must keep the tasks in order.
// All items of a group call these functions.
//
// Defines: RELAYS.

#include "common/group.cl"

// Each counter has a cache line to itself, because many groups keep reading it. encogpy/runtime/relay.py agrees.
#define COUNTER(counters, index) ((counters) + 32 * (index))

#if RELAYS
INLINE int take_ticket(__global int *tickets, __local int *told) {
    if (ITEM == 0) *told = atomic_inc(tickets);
    local_barrier();
    const int ticket = *told;
    local_barrier();
    return ticket;
}

// Adds to a counter, after all that the group has written.
INLINE void announce(__global int *counter, int more) {
    global_barrier();
    if (ITEM == 0) asm volatile("red.release.gpu.global.add.s32 [%0], %1;" : : "l"((size_t)counter), "r"(more) : "memory");
}

// Adds 1 to a counter after an `announce`, and returns the new count.
INLINE int count_in(__global int *counter, __local int *told) {
    if (ITEM == 0) {
        int before;
        asm volatile("atom.acq_rel.gpu.global.add.s32 %0, [%1], 1;" : "=r"(before) : "l"((size_t)counter) : "memory");
        *told = before + 1;
    }
    global_barrier();
    return *told;
}

// Returns the lesser of two counters, once that is `least` or more.
INLINE int await_both(__global int *one, __global int *other, int least, __local int *told) {
    if (ITEM < 2) {
        int seen;
        do {
            asm volatile("ld.acquire.gpu.global.s32 %0, [%1];" : "=r"(seen) : "l"((size_t)(ITEM ? one : other)) : "memory");
        } while (seen < least);
        asm volatile("redux.sync.min.s32 %0, %0, 3;" : "+r"(seen));
        if (ITEM == 0) *told = seen;
    }
    global_barrier();
    return *told;
}
#else
#define take_ticket(tickets, told) (int)get_group_id(0)
#define announce(counter, more)
#define count_in(counter, told) 0
#define await_both(one, other, least, told) INT_MAX
#endif
