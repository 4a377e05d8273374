// The solve on a CPU, where one thread takes a whole system.
//
// Defines: ROWS and STRIP, the rows and vreals of a block in registers. They divide `size` and `stride`.

#include "lm/damped_system.cl"

#define FOR_BLOCK(r, c) UNROLL for (int r = 0; r < ROWS; r++) UNROLL for (int c = 0; c < STRIP; c++)
#define VECTOR_AT(i, v) ((__global vreal *)(system + (i) * stride))[v]

// Takes what the rows above contribute out of a block of rows.
INLINE void subtract_above(__global real *system, int stride, int top) {
    for (int v = top / VECTOR / STRIP * STRIP; v < stride / VECTOR; v += STRIP) {
        vreal sums[ROWS][STRIP];
        FOR_BLOCK(r, c) sums[r][c] = VECTOR_AT(top + r, v + c);
        _Pragma("unroll 4")
        for (int k = 0; k < top; k++) FOR_BLOCK(r, c) sums[r][c] -= ENTRY(k, top + r) * VECTOR_AT(k, v + c);
        FOR_BLOCK(r, c) VECTOR_AT(top + r, v + c) = sums[r][c];
    }
}

// Finishes row i of a block, and returns 1 over its diagonal entry, which is itself not kept.
INLINE real finish_row(__global real *system, int stride, int top, int i) {
    real above[ROWS], pivot = ENTRY(i, i);
    FOR_UP_TO(r, i - top, ROWS) {
        above[r] = ENTRY(top + r, i);
        pivot -= above[r] * above[r];
    }
    const real scale = 1 / sqrt(pivot);
    for (int v = (i + 1) / VECTOR; v < stride / VECTOR; v++) {
        vreal rest = VECTOR_AT(i, v);
        FOR_UP_TO(r, i - top, ROWS) rest -= above[r] * VECTOR_AT(top + r, v);
        VECTOR_AT(i, v) = rest * scale;
    }
    return scale;
}

// Solves U·x = U⁻ᵀb. The diagonal holds 1 over U's entries.
INLINE void substitute_back(__global const real *system, int size, int stride, __global real *x) {
    for (int i = size - 1; i >= 0; i--) {
        real known = 0;
        for (int j = i + 1; j < size; j++) known += ENTRY(i, j) * x[j];
        x[i] = ENTRY(i, i) * (ENTRY(i, size) - known);
    }
}

GROUP_KERNEL cholesky(SYSTEM_ARGUMENTS) {
    BEGIN_SYSTEM(get_group_id(1));
    for (int i = 0; i < size; i++) {
        const int filled = i < count ? count : i;
        // Vectors and blocks reach a little below the diagonal. What they find there must not be denormal, and slow.
        for (int j = max(0, i - ROWS - STRIP * VECTOR); j < i; j++) ENTRY(i, j) = 0;
        for (int j = i; j < filled; j++) ENTRY(i, j) = a[i * count + j];
        for (int j = filled; j < size; j++) ENTRY(i, j) = 0;
        for (int j = 0; j < stride - size; j++) ENTRY(i, size + j) = RIGHT_SIDE(i, j);
        ENTRY(i, i) += i < count ? ridge[i] : 1;
    }
    for (int top = 0; top < size; top += ROWS) {
        subtract_above(system, stride, top);
        KEEP_LOOP for (int i = top; i < top + ROWS; i++) x[i] = finish_row(system, stride, top, i);
    }
    for (int i = 0; i < size; i++) ENTRY(i, i) = x[i];
    substitute_back(system, size, stride, x);
}

// For another b, of which each member has its own, with the factor that `cholesky` has left.
GROUP_KERNEL solve_again(SYSTEM_ARGUMENTS, const int b_stride) {
    BEGIN_SYSTEM(get_group_id(1));
    for (int i = 0; i < size; i++) x[i] = i < count ? b[get_group_id(1) * b_stride + i] : 0;
    for (int i = 0; i < size; i++) {
        const real known = ENTRY(i, size) = x[i] * ENTRY(i, i);
        for (int j = i + 1; j < size; j++) x[j] -= ENTRY(i, j) * known;
    }
    substitute_back(system, size, stride, x);
}
