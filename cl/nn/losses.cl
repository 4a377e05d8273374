// Losses, as in encogpy/nn/losses/. Each returns its value, and sets its derivative by x:
//
//     INLINE vreal loss_NAME(vreal x, vreal target, real4 p, vreal *derivative)
//
// Defines: LOSS (its name), LOSS_FORMULAS (those that are traced from NumPy, and not written here), LOSS_PARAMETERS,
// LOSS_FROM_SUMS (x is the output layer's sum, not its output), LOSS_NEEDS_ROW and LOSS_BY_KIND (the last layer's kind
// may select another). A loss of whole rows has arrays of LOSS_OUTPUTS and LOSS_TARGETS:
//
//     INLINE vreal loss_NAME(const vreal *x, const vreal *targets, real4 p, vreal *derivatives)
//
// The categorical cross-entropy and the image loss work in place instead: see row_ops.cl.

#include "nn/activations.cl"

LOSS_FORMULAS

INLINE vreal loss_binary_cross_entropy(vreal x, vreal target, real4 p, vreal *derivative) {
    // 1 - logistic(x) would cancel for a confident and right answer, so the far side is mirrored.
    const vreal small = exp(-fabs(x)), tail = small / (R(1.0) + small);
    *derivative = x > R(0.0) ? (R(1.0) - target) - tail : tail - target;
    return at_least(x, 0) - target * x + log1p(small);
}

// (to - from) / k, where `to` is from * exp(k * distance). It neither cancels near `from`, nor fails where k is 0.
INLINE vreal rise_over(real k, vreal distance, vreal from, vreal to) {
    if (k == R(0.0)) return from * distance;
    return (to > R(2.0) * from ? to - from : from * expm1(at_most(k * distance, R(1.0)))) / k;
}

// x is the logarithm of the mean, and p.x the power. Far from the target it goes on as a line, and cannot overflow.
INLINE vreal loss_deviance(vreal x, vreal target, real4 p, vreal *derivative) {
    const real reach = R(20.0), above = R(2.0) - p.x, below = R(1.0) - p.x;
    const vreal center = log(target > R(0.0) ? target : (vreal)1);
    const vreal highest = at_least(center, 0) + reach, lowest = target > R(0.0) ? center - reach : x;
    const vreal held = x > highest ? highest : x < lowest ? lowest : x;
    const vreal size = target > R(0.0) ? exp(above * center) : (vreal)0, push = exp(above * held);
    const vreal pull = target > R(0.0) ? exp(center + below * held) : (vreal)0;
    *derivative = R(2.0) * (push - pull);
    const vreal rise = rise_over(above, held - center, size, push) - rise_over(below, held - center, size, pull);
    return R(2.0) * rise + *derivative * (x - held);
}

// A missing target, which is NaN, has no share in the loss.
INLINE vreal if_present(vreal x, vreal target) { return target == target ? x : (vreal)0; }

#if LOSS_OUTPUTS > 1
INLINE vreal loss_gaussian(const vreal *x, const vreal *targets, real4 p, vreal *derivatives) {
    const real share = R(1.0) / (LOSS_OUTPUTS / 2), half_log_two_pi = R(0.918938533204672742);
    vreal loss = 0;
    for (int j = 0; j < LOSS_OUTPUTS / 2; j++) {
        const vreal precision = exp(-x[2 * j + 1]), z = (x[2 * j] - targets[j]) * precision;
        derivatives[2 * j] = if_present(share * z * precision, targets[j]);
        derivatives[2 * j + 1] = if_present(share * (R(1.0) - z * z), targets[j]);
        loss += if_present(x[2 * j + 1] + R(0.5) * z * z + half_log_two_pi, targets[j]);
    }
    return share * loss;
}
#endif

#ifdef LEVEL_COUNT
__constant real levels[] = {LEVELS};

INLINE vreal loss_quantile(const vreal *x, const vreal *targets, real4 p, vreal *derivatives) {
    vreal loss = 0;
    for (int j = 0; j < LOSS_OUTPUTS; j++) {
        const vreal target = targets[j / LEVEL_COUNT];
        const vreal slope = ((x[j] > target ? (vreal)1 : (vreal)0) - levels[j % LEVEL_COUNT]) / (real)LOSS_OUTPUTS;
        derivatives[j] = if_present(slope, target);
        loss += if_present(slope * (x[j] - target), target);
    }
    return loss;
}
#endif

// A row of weight 0 is absent, even if its loss overflows.
INLINE vreal weighted(vreal x, vreal row_weight) { return row_weight > R(0.0) ? row_weight * x : (vreal)0; }

#if !LOSS_NEEDS_ROW
// Takes one sum of the output layer, and leaves the weighted derivative by it. Returns the weighted loss.
INLINE vreal element_loss(int kind, real4 p, vreal *value, vreal target, vreal row_weight) {
    row_weight = if_present(row_weight, target);
#ifdef LOSS_BY_KIND
    if (kind == LINEAR_DEVIANCE || kind == EXP_DEVIANCE) {
        vreal by_sum;
        const vreal deviance = loss_deviance(*value, target, p, &by_sum);
        *value = weighted(by_sum, row_weight);
        return weighted(deviance, row_weight);
    }
#endif
    const vreal sum = *value, output = LOSS_FROM_SUMS ? sum : activate(kind, sum, p);
    vreal derivative;
    vreal loss = JOIN(loss_, LOSS)(output, target, LOSS_PARAMETERS, &derivative);
#ifdef LOSS_BY_KIND
    if (kind == LOG_DEVIATION) loss = loss_log_deviation(output, target, LOSS_PARAMETERS, &derivative);
#endif
    if (!LOSS_FROM_SUMS) derivative *= derivative_at(kind, needs_sum(kind) ? sum : output, p);
    *value = weighted(derivative, row_weight);
    return weighted(loss, row_weight);
}
#endif
