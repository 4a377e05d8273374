// Losses, the twins of encogpy/model/losses.py. Each returns its value, and sets its derivative by x.
//
// Defines: LOSS (its name), LOSS_PARAMETERS, LOSS_FROM_SUMS (x is the output layer's sum, not its
// output), LOSS_NEEDS_ROW, and for a loss of whole rows LOSS_OUTPUTS. Such a loss is written here as
//
//     INLINE vreal loss_NAME(const vreal *x, const vreal *targets, real4 p, vreal *derivatives)
//
// with arrays of LOSS_OUTPUTS. The categorical cross-entropy and the image loss work in place instead: see row_ops.cl.

#include "nn/activations.cl"

INLINE vreal loss_mse(vreal x, vreal target, real4 p, vreal *derivative) {
    const vreal error = x - target;
    *derivative = R(2.0) * error;
    return error * error;
}

INLINE vreal loss_l1(vreal x, vreal target, real4 p, vreal *derivative) {
    *derivative = sign_of(x - target);
    return fabs(x - target);
}

INLINE vreal loss_huber(vreal x, vreal target, real4 p, vreal *derivative) {
    *derivative = within(x - target, p.x);
    return *derivative * (x - target - R(0.5) * *derivative);
}

INLINE vreal loss_arctangent(vreal x, vreal target, real4 p, vreal *derivative) {
    const vreal error = x - target;
    *derivative = R(2.0) * atan(error);
    return error * *derivative - log1p(error * error);
}

INLINE vreal loss_binary_cross_entropy(vreal x, vreal target, real4 p, vreal *derivative) {
    // 1 - logistic(x) would cancel for a confident and right answer, so the far side is mirrored.
    const vreal small = exp(-fabs(x)), tail = small / (R(1.0) + small);
    *derivative = x > R(0.0) ? (R(1.0) - target) - tail : tail - target;
    return at_least(x, 0) - target * x + log1p(small);
}

// A row of weight 0 is absent, even if its loss overflows.
INLINE vreal weighted(vreal x, vreal row_weight) { return row_weight > R(0.0) ? row_weight * x : (vreal)0; }

#if !LOSS_NEEDS_ROW
// Takes one sum of the output layer, and leaves the weighted derivative by it. Returns the weighted loss.
INLINE vreal element_loss(int kind, real4 p, vreal *value, vreal target, vreal row_weight) {
    const vreal sum = *value, output = LOSS_FROM_SUMS ? sum : activate(kind, sum, p);
    vreal derivative;
    const vreal loss = JOIN(loss_, LOSS)(output, target, LOSS_PARAMETERS, &derivative);
    if (!LOSS_FROM_SUMS) derivative *= derivative_at(kind, needs_sum(kind) ? sum : output, p);
    *value = weighted(derivative, row_weight);
    return weighted(loss, row_weight);
}
#endif
