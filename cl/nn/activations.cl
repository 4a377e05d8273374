// Activation functions. The reference is encogpy/nn/formulas.py.
//
// Each returns its value at the sum x, or with `derivative` its derivative. For the derivative, x is the
// function's output, or the sum if the Python table says `needs_sum`. p holds the parameters.
//
// Defines: ACTIVATIONS(X), which calls X(kind, name, needs_sum) for each elementwise function in use.

#include "common/real.cl"

// The kinds of the activations that need their whole row: see row_ops.cl and general_slots.cl.
#define SOFTMAX (-1)
#define COMPETITIVE (-2)
// A linear output under the loss of that name: see losses.cl.
#define LOG_DEVIATION (-3)
// A linear and an exp output under the Tweedie deviance, whose power is the layer's first parameter.
#define LINEAR_DEVIANCE (-4)
#define EXP_DEVIANCE (-5)

INLINE vreal logistic(vreal x) { return R(1.0) / (R(1.0) + exp(-x)); }

#if DOUBLE
#define quick_tanh tanh
#elif HALF
// The hardware's tanh is as exact as a half.
INLINE vreal quick_tanh(vreal x) {
    Lanes values = {x};
    UNROLL for (int i = 0; i < VECTOR; i++) asm("tanh.approx.f32 %0, %0;" : "+f"(values.lane[i]));
    return values.vector;
}
#else
// A rational fit, within 4e-7 of tanh relative to its value, and several times faster than the built-in.
INLINE vreal quick_tanh(vreal x) {
    // Past 9, where tanh rounds to 1, the quotient grows with x and is cut off at the end.
    const vreal u = at_most(x * x, 82.0f);
    const vreal above =
        (((1.338428909e-08f * u + 2.063582136e-05f) * u + 3.497457626e-03f) * u + 1.338268723e-01f) * u + 1.0f;
    const vreal below =
        (((7.790248499e-07f * u + 3.288517255e-04f) * u + 2.588436076e-02f) * u + 4.671600848e-01f) * u + 1.0f;
#if CAPABILITY
    // A quotient would take three more instructions, to care for a range that `below` never reaches.
    Lanes inverse = {below};
    UNROLL for (int i = 0; i < VECTOR; i++) asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(inverse.lane[i]));
    Lanes result = {x * above * inverse.vector};
#if CAPABILITY >= 86  // which has `within` as one instruction
    UNROLL for (int i = 0; i < VECTOR; i++) asm("min.NaN.xorsign.abs.f32 %0, %0, 0f3F800000;" : "+f"(result.lane[i]));
    return result.vector;
#else
    return within(result.vector, 1.0f);
#endif
#else
    return within(x * above / below, 1.0f);
#endif
}
#endif

INLINE vreal activation_linear(bool derivative, vreal x, real4 p) { return derivative ? (vreal)1 : x; }

INLINE vreal activation_sigmoid(bool derivative, vreal x, real4 p) {
    return derivative ? x * (R(1.0) - x) : logistic(x);
}

INLINE vreal activation_tanh(bool derivative, vreal x, real4 p) { return derivative ? R(1.0) - x * x : quick_tanh(x); }

INLINE vreal activation_relu(bool derivative, vreal x, real4 p) {
    if (derivative) return x > R(0.0) ? (vreal)1 : (vreal)0;
    return at_least(x, 0);
}

INLINE vreal activation_leaky_relu(bool derivative, vreal x, real4 p) {
    if (derivative) return x > R(0.0) ? (vreal)1 : (vreal)p.x;
    return x > R(0.0) ? x : p.x * x;
}

INLINE vreal activation_softplus(bool derivative, vreal x, real4 p) {
    return derivative ? -expm1(-x) : at_least(x, 0) + log1p(exp(-fabs(x)));
}

INLINE vreal activation_gelu(bool derivative, vreal x, real4 p) {
    const vreal share = R(0.5) * erfc(R(-0.7071067811865476) * x);
    return derivative ? share + R(0.3989422804014327) * x * exp(R(-0.5) * x * x) : x * share;
}

INLINE vreal activation_silu(bool derivative, vreal x, real4 p) {
    const vreal share = logistic(x);
    return derivative ? share * (R(1.0) + x * (R(1.0) - share)) : x * share;
}

INLINE vreal activation_exp(bool derivative, vreal x, real4 p) { return derivative ? x : exp(x); }

INLINE vreal activation_log(bool derivative, vreal x, real4 p) {
    return derivative ? exp(-fabs(x)) : copysign(log1p(fabs(x)), x);
}

INLINE vreal activation_sin(bool derivative, vreal x, real4 p) {
    return derivative ? p.x * cos(p.x * x) : sin(p.x * x);
}

INLINE vreal activation_gaussian(bool derivative, vreal x, real4 p) {
    const vreal u = p.x * x, bell = exp(-u * u);
    return derivative ? R(-2.0) * p.x * u * bell : bell;
}

INLINE vreal activation_elliott_symmetric(bool derivative, vreal x, real4 p) {
    const vreal gap = R(1.0) - fabs(x);
    return derivative ? p.x * gap * gap : p.x * x / (R(1.0) + fabs(p.x * x));
}

INLINE vreal activation_elliott(bool derivative, vreal x, real4 p) {
    const vreal gap = fmin(x, R(1.0) - x);
    return derivative ? R(2.0) * p.x * gap * gap : R(0.5) + R(0.5) * activation_elliott_symmetric(false, x, p);
}

#include "nn/legacy_activations.cl"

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
