// Solves a symmetric positive definite system on one CPU thread.
//
// `matrix` is `size` rows of `stride` vectors, and holds A and then, from column `size` on, some columns B.
// A's upper triangle is replaced with U, where A = UᵀU, and B with U⁻ᵀB. `solution` gets A⁻¹ times B's first
// column, or NaN if A is not positive definite. `size` is a multiple of ROWS, and `stride` of STRIP.

#include "real.cl"

#define ROWS 4
#define STRIP 3
#define FOR_BLOCK(r, c) UNROLL for (int r = 0; r < ROWS; r++) UNROLL for (int c = 0; c < STRIP; c++)
#define ENTRY(i, j) ((__global real *)(matrix + (i) * stride))[j]

__kernel void cholesky(const int size, const int stride, __global vreal *matrix, __global real *solution) {
    for (int top = 0; top < size; top += ROWS) {
        const int first = top / VECTOR / STRIP * STRIP;
        for (int v = first; v < stride; v += STRIP) {
            vreal sums[ROWS][STRIP];
            FOR_BLOCK(r, c) sums[r][c] = matrix[(top + r) * stride + v + c];
            for (int k = 0; k < top; k++) FOR_BLOCK(r, c) sums[r][c] -= ENTRY(k, top + r) * matrix[k * stride + v + c];
            FOR_BLOCK(r, c) matrix[(top + r) * stride + v + c] = sums[r][c];
        }
        for (int i = top; i < top + ROWS; i++) {
            for (int k = top; k < i; k++) {
                const real factor = ENTRY(k, i);
                for (int v = first; v < stride; v++) matrix[i * stride + v] -= factor * matrix[k * stride + v];
            }
            const real scale = 1 / sqrt(ENTRY(i, i));
            for (int v = first; v < stride; v++) matrix[i * stride + v] *= scale;
        }
    }
    for (int i = size - 1; i >= 0; i--) {
        real rest = ENTRY(i, size);
        for (int j = i + 1; j < size; j++) rest -= ENTRY(i, j) * solution[j];
        solution[i] = rest / ENTRY(i, i);
    }
}
