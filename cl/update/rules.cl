// Update rules, as in encogpy/methods/rules.py. Each returns the change of a weight, and updates
// that weight's state. A gradient that is not finite must give a change that is not finite.

#include "common/real.cl"

typedef struct {
    real p[8];   // the rule's parameters
    real q[2];   // what `prepare` works out once for all weights
    bool loss_rose;
} Step;

// Each rule has a `prepare` function, which gets the number of the step, from 1.
#define prepare_rprop(step, count)
#define prepare_backprop(step, count)
#define prepare_manhattan(step, count)
#define prepare_quickprop(step, count)

// Signs are compared, never gradients multiplied: their product could underflow to 0.
INLINE vreal rule_rprop(vreal gradient, vreal *state, const Step *step) {
    const real growth = step->p[0], shrinkage = step->p[1], min_size = step->p[2], max_size = step->p[3];
    const bool pauses = step->p[4] != 0, undoes = step->p[6] != 0 || (step->p[5] != 0 && step->loss_rose);
    const vreal last_size = state[0], last_sign = state[1];

    vreal sign = sign_of(gradient);
    const vreal agreement = sign * last_sign;
    vreal size = agreement > R(0.0) ? at_most(last_size * growth, max_size) : last_size;
    size = agreement < R(0.0) ? at_least(last_size * shrinkage, min_size) : size;
    if (pauses) sign = agreement < R(0.0) ? (vreal)0 : sign;
    state[0] = size;
    state[1] = sign;

    vreal change = -sign * size;
    if (undoes) change = agreement < R(0.0) ? last_sign * last_size : change;
    return change + R(0.0) * gradient;
}

INLINE vreal rule_backprop(vreal gradient, vreal *state, const Step *step) {
    const real learning_rate = step->p[0], momentum = step->p[1];
    return state[0] = momentum * state[0] - learning_rate * gradient;
}

INLINE void prepare_adam(Step *step, real count) {
    step->q[0] = step->p[0] / -expm1(count * step->p[4]);
    step->q[1] = rsqrt(-expm1(count * step->p[5]));
}

INLINE vreal rule_adam(vreal gradient, vreal *state, const Step *step) {
    const real rate = step->q[0], square_scale = step->q[1], epsilon = step->p[3];
    state[0] += step->p[1] * (gradient - state[0]);
    state[1] += step->p[2] * (gradient * gradient - state[1]);
    // A square that overflows would stop its weight for good, so it is made to show as divergence.
    return -rate * state[0] / (sqrt(state[1]) * square_scale + epsilon) + R(0.0) * state[1];
}

INLINE vreal rule_manhattan(vreal gradient, vreal *state, const Step *step) {
    return -step->p[0] * sign_of(gradient) + R(0.0) * gradient;
}

INLINE vreal rule_quickprop(vreal gradient, vreal *state, const Step *step) {
    const real learning_rate = step->p[0], max_growth = step->p[1], share = step->p[2];
    const vreal last_change = state[0], last_gradient = state[1], heading = sign_of(last_change);
    const vreal to_bottom = gradient / (last_gradient - gradient);
    const vreal growth = heading * gradient <= heading * share * last_gradient ? (vreal)max_growth : to_bottom;
    state[1] = gradient;
    return state[0] = growth * last_change - (heading * gradient > R(0.0) ? (vreal)0 : learning_rate * gradient);
}
