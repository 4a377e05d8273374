// The products of JᵀJ in float64, on the tensor cores of NVIDIA's compute capability 9.0. `depth` is a multiple of 8.
//
// A warp takes LINES_M by LINES_N lines of 8 factors, and reads them through the cache, with no local memory. Lane l
// holds two of every 8 rows of factor l / 4 in each line. Which two does not matter, as both operands agree.
//
// Defines: TILE_M, LINES_M and LINES_N.

#include "lm/patches.cl"

#define LINES (LINES_M + LINES_N)
#define FOR_LINES(i) UNROLL for (int i = 0; i < LINES; i++)
#define FOR_SUMS(m, n) UNROLL for (int m = 0; m < LINES_M / 2; m++) UNROLL for (int n = 0; n < LINES_N; n++)

// The sums are two neighbours in the upper line, and the same in the lower.
INLINE double4 add_product(double4 sums, double2 upper, double2 lower, double2 right) {
    asm("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+d"(sums.x), "+d"(sums.y), "+d"(sums.z), "+d"(sums.w)
        : "d"(upper.x), "d"(lower.x), "d"(upper.y), "d"(lower.y), "d"(right.x), "d"(right.y));
    return sums;
}

GROUP_KERNEL curvature_products(PATCH_ARGUMENTS) {
    BEGIN_PATCH();
    const int warp = ITEM / 32, factor = ITEM % 32 / 4, pair = ITEM % 4, down = TILE_M / (8 * LINES_M);
    const int top = warp % down * 8 * LINES_M, left = warp / down * 8 * LINES_N;
    if (top >= patch.rows || left >= patch.columns) return;

    uint starts[LINES];
    FOR_LINES(i) {
        const int line = i < LINES_M ? patch.left + min(top + 8 * i + factor, patch.rows - 1)
                                     : patch.right + min(left + 8 * (i - LINES_M) + factor, patch.columns - 1);
        starts[i] = line * (uint)(capacity / 2) + pair;
    }
    double4 sums[LINES_M / 2][LINES_N] = {0};
    double2 now[LINES], next[LINES];
#define FETCH(values, k) FOR_LINES(i) values[i] = ((__global const double2 *)(factor_rows + min(k, depth - 8)))[starts[i]]
#define ADD(values) FOR_SUMS(m, n) sums[m][n] = add_product(sums[m][n], values[2 * m], values[2 * m + 1], values[LINES_M + n])
    FETCH(now, start);
    int k = start;
    KEEP_LOOP for (; k + 8 < stop; k += 16) {
        FETCH(next, k + 8);
        ADD(now);
        FETCH(now, k + 16);
        ADD(next);
    }
    if (k < stop) ADD(now);

    UNROLL for (int m = 0; m < LINES_M; m++) UNROLL for (int n = 0; n < LINES_N; n++) {
        const int row = top + 8 * m + factor, column = left + 8 * n + 2 * pair;
        const double2 both = m % 2 ? sums[m / 2][n].hi : sums[m / 2][n].lo;
        if (row < patch.rows && column < patch.columns) *(__global double2 *)(results + row * patch.stride + column) = both;
    }
}
