// One training step after a pass: reduce, normalise, penalise, update, and move the counters on.
//
// Every group adds up the loss for itself, in the same order, so all reach the same decisions without
// waiting for each other. Each also leaves its share of the new weights' penalty for the next step; a
// weight that is not finite makes that share NaN, which the next step reports as divergence.
//
// Arrays are [members][vectors], in the engine's layout; `state` is [members][RULE_STATES][vectors].
// Defines: RULE, RULE_STATES, HISTORY (the iterations that the ring of losses holds).

#include "update/reduce.cl"
#include "update/rules.cl"

// Resuming must give the same bits, so `compute_penalty` and `update` have to round the penalty alike.
#pragma OPENCL FP_CONTRACT OFF

enum { PADDING, WEIGHT, BIAS };

// The twin is in encogpy/engines/structs.py.
typedef struct {
    long patience;
    int batches, monitors_penalty;
    real l1, l2, target_loss, batch_scale, epoch_scale, monitor_scale;
    real rule[8];
} Settings;

#if VECTOR == 1
typedef uchar Roles;
#define roles_as_reals(roles) ((real)(roles))
#else
typedef JOIN(uchar, VECTOR) Roles;
#define roles_as_reals JOIN(convert_, JOIN(REAL, VECTOR))
#endif

// Penalties alternate between two places, by the parity of the step count.
#define PENALTIES(steps) (penalties + (MEMBER * 2 + ((steps) & 1)) * GROUPS)

// The ring of losses is [HISTORY][members], with the loss of an iteration and the monitored one after it.
#define LOSSES_OF(iteration) (history + 2 * ((iteration) % HISTORY * get_num_groups(1) + MEMBER))

INLINE vreal penalised(vreal weight, vreal role) { return role == (real)WEIGHT ? weight : R(0.0) * weight; }

INLINE vreal penalty_of(vreal weight, const Settings *settings) {
    return settings->l1 * fabs(weight) + R(0.5) * settings->l2 * weight * weight;
}

INLINE bool epoch_is_on_target(Counters now, const Settings *settings) {
    return settings->batches > 1 && now.last_loss <= settings->target_loss;
}

INLINE Counters after_step(Counters now, const Settings *settings, real summed_loss, real penalty, real loss,
                           __global real *history) {
    // An epoch can have millions of batches.
    add_exactly(&now.epoch_loss, &now.epoch_loss_carry,
                summed_loss * settings->epoch_scale + penalty / settings->batches);
    now.last_step_loss = loss;
    now.steps++;
    if (++now.batch == settings->batches) {
        LOSSES_OF(now.iteration++)[0] = now.last_loss = now.epoch_loss;
        // A stop would skip the validation, so where there is one, it makes this decision.
        if (settings->monitor_scale == 0 && epoch_is_on_target(now, settings)) now.stop = REACHED_TARGET;
        now.batch = 0;
        now.epoch_loss = now.epoch_loss_carry = 0;
    }
    return now;
}

#define RUN_ARGUMENTS                                                                             \
    const int vectors, const int slices, __global const Settings *all_settings,                   \
    __global Counters *counters, __global const Roles *roles, __global vreal *weights, __global real *penalties

#define STEP_ARGUMENTS                                                                     \
    RUN_ARGUMENTS, __global real *history, __global vreal *previous, __global vreal *state, \
    const int loss_parts, __global const real *losses, const int parts, __global const vreal *gradients

INLINE void take_step(STEP_ARGUMENTS, __local vreal *scratch) {
    counters += MEMBER * COPIES;
    weights += MEMBER * vectors;
    previous += MEMBER * vectors;
    state += MEMBER * RULE_STATES * vectors;
    gradients += MEMBER * parts * vectors;
    const Settings settings = all_settings[MEMBER];
    const Counters now = counters[SEEN];

    const real summed_loss = sum_of_values(losses + MEMBER * loss_parts, loss_parts, scratch);
    const real penalty = sum_of_values(PENALTIES(now.steps), GROUPS, scratch);
    const real loss = summed_loss * settings.batch_scale + penalty;
    int stop = now.stop;
    if (stop == RUNNING && !isfinite(loss)) stop = DIVERGED;
    if (stop == RUNNING && settings.batches == 1 && loss <= settings.target_loss) stop = REACHED_TARGET;
    const bool moves = stop == RUNNING;

    Step step = {.loss_rose = loss > now.last_step_loss};
    for (int i = 0; i < 8; i++) step.p[i] = settings.rule[i];
    JOIN(prepare_, RULE)(&step, now.steps + 1);

    vreal next_penalty = 0;
    FOR_EACH_BLOCK(block) {
        const vreal sum = sum_of_parts(gradients, parts, vectors, block, slices, scratch);
        const int i = block + ITEM;
        if (moves && ITEM < LANES_PER_SLICE && i < vectors) {
            const vreal role = roles_as_reals(roles[i]), weight = weights[i], charged = penalised(weight, role);
            vreal gradient = sum * settings.batch_scale + settings.l1 * sign_of(charged) + settings.l2 * charged;
            gradient = role == (real)PADDING ? (vreal)0 : gradient;

            vreal own_state[RULE_STATES + 1];  // C has no empty arrays
            for (int s = 0; s < RULE_STATES; s++) own_state[s] = state[s * (size_t)vectors + i];
            const vreal moved = weight + JOIN(rule_, RULE)(gradient, own_state, &step);
            for (int s = 0; s < RULE_STATES; s++) state[s * (size_t)vectors + i] = own_state[s];
            previous[i] = weight;
            weights[i] = moved;
            next_penalty += penalty_of(penalised(moved, role), &settings);
        }
    }

    const real share = group_sum(sum_of_lanes(next_penalty), (__local real *)scratch);
    if (moves && ITEM == 0) PENALTIES(now.steps + 1)[OWN_GROUP] = share;
    if (OWN_GROUP == 0 && ITEM == 0) {
        if (moves) counters[LATEST] = after_step(now, &settings, summed_loss, penalty, loss, history);
        else counters[LATEST].stop = stop;
    }
}

#ifndef RESIDENT
GROUP_KERNEL update(STEP_ARGUMENTS) {
    __local vreal scratch[GROUP_SIZE];
    take_step(vectors, slices, all_settings, counters, roles, weights, penalties, history, previous, state, loss_parts,
              losses, parts, gradients, scratch);
}

// Sets the penalty of weights that the host wrote.
GROUP_KERNEL compute_penalty(RUN_ARGUMENTS) {
    __local real scratch[GROUP_SIZE];
    const Settings settings = all_settings[MEMBER];
    vreal penalty = 0;
    FOR_EACH_BLOCK(block) {
        const int i = block + ITEM;
        if (ITEM < LANES_PER_SLICE && i < vectors)
            penalty += penalty_of(penalised(weights[MEMBER * vectors + i], roles_as_reals(roles[i])), &settings);
    }
    const real share = group_sum(sum_of_lanes(penalty), scratch);
    if (ITEM == 0) PENALTIES(counters[MEMBER * COPIES + LATEST].steps)[OWN_GROUP] = share;
}

// Before a burst of steps, copies what the host needs to begin it again: `saved` is weights, best and state.
// The serial number shows the host which burst they belong to.
GROUP_KERNEL snapshot(RUN_ARGUMENTS, __global const vreal *state, __global const vreal *best, __global vreal *saved,
                  const int serial, __global int *saved_serial) {
    const size_t size = vectors;
    saved += MEMBER * (RULE_STATES + 2) * size;
    FOR_EACH_BLOCK(block) {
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
    if (now.stop != RUNNING) return;

    if (loss < now.best_loss) {
        for (int i = get_global_id(0); i < vectors; i += get_global_size(0))
            best[MEMBER * vectors + i] = weights[MEMBER * vectors + i];
        now.best_loss = loss;
        now.best_iteration = now.iteration;
    }
    if (epoch_is_on_target(now, &settings)) now.stop = REACHED_TARGET;
    if (now.iteration - now.best_iteration >= settings.patience) now.stop = OUT_OF_PATIENCE;
    if (IS_LEADER) {
        LOSSES_OF(now.iteration + HISTORY - 1)[1] = loss;
        counters[LATEST] = now;
    }
}
#endif
