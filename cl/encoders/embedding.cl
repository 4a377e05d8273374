// The encoder for a table's columns. The reference is encogpy/nn/encoders/embedding.py.
//
// constants: a `Feature` for each feature.
// indices: the header below; each feature's column; each column's place among the periodic ones, or -1; and each
// column's first bin among the features, with the end of the last.

#include "encoders/encoder.cl"
#include "encoders/embedding_formulas.cl"

enum { FIRST_MIX, FIRST_BIN, FREQUENCIES, COSINES, GATES, HEADER_LENGTH };

typedef struct {
    real center, inverse_scale, low, inverse_width, gain, mean;
} Feature;

#define HEADER(name) encoder.indices[name]
#define FEATURE(k) ((__global const Feature *)encoder.constants)[k]
#define COLUMN_OF(k) encoder.indices[HEADER_LENGTH + (k)]
#define PERIODIC_PLACE(column) COLUMN_OF(encoder.width + (column))
#define FIRST_BIN_OF(column) PERIODIC_PLACE(encoder.inputs + (column))

// Places among the parameters. The cosines of all periodic columns are counted in one run.
#define FREQUENCY_AT(cosine) (HEADER(GATES) + (cosine))
#define PHASE_AT(cosine) (FREQUENCY_AT(cosine) + HEADER(COSINES))
#define MIX_AT(place, mix, f) (PHASE_AT(HEADER(COSINES)) + ((place) * MIXES + (mix)) * HEADER(FREQUENCIES) + (f))

INLINE real gate_of(Encoder encoder, int k) { return HEADER(GATES) ? encoder.parameters[k] : 1; }

INLINE real scaled_input(Encoder encoder, Reals x, int k) {
    return scaled(x[COLUMN_OF(k)], FEATURE(k).center, FEATURE(k).inverse_scale);
}

INLINE real turns_of(Encoder encoder, int cosine, real z) {
    return encoder.parameters[FREQUENCY_AT(cosine)] * z + encoder.parameters[PHASE_AT(cosine)] * (R(1.0) / TURN);
}

INLINE real ungated_feature(Encoder encoder, Reals x, int k) {
    // The ramp comes before the branch, so that a loop over rows can load its constants once.
    const Feature feature = FEATURE(k);
    const real u = scaled_input(encoder, x, k);
    const real ramp = feature.gain * (rise_in_bin(u, feature.low, feature.inverse_width) - feature.mean);
    if (k >= HEADER(FIRST_BIN)) return ramp;
    const real z = clipped(u);
    if (k < encoder.inputs) return z;
    if (k < HEADER(FIRST_MIX)) return isnan(x[COLUMN_OF(k)]) ? 1 : 0;
    const int place = (k - HEADER(FIRST_MIX)) / MIXES, mix = (k - HEADER(FIRST_MIX)) % MIXES;
    real sum = 0;
    for (int f = 0; f < HEADER(FREQUENCIES); f++)
        sum += encoder.parameters[MIX_AT(place, mix, f)] * cos_of(turns_of(encoder, place * HEADER(FREQUENCIES) + f, z));
    return sum;
}

INLINE real feature_of(Encoder encoder, Reals x, int k) { return gate_of(encoder, k) * ungated_feature(encoder, x, k); }

INLINE real by_mixed(Encoder encoder, Reals by_features, int place, int mix) {
    const int k = HEADER(FIRST_MIX) + place * MIXES + mix;
    return gate_of(encoder, k) * by_features[k];
}

INLINE real by_angle(Encoder encoder, Reals by_features, int place, int f, real turns) {
    real by_cosine = 0;
    UNROLL for (int mix = 0; mix < MIXES; mix++)
        by_cosine += by_mixed(encoder, by_features, place, mix) * encoder.parameters[MIX_AT(place, mix, f)];
    return -sin_of(turns) * by_cosine;
}

INLINE real by_input(Encoder encoder, Reals x, Reals by_features, int column) {
    const real u = scaled_input(encoder, x, column), z = clipped(u), stretch = 1 + u * u * (R(1.0) / (CLIP * CLIP));
    const int place = PERIODIC_PLACE(column), end = FIRST_BIN_OF(column + 1);
    real by_z = gate_of(encoder, column) * by_features[column];
    for (int f = 0; f < (place < 0 ? 0 : HEADER(FREQUENCIES)); f++) {
        const int cosine = place * HEADER(FREQUENCIES) + f;
        const real frequency = encoder.parameters[FREQUENCY_AT(cosine)];
        by_z += TURN * frequency * by_angle(encoder, by_features, place, f, turns_of(encoder, cosine, z));
    }
    real by_u = by_z / (stretch * sqrt(stretch));
    for (int k = FIRST_BIN_OF(column); k < end; k++) {
        // Neighbours must agree on their edge, or a value near it would lie in both bins or in neither.
        const Feature bin = FEATURE(k);
        const real high = k + 1 < end ? FEATURE(k + 1).low : bin.low + 1 / bin.inverse_width;
        const real inside = R(0.5) * (sign_of(u - bin.low) + sign_of(high - u));
        by_u += gate_of(encoder, k) * by_features[k] * inside * bin.gain * bin.inverse_width;
    }
    return by_u * FEATURE(column).inverse_scale;
}

// A task is a factor of the gate, or else a cosine with its frequency, its phase and its mixes.
#define TASK_SUMS (2 + MIXES)

INLINE int parameter_of(Encoder encoder, int task, int sum) {
    const int cosine = task - HEADER(GATES);
    if (cosine < 0) return sum ? -1 : task;
    if (sum < 2) return sum ? PHASE_AT(cosine) : FREQUENCY_AT(cosine);
    return MIX_AT(cosine / HEADER(FREQUENCIES), sum - 2, cosine % HEADER(FREQUENCIES));
}

INLINE void add_row(Encoder encoder, Reals x, Reals by_features, int task, real *sums) {
    const int cosine = task - HEADER(GATES);
    if (cosine < 0) {
        sums[0] += by_features[task] * ungated_feature(encoder, x, task);
        return;
    }
    const int place = cosine / HEADER(FREQUENCIES);
    const real u = scaled_input(encoder, x, HEADER(FIRST_MIX) + place * MIXES), z = clipped(u);
    const real turns = turns_of(encoder, cosine, z);
    const real by_phase = by_angle(encoder, by_features, place, cosine % HEADER(FREQUENCIES), turns);
    sums[0] += TURN * z * by_phase, sums[1] += by_phase;
    UNROLL for (int mix = 0; mix < MIXES; mix++)
        sums[2 + mix] += by_mixed(encoder, by_features, place, mix) * cos_of(turns);
}

#include "layered/encoder_gradient.cl"
