// Passes and their updates in one launch, for jobs so small that launches would be their whole cost.
//
// A member's groups share the rows, wait for each other, and then share the weights. They can wait only on NVIDIA, so
// elsewhere a member has one group. Each phase can also be a launch of its own, with the same bits.
//
// This file follows an engine's, which supplies ENGINE_ARGUMENTS, ENGINE_LOCALS, RUN_PASS() and SPARE_LOCALS, which
// has GROUP_SIZE reals between passes.
// Defines: PERSISTENT, and those of update.cl.

#include "update/update.cl"
#include "common/grid_barrier.cl"

// With no steps, this sets the penalty of weights that the host wrote.
GROUP_KERNEL persistent(ENGINE_ARGUMENTS(), const int slices, const int phases, const int spins, const int vectors,
                        __global const Settings *settings, __global const Roles *roles, __global real *penalties,
                        __global real *history, __global vreal *previous, __global vreal *state, __global uint *arrivals,
                        const int steps, SAVING_ARGUMENTS) {
    ENGINE_LOCALS;
    __local int is_late;
    __local real *spare = (__local real *)SPARE_LOCALS;
    if (ITEM == 0) is_late = false;
    if (!steps) set_penalty(vectors, slices, settings, counters, roles, (__global vreal *)weights, penalties, spare);
    for (int step = 0; step < steps; step++) {
        if (phases & ROWS_PHASE) RUN_PASS();
        if (phases == BOTH_PHASES && !all_arrive(arrivals + MEMBER, true, spins, &is_late)) break;
        if (phases & WEIGHTS_PHASE)
            take_step(vectors, slices, settings, counters, roles, (__global vreal *)weights, penalties, history, previous,
                      state, GROUPS, losses, GROUPS, (__global const vreal *)gradients, saves, saved, saved_serial,
                      LATE_GRADIENT(THIS_GROUP), THIS_GROUP, spare);
        if (phases == BOTH_PHASES && !all_arrive(arrivals + MEMBER, false, spins, &is_late)) break;
    }
    if (IS_LEADER && is_late) counters[MEMBER * COPIES + LATEST].stop = STALLED;
}
