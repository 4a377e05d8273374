// Activation functions, which are traced from encogpy/nn/formulas.py or from a user's own.
//
// Defines: ACTIVATIONS(X), which calls X(kind, name, needs_sum) for each elementwise function in use, and
// ACTIVATION_FORMULAS, which has for each
//
//     INLINE vreal activation_NAME(bool derivative, vreal x, real4 p)
//
// That returns its value at the sum x, or with `derivative` its derivative. For the derivative, x is the function's
// output, or the sum if it `needs_sum`. p holds the parameters.

#include "nn/formulas.cl"

// The kinds of the activations that need their whole row: see row_ops.cl and general_slots.cl.
#define SOFTMAX (-1)
#define COMPETITIVE (-2)
// A linear output under the loss of that name: see losses.cl.
#define LOG_DEVIATION (-3)
// A linear and an exp output under the Tweedie deviance, whose power is the layer's first parameter.
#define LINEAR_DEVIANCE (-4)
#define EXP_DEVIANCE (-5)

ACTIVATION_FORMULAS

INLINE vreal activation(int kind, bool derivative, vreal x, real4 p) {
#define CASE(number, name, needs_sum) if (kind == number) return activation_##name(derivative, x, p);
    ACTIVATIONS(CASE)
#undef CASE
#ifdef LOSS_BY_KIND
    if (kind == EXP_DEVIANCE) return activation_exp(derivative, x, p);
#endif
    return derivative ? (vreal)1 : x;  // a function of the whole row passes through, to be applied later
}

INLINE bool needs_sum(int kind) {
#define CASE(number, name, needs_sum) if (kind == number) return needs_sum;
    ACTIVATIONS(CASE)
#undef CASE
    return false;
}

#define activate(kind, sum, p) activation(kind, false, sum, p)
#define derivative_at(kind, sum_or_output, p) activation(kind, true, sum_or_output, p)
