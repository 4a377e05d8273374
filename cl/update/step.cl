// The parts of a training step that follow a pass: decide, move each weight, and move the counters on.
//
// Every group adds up the loss for itself, in the same order, so all reach the same decisions without
// waiting for each other. Each also leaves its share of the new weights' penalty for the next step; a
// weight that is not finite makes that share NaN, which the next step reports as divergence.
//
// Arrays are [members][vectors], in the engine's layout; `state` is [members][RULE_STATES][vectors].
// Defines: RULE, RULE_STATES, KEEPS_SIGNS for a monotonic network, and RATES(X) if some blocks of parameters learn at
// a multiple of the rate: it calls X(class, multiple) for each.

#include "update/reduce.cl"
#include "update/rules.cl"

// Resuming must give the same bits, so a penalty has to round alike wherever it is computed.
#pragma OPENCL FP_CONTRACT OFF

// A weight's role is one of these plus the class of its rate, as encogpy/engines/packing.py sets it.
enum { PADDING = 0, SPARED = 16, PENALISED = 32, POSITIVE = 48, NEGATIVE = 64 };

typedef struct {
    long patience;
    int batches, monitors_penalty, by_others, history_length;
    real l1, l2, target_loss, batch_scale, epoch_scale, monitor_scale, leeway;
    real weight_decay, schedule_length, warmup, final_share;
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

// The ring of losses is [history_length][members], with the loss of an iteration and the monitored one after it.
#define LOSSES_OF(iteration, settings) \
    (history + 2 * ((iteration) % (settings)->history_length * get_num_groups(1) + MEMBER))

typedef struct {
    Step step;
    real summed_loss, penalty, loss, decay;
    int stop;
} Decision;

INLINE real scheduled_share(Counters now, const Settings *settings) {
    if (settings->schedule_length == 0) return 1;
    const real done = fmin((now.iteration + (real)now.batch / settings->batches) / settings->schedule_length, R(1.0));
    if (done < settings->warmup) return done / settings->warmup;
    const real root = sinpi(R(0.5) * (1 - done) / (1 - settings->warmup));
    return settings->final_share + (1 - settings->final_share) * root * root;
}

// What can be decided before the loss is known.
INLINE void plan_step(Decision *decision, Counters now, const Settings *settings) {
    decision->stop = now.stop;
    for (int i = 0; i < 8; i++) decision->step.p[i] = settings->rule[i];
    // Only a rule whose first parameter is its learning rate has a schedule or a decay.
    decision->step.p[0] *= scheduled_share(now, settings);
    decision->decay = decision->step.p[0] * settings->weight_decay;
    JOIN(prepare_, RULE)(&decision->step, now.steps + 1);
}

INLINE void decide(Decision *decision, real last_loss, const Settings *settings, real summed_loss, real penalty) {
    const real loss = decision->loss = summed_loss * settings->batch_scale + penalty;
    decision->summed_loss = summed_loss, decision->penalty = penalty, decision->step.loss_rose = loss > last_loss;
    if (decision->stop == RUNNING && !isfinite(loss)) decision->stop = DIVERGED;
    if (decision->stop == RUNNING && settings->batches == 1 && loss <= settings->target_loss)
        decision->stop = REACHED_TARGET;
}

INLINE vreal penalised(vreal weight, vreal role) { return role >= (real)PENALISED ? weight : R(0.0) * weight; }

INLINE vreal penalty_of(vreal weight, vreal role, const Settings *settings) {
    weight = penalised(weight, role);
    return settings->l1 * fabs(weight) + R(0.5) * settings->l2 * weight * weight;
}

// Takes a weight's summed gradient, and returns the moved weight.
INLINE vreal moved_weight(vreal weight, vreal role, vreal sum, vreal *state, const Decision *decision,
                          const Settings *settings) {
    const vreal charged = penalised(weight, role);
    vreal gradient = sum * settings->batch_scale + settings->l2 * charged;
    if (settings->l1 != 0) gradient += settings->l1 * sign_of(charged);
    vreal change = JOIN(rule_, RULE)(role == (real)PADDING ? (vreal)0 : gradient, state, &decision->step);
    change -= decision->decay * charged;
#ifdef RATES
#define IS_OF(class) (role == (real)(SPARED + class) || role == (real)(PENALISED + class) \
                      || role == (real)(POSITIVE + class) || role == (real)(NEGATIVE + class))
#define AT_RATE(class, multiple) change *= IS_OF(class) ? (vreal)(multiple) : (vreal)1;
    RATES(AT_RATE)
#endif
    weight += change;
#ifdef KEEPS_SIGNS
    weight = role >= (real)NEGATIVE ? at_most(weight, 0) : role >= (real)POSITIVE ? at_least(weight, 0) : weight;
#endif
    return weight;
}

INLINE bool epoch_is_on_target(Counters now, const Settings *settings) {
    return settings->batches > 1 && now.last_loss <= settings->target_loss;
}

// Of all who call this for a member, one `records`.
INLINE Counters after_step(Counters now, const Settings *settings, const Decision *decision, bool records,
                           __global real *history) {
    now.stop = decision->stop;
    if (now.stop != RUNNING) return now;
    // An epoch can have millions of batches.
    add_exactly(&now.epoch_loss, &now.epoch_loss_carry,
                decision->summed_loss * settings->epoch_scale + decision->penalty / settings->batches);
    now.last_step_loss = decision->loss;
    now.steps++;
    if (++now.batch == settings->batches) {
        if (records) LOSSES_OF(now.iteration, settings)[0] = now.epoch_loss;
        now.iteration++, now.last_loss = now.epoch_loss;
        // A stop would skip the validation, so where there is one, it makes this decision.
        if (settings->monitor_scale == 0 && epoch_is_on_target(now, settings)) now.stop = REACHED_TARGET;
        now.batch = 0;
        now.epoch_loss = now.epoch_loss_carry = 0;
    }
    return now;
}
