// A barrier across a member's work groups, for NVIDIA from compute capability 7.0. With one group it is portable.
//
// OpenCL does not promise that the groups of a launch run together, so the wait is bounded. A group that gives up
// misses the next barrier, where the leader then gives up too, and marks the run as STALLED for the host.

#include "common/group.cl"

// What a launch does of each step. Between two phases in one launch stands a barrier.
enum { ROWS_PHASE = 1, WEIGHTS_PHASE = 2, BOTH_PHASES = 3 };

// Each arrival adds 1, and the leader's adds what flips the top bit once all are in. Barriers come in pairs, so the
// caller knows whether that bit `rises`.
INLINE bool all_arrive(__global uint *arrivals, bool rises, int spins, __local int *is_late) {
    global_barrier();
#if CAPABILITY >= 70
    if (get_num_groups(0) == 1) return true;
    if (ITEM == 0) {
        const uint share = get_group_id(0) ? 1 : 0x80000000u - (get_num_groups(0) - 1);
        asm volatile("red.release.gpu.global.add.u32 [%0], %1;" : : "l"((size_t)arrivals), "r"(share) : "memory");
        uint seen;
        do {
            asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(seen) : "l"((size_t)arrivals) : "memory");
        } while (seen >> 31 != rises && spins-- > 0);
        *is_late = seen >> 31 != rises;
    }
    global_barrier();
#endif
    return !*is_late;
}
