// The kernels of a run, for any engine's partial sums: a step, and what the host asks for between steps.
//
// Defines: those of step.cl.

#include "update/step.cl"

#define RUN_ARGUMENTS                                                                             \
    const int vectors, const int slices, __global const Settings *all_settings,                   \
    __global Counters *counters, __global const Roles *roles, __global vreal *weights, __global real *penalties

// A burst of one step takes its own snapshot, if it `saves`. Its serial number is -1 less the steps before it.
#define SAVING_ARGUMENTS const int saves, __global vreal *saved, __global int *saved_serial

#define STEP_ARGUMENTS                                                                     \
    RUN_ARGUMENTS, __global real *history, __global vreal *previous, __global vreal *state, \
    const int loss_parts, __global const real *losses, const int parts, __global const vreal *gradients, \
    SAVING_ARGUMENTS

// A persistent engine may leave some of the gradient out of its parts, and compute that as the update comes to it.
#ifndef LATE_GRADIENT
typedef int LateGradient;
#define LATE_GRADIENT(group) 0
#define LATE_OR(late, vector, sum) (sum)
#endif

INLINE void take_step(STEP_ARGUMENTS, LateGradient late, const int group, __local vreal *scratch) {
    counters += MEMBER * COPIES;
    weights += MEMBER * vectors;
    previous += MEMBER * vectors;
    state += MEMBER * RULE_STATES * vectors;
    saved += MEMBER * (RULE_STATES + 2) * vectors;
    gradients += MEMBER * parts * vectors;
    const Settings settings = all_settings[MEMBER];
    const Counters now = counters[SEEN];

    const real summed_loss = sum_of_values(losses + MEMBER * loss_parts, loss_parts, scratch);
    const real penalty = sum_of_values(PENALTIES(now.steps), GROUPS, scratch);
    Decision decision = {0};
    plan_step(&decision, now, &settings);
    decide(&decision, now.last_step_loss, &settings, summed_loss, penalty);
    const bool moves = decision.stop == RUNNING;

    vreal next_penalty = 0;
    FOR_EACH_BLOCK(block, group) {
        const int i = block + ITEM;
        const bool works = (moves || saves) && ITEM < LANES_PER_SLICE && i < vectors;
        // These arrive while the parts do.
        vreal role = 0, weight = 0, element_state[RULE_STATES + 1] = {0};  // C has no empty arrays
        if (works) {
            role = roles_as_reals(roles[i]), weight = weights[i];
            for (int s = 0; s < RULE_STATES; s++) element_state[s] = state[s * (size_t)vectors + i];
        }
        const vreal sum = LATE_OR(late, i, sum_of_parts(gradients, parts, vectors, block, slices, scratch));
        if (works) {
            if (saves) {
                saved[i] = weight;
                for (int s = 0; s < RULE_STATES; s++) saved[(s + 2) * (size_t)vectors + i] = element_state[s];
            }
            if (moves) {
                const vreal moved = moved_weight(weight, role, sum, element_state, &decision, &settings);
                for (int s = 0; s < RULE_STATES; s++) state[s * (size_t)vectors + i] = element_state[s];
                previous[i] = weight;
                weights[i] = moved;
                next_penalty += penalty_of(moved, role, &settings);
            }
        }
    }

    const real share = group_sum(sum_of_lanes(next_penalty), (__local real *)scratch);
    if (moves && ITEM == 0) PENALTIES(now.steps + 1)[group] = share;
    if (group == 0 && ITEM == 0) {
        if (saves) saved_serial[MEMBER] = -1 - (int)(counters[LATEST].steps % (1 << 30));
        counters[LATEST] = after_step(now, &settings, &decision, true, history);
    }
}

// Sets the penalty of weights that the host wrote.
INLINE void set_penalty(RUN_ARGUMENTS, __local real *scratch) {
    const Settings settings = all_settings[MEMBER];
    vreal penalty = 0;
    FOR_EACH_BLOCK(block, THIS_GROUP) {
        const int i = block + ITEM;
        if (ITEM < LANES_PER_SLICE && i < vectors)
            penalty += penalty_of(weights[MEMBER * vectors + i], roles_as_reals(roles[i]), &settings);
    }
    const real share = group_sum(sum_of_lanes(penalty), scratch);
    if (ITEM == 0) PENALTIES(counters[MEMBER * COPIES + LATEST].steps)[THIS_GROUP] = share;
}

#ifndef PERSISTENT
GROUP_KERNEL update(STEP_ARGUMENTS) {
    __local vreal scratch[GROUP_SIZE];
    take_step(vectors, slices, all_settings, counters, roles, weights, penalties, history, previous, state, loss_parts,
              losses, parts, gradients, saves, saved, saved_serial, LATE_GRADIENT(THIS_GROUP), THIS_GROUP, scratch);
}

GROUP_KERNEL compute_penalty(RUN_ARGUMENTS) {
    __local real scratch[GROUP_SIZE];
    set_penalty(vectors, slices, all_settings, counters, roles, weights, penalties, scratch);
}

// Before a burst of steps, copies what the host needs to begin it again: `saved` is weights, best and state.
// The serial number shows the host which burst they belong to.
GROUP_KERNEL snapshot(RUN_ARGUMENTS, __global const vreal *state, __global const vreal *best, __global vreal *saved,
                  const int serial, __global int *saved_serial) {
    const size_t size = vectors;
    saved += MEMBER * (RULE_STATES + 2) * size;
    FOR_EACH_BLOCK(block, THIS_GROUP) {
        const int i = block + ITEM;
        if (ITEM < LANES_PER_SLICE && i < vectors) {
            saved[i] = weights[MEMBER * size + i];
            saved[size + i] = best[MEMBER * size + i];
            for (int s = 0; s < RULE_STATES; s++)
                saved[(s + 2) * size + i] = state[(MEMBER * RULE_STATES + s) * size + i];
        }
    }
    if (IS_LEADER) saved_serial[MEMBER] = serial;
}

// Follows a pass over the monitored rows: keeps the best weights, and stops the run when patience ends.
GROUP_KERNEL validate(RUN_ARGUMENTS, __global real *history, __global vreal *best,
                   const int loss_parts, __global const real *losses) {
    __local vreal scratch[GROUP_SIZE];
    counters += MEMBER * COPIES;
    const Settings settings = all_settings[MEMBER];
    Counters now = counters[SEEN];

    real loss = sum_of_values(losses + MEMBER * loss_parts, loss_parts, scratch) * settings.monitor_scale;
    const real penalty = sum_of_values(PENALTIES(now.steps), GROUPS, scratch);
    loss += settings.monitors_penalty * penalty;
    const int all_parts = settings.by_others ? get_num_groups(1) * loss_parts : 0, after = (MEMBER + 1) * loss_parts;
    const real others = sum_of_values(losses, min(all_parts, after - loss_parts), scratch)
                      + sum_of_values(losses + after, all_parts - after, scratch);
    const real decisive = settings.by_others ? others * settings.monitor_scale : loss;
    if (now.stop != RUNNING) return;

    if (decisive < now.best_loss * settings.leeway) {
        for (int i = get_global_id(0); i < vectors; i += get_global_size(0))
            best[MEMBER * vectors + i] = weights[MEMBER * vectors + i];
        now.best_loss = fmin(decisive, now.best_loss);
        now.best_iteration = now.iteration;
    }
    if (epoch_is_on_target(now, &settings)) now.stop = REACHED_TARGET;
    if (now.iteration - now.best_iteration >= settings.patience) now.stop = OUT_OF_PATIENCE;
    if (IS_LEADER) {
        LOSSES_OF(now.iteration + settings.history_length - 1, &settings)[1] = loss;
        counters[LATEST] = now;
    }
}
#endif
