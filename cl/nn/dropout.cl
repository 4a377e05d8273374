// Dropout's masks, which follow from a member, a step, a row's number and a unit, and so are the same on every engine.
// The reference is `dropout_masks` in encogpy/nn/hashing.py.

#include "common/hashing.cl"

typedef JOIN(uint, VECTOR) vuint;
DEFINE_HASH(hashed_lanes, vuint)

// A unit is dropped if its draw is below `threshold`.
typedef struct {
    real threshold, scale;
    uint key;
} Dropout;

// With dropout, a row of y starts with the row's number.
INLINE uint row_key(Dropout dropout, long steps, real number) { return hashed(hashed(dropout.key, steps), number); }

// The hidden units of all layers are counted in one run. A vector holds those from `unit` on.
INLINE vreal mask_of(Dropout dropout, uint key, int unit) {
    union {
        vuint vector;
        uint lane[VECTOR];
    } units;
    UNROLL for (int i = 0; i < VECTOR; i++) units.lane[i] = i;
    const vuint draws = hashed_lanes(key, units.vector + unit) >> 8;
    const vreal drawn = JOIN(convert_, JOIN(REAL, VECTOR))(JOIN(as_int, VECTOR)(draws));
    return drawn >= dropout.threshold ? (vreal)dropout.scale : (vreal)0;
}
