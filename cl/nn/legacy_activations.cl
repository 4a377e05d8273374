// The activation functions that only Encog or FANN has, as in encogpy/nn/encog/legacy_formulas.py.
//
// activations.cl includes this, and explains the arguments.

// `x` keeps a NaN alive in the functions that would otherwise turn it into a step.
#define EITHER(condition, yes, no) ((condition) ? (vreal)(yes) : x == x ? (vreal)(no) : x)
#define ONE_IF(condition) EITHER(condition, 1, 0)

INLINE vreal activation_flat_spot_sigmoid(bool derivative, vreal x, real4 p) {
    return derivative ? x * (R(1.0) - x) + p.x : logistic(x);
}

INLINE vreal activation_encog_steepened_sigmoid(bool derivative, vreal x, real4 p) {
    return derivative ? R(4.9) * x * (R(1.0) - x) : logistic(R(4.9) * x);
}

INLINE vreal activation_encog_bipolar_steepened_sigmoid(bool derivative, vreal x, real4 p) {
    return derivative ? R(2.45) * (R(1.0) - x * x) : quick_tanh(R(2.45) * x);
}

INLINE vreal activation_encog_clipped_linear(bool derivative, vreal x, real4 p) {
    return derivative ? ONE_IF(fabs(x) < R(1.0)) : within(x, 1);
}

INLINE vreal activation_encog_relu(bool derivative, vreal x, real4 p) {
    return derivative ? ONE_IF(x > p.x) : at_least(x, p.x);
}

INLINE vreal activation_encog_ramp(bool derivative, vreal x, real4 p) {
    const real rise = (p.x - p.y) / (p.z - p.w);
    return derivative ? EITHER(x >= p.y && x <= p.x, rise, 0) : x < p.y ? (vreal)p.w : x > p.x ? (vreal)p.z : rise * x;
}

INLINE vreal activation_encog_step(bool derivative, vreal x, real4 p) {
    return derivative ? (vreal)0 : EITHER(x < p.x, p.y, p.z);
}

INLINE vreal activation_encog_bipolar(bool derivative, vreal x, real4 p) {
    return derivative ? (vreal)0 : EITHER(x > R(0.0), 1, -1);
}

// FANN's symmetric stepwise function: three lines on each side of 0, and then a jump to 1.
INLINE vreal stepwise(bool derivative, vreal x) {
    const real first = R(0.5493062), second = R(1.4722194), third = R(2.6466527);
    const vreal size = fabs(x);
    const vreal rise = size < first    ? (vreal)(R(0.5) / first)
                       : size < second ? (vreal)(R(0.4) / (second - first))
                                       : EITHER(size < third, R(0.09) / (third - second), 0);
    const vreal height = size < second ? R(0.5) + (size - first) * rise : R(0.9) + (size - second) * rise;
    return derivative ? rise : size < first ? x * rise : copysign(size >= third ? (vreal)1 : height, x);
}

// A function of x, which is the sum times the steepness, clipped to 150 over the steepness.
#define FANN(name, value, by_x)                                                        \
    INLINE vreal activation_fann_##name(bool derivative, vreal sum, real4 p) {         \
        const real limit = R(150.0) / (p.x > 0 ? p.x : R(1.0));                        \
        const vreal x = within(p.x * sum, limit);                                      \
        return derivative ? (fabs(x) < limit ? p.x * (vreal)(by_x) : (vreal)0) : (value); \
    }

FANN(linear, x, 1)
FANN(threshold, EITHER(x < R(0.0), 0, 1), 0)
FANN(threshold_symmetric, EITHER(x < R(0.0), -1, 1), 0)
FANN(sigmoid, logistic(x + x), R(2.0) * logistic(x + x) * logistic(-x - x))
FANN(sigmoid_stepwise, R(0.5) + R(0.5) * stepwise(false, x), R(0.5) * stepwise(true, x))
FANN(sigmoid_symmetric, quick_tanh(x), R(1.0) - quick_tanh(x) * quick_tanh(x))
FANN(sigmoid_symmetric_stepwise, stepwise(false, x), stepwise(true, x))
FANN(gaussian, exp(-x * x), R(-2.0) * x * exp(-x * x))
FANN(gaussian_symmetric, R(2.0) * exp(-x * x) - R(1.0), R(-4.0) * x * exp(-x * x))
FANN(gaussian_stepwise, R(0.0) * x, 0)
FANN(elliot, R(0.5) + R(0.5) * x / (R(1.0) + fabs(x)), R(0.5) / ((R(1.0) + fabs(x)) * (R(1.0) + fabs(x))))
FANN(elliot_symmetric, x / (R(1.0) + fabs(x)), R(1.0) / ((R(1.0) + fabs(x)) * (R(1.0) + fabs(x))))
FANN(linear_piece, at_most(at_least(x, 0), 1), ONE_IF(x > R(0.0) && x < R(1.0)))
FANN(linear_piece_symmetric, within(x, 1), ONE_IF(fabs(x) < R(1.0)))
FANN(sin_symmetric, sin(x), cos(x))
FANN(cos_symmetric, cos(x), -sin(x))
FANN(sin, R(0.5) + R(0.5) * sin(x), R(0.5) * cos(x))
FANN(cos, R(0.5) + R(0.5) * cos(x), R(-0.5) * sin(x))
FANN(linear_piece_rect, at_least(x, 0), ONE_IF(x > R(0.0)))
FANN(linear_piece_rect_leaky, x < R(0.0) ? R(0.01) * x : x, EITHER(x < R(0.0), R(0.01), 1))

#undef FANN
#undef ONE_IF
#undef EITHER
