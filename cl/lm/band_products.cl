// The arithmetic of cholesky_gpu.cl's `factor`, in plain OpenCL or on tensor cores. That file includes this one.
//
// `Taken` is what the bands above take from a group's two blocks: nearᵀ·near from the diagonal one, and nearᵀ·far from
// its own.

// On tensor cores, four rows of a block must lie in different banks.
typedef real Row[SIDE + 4 * TENSOR];

#if TENSOR
#include "common/tensor_doubles.cl"

// A warp has a quarter of one block.
typedef DoubleSums Taken;
#define QUARTER_TOP (ITEM / 32 % 2 * 16 + COLUMN / 4 * 2)
#define QUARTER_LEFT (ITEM / 64 % 2 * 16)
#define PAIR(rows, k, column) *(__local double2 *)(rows[k] + (column))
#define OPERAND(rows, k, column) (double4)(PAIR(rows, (k) + COLUMN % 4, column), PAIR(rows, (k) + COLUMN % 4 + 4, column))

INLINE void add_band(Taken *taken, __local Row *near, __local Row *far) {
    __local Row *right = ITEM < 128 ? near : far;
    UNROLL for (int k = 0; k < SIDE; k += 8)
        *taken = add_double_product(*taken, OPERAND(near, k, QUARTER_TOP), OPERAND(right, k, QUARTER_LEFT + COLUMN / 4 * 2));
}

INLINE void subtract(Taken taken, __local Row *near, __local Row *far, real *diagonal, real *entries) {
    __local real *quad = (ITEM < 128 ? near : far)[QUARTER_TOP] + QUARTER_LEFT + COLUMN % 4 * 4;
    *(__local double4 *)quad = upper_quad(taken), *(__local double4 *)(quad + sizeof(Row) / 8) = lower_quad(taken);
    local_barrier();
    FOR_ITEM_ROWS(e, r) diagonal[e] -= near[r][COLUMN], entries[e] -= far[r][COLUMN];
}

// Each pivot waits for this, and dividing takes longer. The estimate has 20 bits, and its error is cubed.
INLINE real inverse_of(real pivot) {
    real inverse;
    asm("rcp.approx.ftz.f64 %0, %1;" : "=d"(inverse) : "d"(pivot));
    const real miss = fma(-pivot, inverse, 1.0);
    return fma(inverse, fma(miss, miss, miss), inverse);
}
#else
typedef struct {
    real diagonal[EACH], entries[EACH];
} Taken;

INLINE void add_band(Taken *taken, __local Row *near, __local Row *far) {
    _Pragma("unroll 8")
    for (int k = 0; k < SIDE; k++) FOR_ITEM_ROWS(e, r) {
        taken->diagonal[e] += near[k][r] * near[k][COLUMN];
        taken->entries[e] += near[k][r] * far[k][COLUMN];
    }
}

INLINE void subtract(Taken taken, __local Row *near, __local Row *far, real *diagonal, real *entries) {
    FOR_ITEM_ROWS(e, r) diagonal[e] -= taken.diagonal[e], entries[e] -= taken.entries[e];
}

#define inverse_of(pivot) (1 / (pivot))
#endif
