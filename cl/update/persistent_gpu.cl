// A pass and its update in one launch, for jobs so small that launches would be their whole cost.
//
// A lone group takes any number of steps. On NVIDIA, several groups can share one step: the last to finish
// the pass does the update, so none waits for another.
//
// This file follows fused_gpu.cl, which supplies ENGINE_ARGUMENTS, ENGINE_LOCALS and RUN_PASS().
// Defines: PERSISTENT, the number of groups; and those of update.cl.

#include "update/update.cl"

#if PERSISTENT > 1
// OpenCL C 1.2 has no fence that reaches other groups.
#define device_fence() asm volatile("membar.gl;" ::: "memory")

INLINE bool finishes_last(volatile __global int *finished, __local int *place) {
    device_fence();
    global_barrier();
    if (ITEM == 0) *place = atomic_inc(finished);
    global_barrier();
    if (*place < PERSISTENT - 1) return false;
    if (ITEM == 0) *finished = 0;
    device_fence();
    return true;
}
#endif

GROUP_KERNEL persistent(ENGINE_ARGUMENTS(), const int vectors, __global const Settings *settings,
                      __global const Roles *roles, __global real *penalties, __global real *history,
                      __global vreal *previous, __global vreal *state, __global int *finished, const int steps,
                      SAVING_ARGUMENTS) {
    ENGINE_LOCALS;
    __local vreal local_scratch[GROUP_SIZE];
    for (int step = 0; step < steps; step++) {
        RUN_PASS();
#if PERSISTENT > 1
        if (!finishes_last(finished + MEMBER, (__local int *)local_scratch)) return;
#endif
        global_barrier();
        take_step(vectors, 1, settings, counters, roles, (__global vreal *)weights, penalties, history, previous, state,
                  PERSISTENT, losses, PERSISTENT, (__global const vreal *)gradients, saves, saved, saved_serial,
                  0, local_scratch);
        global_barrier();
    }
}
