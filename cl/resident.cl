// Many training steps in one launch, for a job that a single work group can hold.
//
// This file follows a fused engine's, which supplies ENGINE_ARGUMENTS, ENGINE_LOCALS and RUN_PASS().
// Defines: RESIDENT, and those of update.cl.

#include "update.cl"

GROUP_KERNEL resident(ENGINE_ARGUMENTS(), const int vectors, __global const Settings *settings,
                      __global const Roles *roles, __global real *penalties, __global real *history,
                      __global vreal *previous, __global vreal *state, const int steps) {
    ENGINE_LOCALS;
    __local vreal room[GROUP_SIZE];
    for (int step = 0; step < steps; step++) {
        RUN_PASS();
        global_barrier();
        take_step(vectors, 1, settings, progress, roles, (__global vreal *)weights, penalties, history, previous, state,
                  1, losses, 1, (__global const vreal *)gradients, room);
        global_barrier();
    }
}
