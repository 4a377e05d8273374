// Solves (A + diag(ridge))·x = b for a symmetric A. Each group has its own ridge, and so its own x.
//
// A group builds its `system`: `size` rows of `stride` vreals, with the matrix and then, from column `size` on,
// the `width` columns of B. Above the diagonal that becomes U, where the matrix is UᵀU, and B becomes U⁻ᵀB.
// b is B's first column. If the matrix is not positive definite, x is not finite.
//
// Defines: ROWS and STRIP, the rows and vreals of a block in registers. They divide `size` and `stride`.

#include "common/group.cl"

#define FOR_BLOCK(r, c) UNROLL for (int r = 0; r < ROWS; r++) UNROLL for (int c = 0; c < STRIP; c++)
#define ENTRY(i, j) ((__global real *)(system + (i) * stride))[j]

// Rows past `count` are those of the identity.
INLINE void build(__global vreal *system, int size, int stride, int count, __global const real * a,
                  __global const real * ridge, int width, __global const real * b) {
    for (int i = 0; i < size; i++) {
        const int filled = i < count ? count : i;
        // Vectors and blocks reach a little below the diagonal. What they find there must not be denormal, and slow.
        for (int j = max(0, i - ROWS - STRIP * VECTOR) + ITEM; j < i; j += GROUP_SIZE) ENTRY(i, j) = 0;
        for (int j = i + ITEM; j < filled; j += GROUP_SIZE) ENTRY(i, j) = a[i * count + j];
        for (int j = filled + ITEM; j < size; j += GROUP_SIZE) ENTRY(i, j) = 0;
        FOR_SHARE(j, stride * VECTOR - size) ENTRY(i, size + j) = i < count && j < width ? b[i * width + j] : 0;
    }
    global_barrier();
    FOR_SHARE(i, size) ENTRY(i, i) += i < count ? ridge[i] : 1;
    global_barrier();
}

// Takes what the rows above contribute out of a block of rows.
INLINE void subtract_above(__global vreal *system, int stride, int top) {
    for (int v = (top / VECTOR / STRIP + ITEM) * STRIP; v < stride; v += GROUP_SIZE * STRIP) {
        vreal sums[ROWS][STRIP];
        FOR_BLOCK(r, c) sums[r][c] = system[(top + r) * stride + v + c];
        _Pragma("unroll 4")
        for (int k = 0; k < top; k++) FOR_BLOCK(r, c) sums[r][c] -= ENTRY(k, top + r) * system[k * stride + v + c];
        FOR_BLOCK(r, c) system[(top + r) * stride + v + c] = sums[r][c];
    }
    global_barrier();
}

// Finishes row i of a block, and returns 1 over its diagonal entry, which is itself not kept.
INLINE real finish_row(__global vreal *system, int stride, int top, int i) {
    real above[ROWS], pivot = ENTRY(i, i);
    FOR_UP_TO(r, i - top, ROWS) {
        above[r] = ENTRY(top + r, i);
        pivot -= above[r] * above[r];
    }
    const real scale = 1 / sqrt(pivot);
    for (int v = (i + 1) / VECTOR + ITEM; v < stride; v += GROUP_SIZE) {
        vreal rest = system[i * stride + v];
        FOR_UP_TO(r, i - top, ROWS) rest -= above[r] * system[(top + r) * stride + v];
        system[i * stride + v] = rest * scale;
    }
    global_barrier();
    return scale;
}

GROUP_KERNEL cholesky(const int count, __global const real *a, __global const real *ridges, const int width,
                      __global const real *b, const int size, const int stride, __global vreal *system,
                      __global real *x) {
    __local real scratch[GROUP_SIZE];
    system += get_group_id(0) * size * stride;
    x += get_group_id(0) * size;
    build(system, size, stride, count, a, ridges + get_group_id(0) * count, width, b);

    for (int top = 0; top < size; top += ROWS) {
        subtract_above(system, stride, top);
        KEEP_LOOP for (int i = top; i < top + ROWS; i++) {
            const real scale = finish_row(system, stride, top, i);
            if (ITEM == 0) x[i] = scale;
        }
    }
    for (int i = size - 1; i >= 0; i--) {
        real known = 0;
        for (int j = i + 1 + ITEM; j < size; j += GROUP_SIZE) known += ENTRY(i, j) * x[j];
        known = group_sum(known, scratch);
        if (ITEM == 0) x[i] *= ENTRY(i, size) - known;
        global_barrier();
    }
}
