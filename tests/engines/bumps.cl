// The kernel of the encoder in test_new_encoder.py. constants: each bump's center. indices: each bump's column.

#include "encoders/encoder.cl"

#define HEIGHT(k) encoder.parameters[k]
#define STEEPNESS(k) encoder.parameters[encoder.width + (k)]

INLINE real offset_of(Encoder encoder, Reals x, int k) { return x[encoder.indices[k]] - encoder.constants[k]; }

INLINE real bump_of(Encoder encoder, Reals x, int k) {
    const real offset = offset_of(encoder, x, k);
    return exp(-STEEPNESS(k) * offset * offset);
}

INLINE real feature_of(Encoder encoder, Reals x, int k) { return HEIGHT(k) * bump_of(encoder, x, k); }

INLINE real by_input(Encoder encoder, Reals x, Reals by_features, int input) {
    real sum = 0;
    for (int k = 0; k < encoder.width; k++)
        if (encoder.indices[k] == input)
            sum -= 2 * by_features[k] * feature_of(encoder, x, k) * STEEPNESS(k) * offset_of(encoder, x, k);
    return sum;
}

#define TASK_SUMS 2

INLINE int parameter_of(Encoder encoder, int k, int sum) { return sum * encoder.width + k; }

INLINE void add_row(Encoder encoder, Reals x, Reals by_features, int k, real *sums) {
    const real offset = offset_of(encoder, x, k), by_height = by_features[k] * bump_of(encoder, x, k);
    sums[0] += by_height, sums[1] -= by_height * HEIGHT(k) * offset * offset;
}

#include "layered/encoder_gradient.cl"
