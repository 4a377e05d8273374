// Groups of one launch that hand results on to each other, on NVIDIA from compute capability 8.0.
//
// A group draws a ticket for its task, and waits only for tasks with earlier tickets. Those have started, so no wait is
// endless, however few groups run together. Without RELAYS nothing waits, and the host must keep the tasks in order.
//
// Defines: RELAYS.

#include "common/group.cl"

// Each counter has a cache line to itself, because many groups keep reading it.
#define COUNTER(counters, index) ((counters) + 32 * (index))
// The bits of a value that is still to come. They are a signalling NaN, which no arithmetic gives.
#define NOT_YET 0x7ff0000000000001L

#if RELAYS
INLINE int take_ticket(__global int *tickets, __local int *told) {
    if (ITEM == 0) *told = atomic_inc(tickets);
    local_barrier();
    const int ticket = *told;
    local_barrier();
    return ticket;
}

// All items call this, once they have written what the count stands for.
INLINE void announce(__global int *counter, int count) {
    global_barrier();
    if (ITEM == 0) asm volatile("st.release.gpu.global.s32 [%0], %1;" : : "l"((size_t)counter), "r"(count) : "memory");
}

// All items call this. It returns the lesser of two counters, once that is above `passed`.
INLINE int await_both(__global int *one, __global int *other, int passed, __local int *told) {
    if (ITEM < 2) {
        int seen;
        do {
            asm volatile("ld.acquire.gpu.global.s32 %0, [%1];" : "=r"(seen) : "l"((size_t)(ITEM ? one : other)) : "memory");
        } while (seen <= passed);
        asm volatile("redux.sync.min.s32 %0, %0, 3;" : "+r"(seen));
        if (ITEM == 0) *told = seen;
    }
    global_barrier();
    return *told;
}

INLINE void pass_on(__global double *place, double value) {
    asm volatile("st.relaxed.gpu.global.f64 [%0], %1;" : : "l"((size_t)place), "d"(value) : "memory");
}

INLINE double awaited(__global const double *place) {
    long bits;
    do asm volatile("ld.relaxed.gpu.global.s64 %0, [%1];" : "=l"(bits) : "l"((size_t)place));
    while (bits == NOT_YET);
    return as_double(bits);
}

// All items call this, and those that are `side` apart want the same value. Only the first of them keeps asking.
INLINE double awaited_by_all(__global const double *place, __local double *passed, int side) {
    if (ITEM < side) passed[ITEM] = awaited(place);
    local_barrier();
    return passed[ITEM % side];
}

// The items of the first warp call this.
INLINE double value_of_item(int item, double value, __local double *values) {
    int2 words = as_int2(value);
    asm volatile("shfl.sync.idx.b32 %0, %0, %2, 31, -1; shfl.sync.idx.b32 %1, %1, %2, 31, -1;"
                 : "+r"(words.x), "+r"(words.y) : "r"(item));
    return as_double(words);
}
#else
// All items call this, for one item after another.
INLINE double value_of_item(int item, double value, __local double *values) {
    if (ITEM == item) values[item] = value;
    local_barrier();
    return values[item];
}

#define take_ticket(tickets, told) (int)get_group_id(0)
#define announce(counter, count)
#define await_both(one, other, passed, told) INT_MAX
#define pass_on(place, value) *(place) = (value)
#define awaited(place) *(place)
#define awaited_by_all(place, passed, side) *(place)
#endif
