// How a work group shares out work, and adds up its results in a fixed order.
//
// Defines: GROUP_SIZE, a power of two or a multiple of 16.

#include "common/real.cl"

// The remainder changes nothing, but tells the compiler the range.
#define ITEM ((int)((uint)get_local_id(0) % GROUP_SIZE))
#define FOR_SHARE(i, total) KEEP_LOOP for (int i = ITEM; i < (total); i += GROUP_SIZE)
#define GROUP_KERNEL __kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) WHOLE_VECTORS void

#if GROUP_SIZE == 1
#define local_barrier()
#define global_barrier()
#else
#define local_barrier() barrier(CLK_LOCAL_MEM_FENCE)
#define global_barrier() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#endif

// Deals out a grid with `across` columns in cells of two by two, where it can. Neighbouring items then
// read the same quads, and local memory serves them in half the time.
INLINE int2 cell_of(int unit, int across, int down) {
    if (across % 2 || down % 2) return (int2)(unit % (uint)across, unit / (uint)across);
    const uint cell = unit >> 2;
    return (int2)(cell % (across / 2) * 2 + (unit & 1), cell / (across / 2) * 2 + (unit >> 1 & 1));
}

// Every item calls this and gets the sum. `scratch` holds GROUP_SIZE values, and is free again afterwards.
INLINE real group_sum(real value, __local real *scratch) {
#if GROUP_SIZE == 1
    return value;
#else
    const int runs = min(GROUP_SIZE, 16);
    scratch[ITEM] = value;
    local_barrier();
    if (ITEM < runs) {
        for (int i = runs; i < GROUP_SIZE; i += runs) value += scratch[ITEM + i];
        scratch[ITEM] = value;
    }
    local_barrier();
    real sum = 0;
    for (int i = 0; i < runs; i++) sum += scratch[i];
    local_barrier();
    return sum;
#endif
}
