// Random Fourier features. The reference is encogpy/nn/encoders/fourier.py.
//
// constants: the box's lows, and then each frequency, in turns for one unit of each input.

#include "encoders/encoder.cl"
#include "common/turns.cl"

#define FREQUENCY(feature, input) encoder.constants[((feature) / 2 + 1) * encoder.inputs + (input)]

// A feature is the cosine of so many turns. The even ones lag by a quarter, which makes them sines.
INLINE real turns_of(Encoder encoder, Reals x, int feature) {
    real turns = feature % 2 ? 0 : R(-0.25);
    for (int i = 0; i < encoder.inputs; i++) turns += (x[i] - encoder.constants[i]) * FREQUENCY(feature, i);
    return turns;
}

INLINE real feature_of(Encoder encoder, Reals x, int feature) { return cos_of(turns_of(encoder, x, feature)); }

INLINE real by_input(Encoder encoder, Reals x, Reals by_features, int input) {
    real sum = 0;
    for (int k = 0; k < encoder.width; k++)
        sum += by_features[k] * FREQUENCY(k, input) * cos_of(turns_of(encoder, x, k) + R(0.25));
    return TURN * sum;
}
