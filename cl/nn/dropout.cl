// Dropout's masks, which follow from a member, a step, a row's number and a unit, and so are the same on every engine.
// The reference is `dropout_masks` in encogpy/nn/hashing.py.

#include "common/hashing.cl"
#include "nn/activations.cl"

#if VECTOR == 1
typedef uint vuint;
#else
typedef JOIN(uint, VECTOR) vuint;
#endif
typedef union {
    vuint vector;
    uint lane[VECTOR];
} WordLanes;
DEFINE_HASH(hashed_lanes, vuint)

// A unit is dropped if its hash is below `threshold`. `scale` is 1 / `kept_share`.
typedef struct {
    real scale, kept_share;
    uint threshold, key;
} Dropout;

#define DROPOUT_ARGUMENTS const int drops, __global const Dropout *dropouts
// That of this member, at this step. In a pass that `drops` nothing, its masks are all 1.
#define DROPOUT_NOW() dropout_at(drops, dropouts[MEMBER], counters[MEMBER * COPIES + LATEST].steps)

INLINE Dropout dropout_at(bool drops, Dropout dropout, long steps) {
    return drops ? (Dropout){dropout.scale, dropout.kept_share, dropout.threshold, hashed(dropout.key, steps)}
                 : (Dropout){1, 1, 0, 0};
}

// With dropout, a row of y starts with the row's number.
INLINE uint row_key(Dropout dropout, real number) { return hashed(dropout.key, number); }

// The hidden units of all layers are counted in one run.
INLINE vreal mask_of_lanes(Dropout dropout, vuint keys, vuint units) {
#if VECTOR > 1 && DOUBLE
    // Doubles need a comparison of their own width. LLVM 16 crashes on one of integers that is widened afterwards.
    const vreal draws = JOIN(convert_double, VECTOR)(JOIN(as_int, VECTOR)(hashed_lanes(keys, units) >> 8));
    return draws >= (real)(dropout.threshold >> 8) ? (vreal)dropout.scale : (vreal)0;
#else
    return hashed_lanes(keys, units) >= dropout.threshold ? (vreal)dropout.scale : (vreal)0;
#endif
}

// A vector holds one row's units from `unit` on.
INLINE vreal mask_of(Dropout dropout, uint key, int unit) {
    WordLanes units;
    UNROLL for (int i = 0; i < VECTOR; i++) units.lane[i] = i;
    return mask_of_lanes(dropout, key, units.vector + unit);
}

// A dropped unit's output is -0, and adding 0 keeps any other's from that. So the way down needs no mask in memory.
INLINE vreal masked(Dropout dropout, vreal output, vreal mask) {
    return mask > R(0.0) ? output * dropout.scale + R(0.0) : (vreal)R(-0.0);
}

#if DOUBLE
#define BITS long
#else
#define BITS int
#endif

// A derivative, times the mask that a `masked` output had.
INLINE vreal masked_as(Dropout dropout, vreal derivative, vreal output) {
#if VECTOR == 1
#define bits_of JOIN(as_, BITS)
#else
#define bits_of JOIN(as_, JOIN(BITS, VECTOR))
#endif
    return bits_of(output) == bits_of((vreal)R(-0.0)) ? (vreal)0 : derivative * dropout.scale;
}

// For an activation whose output tells its derivative.
INLINE vreal masked_derivative(Dropout dropout, int kind, vreal output, real4 p) {
    return masked_as(dropout, derivative_at(kind, output * dropout.kept_share, p), output);
}
