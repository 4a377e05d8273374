// The multiresolution hash encoding. The reference is encogpy/nn/encoders/hash_grid.py.
//
// constants: the box's lows, and then its spans.
// indices: where each level's entries start, and where the last one's end. Then for each level whether it is hashed,
// its cells along each input, and what each coordinate of a corner is multiplied by: a prime, or a stride.

#include "encoders/encoder.cl"

#define INPUTS (TERMS == 2 ? 1 : TERMS == 4 ? 2 : TERMS == 8 ? 3 : 4)
#define LEVELS (encoder.width / ENTRY_WIDTH)
#define LEVEL(level) (encoder.indices + LEVELS + 1 + (level) * (1 + 2 * INPUTS))
#define CELLS(level, input) LEVEL(level)[1 + (input)]
#define FOR_INPUTS(i) UNROLL for (int i = 0; i < INPUTS; i++)

INLINE real unit_of(Encoder encoder, Reals x, int input) {
    return (x[input] - encoder.constants[input]) / encoder.constants[INPUTS + input];
}

// The entries at the corners of a row's cell, and where in the cell it lies. Bit i of a corner is its side along input i.
INLINE void corners_of(Encoder encoder, Reals x, int level, int *entries, real *fractions) {
    uint near[INPUTS], far[INPUTS];
    FOR_INPUTS(i) {
        const real unit = unit_of(encoder, x, i);
        const real place = (unit > 0 ? unit < 1 ? unit : 1 : 0) * CELLS(level, i);  // Even a NaN stays in the table.
        const int cell = min((int)place, CELLS(level, i) - 1);
        const uint factor = LEVEL(level)[1 + INPUTS + i];
        fractions[i] = place - cell, near[i] = cell * factor, far[i] = near[i] + factor;
    }
    const int start = encoder.indices[level], size = encoder.indices[level + 1] - start;
    UNROLL for (int corner = 0; corner < TERMS; corner++) {
        uint hash = 0, sum = 0;
        FOR_INPUTS(i) hash ^= corner >> i & 1 ? far[i] : near[i], sum += corner >> i & 1 ? far[i] : near[i];
        entries[corner] = start + (LEVEL(level)[0] ? hash & (size - 1) : sum);
    }
}

INLINE void terms_of(Encoder encoder, Reals x, int level, int *entries, real *shares) {
    real fractions[INPUTS];
    corners_of(encoder, x, level, entries, fractions);
    UNROLL for (int corner = 0; corner < TERMS; corner++) {
        shares[corner] = 1;
        FOR_INPUTS(i) shares[corner] *= corner >> i & 1 ? fractions[i] : 1 - fractions[i];
    }
}

INLINE real by_input(Encoder encoder, Reals x, Reals by_features, int input) {
    const real unit = unit_of(encoder, x, input);
    real sum = 0;
    for (int level = 0; level < LEVELS && unit >= 0 && unit <= 1; level++) {
        int entries[TERMS];
        real fractions[INPUTS];
        corners_of(encoder, x, level, entries, fractions);
        UNROLL for (int corner = 0; corner < TERMS; corner++) {
            real slope = corner >> input & 1 ? CELLS(level, input) : -CELLS(level, input);
            FOR_INPUTS(i) slope *= i == input ? 1 : corner >> i & 1 ? fractions[i] : 1 - fractions[i];
            FOR_ENTRY(f) sum += slope * encoder.parameters[entries[corner] * ENTRY_WIDTH + f] * by_features[level * ENTRY_WIDTH + f];
        }
    }
    return sum / encoder.constants[INPUTS + input];
}
