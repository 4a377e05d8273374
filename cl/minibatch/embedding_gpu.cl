// The embedding in minibatch_gpu.cl, which includes this file. All features are written out, in the order of
// encogpy/nn/encoders/embedding.py. Here a vector's lanes are four of a tile's rows.

enum { CLIPPED, FLAG, MIX, BIN };

// Filled by encogpy/engines/minibatch/gpu_layout.py. `index` counts the mixes.
typedef struct {
    real center, inverse_scale, low, inverse_width, gain, mean;
    int kind, source, index;
} Feature;

// `ungated` is a place in scratch.
typedef struct {
    int features, columns, periodic, frequencies, gate_count, first_mix, ungated;
} Encoder;

INLINE vreal column_of_rows(__global const real *x, int width, __local const int *rows, int source) {
    Lanes values;
    UNROLL for (int i = 0; i < 4; i++) values.lane[i] = x[(size_t)rows[i] * width + source];
    return values.vector;
}

// `features` and `ungated` have rows of `width` reals, and so has `near` if they fit in it.
INLINE void expand(Encoder encoder, __global const Feature *table, __global const real *parameters,
                   __global const real *x, __local const int *rows, int width, __global real *features,
                   __global real *ungated, __local real *near) {
    const int cosines = encoder.periodic * encoder.frequencies;
    FOR_SHARE(i, width * (ROWS / 4)) {
        const int k = i % width, first = i / width * 4;
        const Feature feature = table[min(k, encoder.features - 1)];
        const vreal raw = column_of_rows(x, encoder.columns, rows + first, feature.source);
        const vreal u = scaled(raw, feature.center, feature.inverse_scale), z = clipped(u);
        Lanes value = {feature.kind == CLIPPED ? z : (vreal)0};
        if (feature.kind == FLAG) value.vector = raw == raw ? (vreal)0 : (vreal)1;
        if (feature.kind == BIN)
            value.vector = feature.gain * (rise_in_bin(u, feature.low, feature.inverse_width) - feature.mean);
        __global const real *frequencies = parameters + encoder.gate_count + feature.index / MIXES * encoder.frequencies;
        __global const real *mixes = parameters + encoder.gate_count + 2 * cosines + feature.index * encoder.frequencies;
        _Pragma("unroll 4")
        for (int w = 0; w < (feature.kind == MIX ? encoder.frequencies : 0); w++)
            value.vector += mixes[w] * cos_of(frequencies[w] * z + frequencies[cosines + w] * (R(1.0) / TURN));
        const real gate = k >= encoder.features ? 0 : encoder.gate_count ? parameters[k] : 1;
        UNROLL for (int r = 0; r < 4; r++) {
            ungated[(first + r) * width + k] = value.lane[r];
            features[(first + r) * width + k] = gate * value.lane[r];
            if (width <= 4 * NEAR) near[(first + r) * 4 * NEAR_STRIDE + k] = gate * value.lane[r];
        }
    }
}

INLINE vreal four_rows(__global const real *values, int width) {
    return (vreal)(values[0], values[width], values[2 * width], values[3 * width]);
}

// Leaves a tile's sums for the encoder's parameters.
INLINE void encoder_gradient(Encoder encoder, __global const Feature *table, __global const real *parameters, int width,
                           __global const real *by_features, __global const real *ungated, __global real *sums) {
    const int cosines = encoder.periodic * encoder.frequencies;
    FOR_SHARE(i, cosines) {
        const int column = i / encoder.frequencies, k = encoder.first_mix + MIXES * column, source = table[k].source;
        const int frequency = encoder.gate_count + i, phase = frequency + cosines;
        const int mix = phase + cosines + (MIXES - 1) * column * encoder.frequencies;
        vreal by_frequency = 0, by_phase = 0, by_mix[MIXES] = {0, 0, 0};
        _Pragma("unroll 2")
        for (int r = 0; r < ROWS; r += 4) {
            const vreal z = four_rows(ungated + r * width + source, width);
            const vreal turns = parameters[frequency] * z + parameters[phase] * (R(1.0) / TURN);
            vreal by_cosine = 0;
            UNROLL for (int m = 0; m < MIXES; m++) {
                const real gate = encoder.gate_count ? parameters[k + m] : 1;
                const vreal by_mixed = gate * four_rows(by_features + r * width + k + m, width);
                by_mix[m] += by_mixed * cos_of(turns), by_cosine += by_mixed * parameters[mix + m * encoder.frequencies];
            }
            const vreal by_angle = -sin_of(turns) * by_cosine;
            by_phase += by_angle, by_frequency += by_angle * z;
        }
        sums[frequency] = TURN * sum_of_lanes(by_frequency), sums[phase] = sum_of_lanes(by_phase);
        UNROLL for (int m = 0; m < MIXES; m++) sums[mix + m * encoder.frequencies] = sum_of_lanes(by_mix[m]);
    }
    FOR_SHARE(k, encoder.gate_count) {
        real sum = 0;
        FOR_ROWS(r) sum += by_features[r * width + k] * ungated[r * width + k];
        sums[k] = sum;
    }
}
