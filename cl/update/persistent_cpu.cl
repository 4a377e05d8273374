// Passes and their updates in one launch on a CPU, where waking the threads costs as much as a small step.
//
// A step is two phases, and a phase has a task for each of a member's groups. A group claims its own task and then any
// that is still free, so it only ever waits for tasks that are running. If that takes too long, another program has the
// core, and the group leaves: whoever ends the task goes on without it. No result depends on who took which task.
//
// This file follows an engine's, which supplies ENGINE_ARGUMENTS and RUN_PASS(group).
// Defines: PERSISTENT; HAS_TEAMS, without which a member must have one group; and those of update.cl.

#include "update/update.cl"

// Each counter has a line of the cache. `claims` has one for each task, which counts the phases in which it was claimed.
// encogpy/engines/persistent.py has the same value.
#define LINE 32
enum { DONE = 0, GONE = LINE, CLAIMS = 2 * LINE };

#if HAS_TEAMS
// OpenCL C 1.2's atomics order no other memory, so these are the compiler's.
#define add_one(counter) __atomic_add_fetch(counter, 1, __ATOMIC_ACQ_REL)

INLINE bool claim(__global int *claimed, int phase) {
    return __atomic_load_n(claimed, __ATOMIC_RELAXED) == phase &&
           __atomic_compare_exchange_n(claimed, &phase, phase + 1, false, __ATOMIC_ACQ_REL, __ATOMIC_RELAXED);
}

INLINE bool reaches(__global int *counter, int count, int spins) {
    for (int spin = 0; spin <= spins; spin++)
        if (__atomic_load_n(counter, __ATOMIC_ACQUIRE) >= count) return true;
    return false;
}
#else
#define add_one(counter) 1
#define claim(claimed, phase) true
#define reaches(counter, count, spins) true
#endif

GROUP_KERNEL persistent(ENGINE_ARGUMENTS(), const int vectors, __global const Settings *settings,
                      __global const Roles *roles, __global real *penalties, __global real *history,
                      __global vreal *previous, __global vreal *state, __global int *team, const int steps,
                      const int spins, SAVING_ARGUMENTS) {
    __local vreal local_scratch[1];
    team += MEMBER * (CLAIMS + GROUPS * LINE);
    for (int phase = 0; phase < 2 * steps; phase++) {
        KEEP_LOOP for (int turn = 0; turn < GROUPS; turn++) {
            const int task = (get_group_id(0) + turn) % GROUPS;
            if (!claim(team + CLAIMS + task * LINE, phase)) continue;
            if (phase % 2 == 0) RUN_PASS(task);
            else take_step(vectors, 1, settings, counters, roles, (__global vreal *)weights, penalties, history, previous,
                           state, GROUPS, losses, GROUPS, (__global const vreal *)gradients, saves, saved, saved_serial,
                           LATE_GRADIENT(task), task, local_scratch);
            add_one(team + DONE);
        }
        if (phase + 1 < 2 * steps && !reaches(team + DONE, (phase + 1) * GROUPS, spins)) break;
    }
    if (add_one(team + GONE) == GROUPS) for (int i = 0; i < CLAIMS + GROUPS * LINE; i += LINE) team[i] = 0;
}
