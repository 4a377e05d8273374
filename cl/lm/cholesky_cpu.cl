// The solve on a CPU, where one thread takes a whole system. That lies as strips of WIDTH columns, one after another,
// so that a product reads both of its operands in order.
//
// Defines: ROWS and STRIP, the rows and vreals of a block in registers. ROWS divides WIDTH, which divides `size`
// and `stride`.

#define WIDTH (STRIP * VECTOR)
#define ENTRY(i, j) system[((uint)(j) / WIDTH * size + (i)) * WIDTH + (uint)(j) % WIDTH]
#include "lm/damped_system.cl"

#define FOR_STRIP(c) UNROLL for (int c = 0; c < STRIP; c++)
#define FOR_BLOCK(r, c) UNROLL for (int r = 0; r < ROWS; r++) FOR_STRIP(c)
// Row i of the strip that starts at column `left`.
#define ROW_AT(i, left) ((__global vreal *)(system + (left) * size) + (i) * STRIP)

// Takes what the rows above contribute out of a block.
INLINE void subtract_above(__global real *system, int size, int top, int left) {
    __global const real *near = &ENTRY(0, top);
    __global const vreal *far = ROW_AT(0, left);
    vreal sums[ROWS][STRIP];
    FOR_BLOCK(r, c) sums[r][c] = ROW_AT(top + r, left)[c];
    _Pragma("unroll 4")
    for (int k = 0; k < top; k++, near += WIDTH, far += STRIP) FOR_BLOCK(r, c) sums[r][c] -= near[r] * far[c];
    FOR_BLOCK(r, c) ROW_AT(top + r, left)[c] = sums[r][c];
}

// Finishes the rows of a block. The one on the diagonal comes first, and leaves 1 over its entries there in `scales`.
INLINE void finish_block(__global real *system, int size, int top, int left, __global real *scales) {
    UNROLL for (int r = 0; r < ROWS; r++) {
        const int i = top + r;
        FOR_UP_TO(above, r, ROWS) {
            const real share = ENTRY(top + above, i);
            FOR_STRIP(c) ROW_AT(i, left)[c] -= share * ROW_AT(top + above, left)[c];
        }
        if (left <= top) scales[i] = 1 / sqrt(ENTRY(i, i));
        FOR_STRIP(c) ROW_AT(i, left)[c] *= scales[i];
    }
}

#define FOR_REST_OF_STRIP(j, i) for (int j = (i) + 1; j % WIDTH; j++)
#define FOR_LATER_STRIPS(left, i) for (int left = ((i) / WIDTH + 1) * WIDTH; left < size; left += WIDTH)

// Solves U·x = U⁻ᵀb. The diagonal holds 1 over U's entries.
INLINE void substitute_back(__global const real *system, int size, __global real *x) {
    for (int i = size - 1; i >= 0; i--) {
        vreal sums[STRIP] = {0};
        FOR_LATER_STRIPS(left, i) FOR_STRIP(c) sums[c] += ROW_AT(i, left)[c] * ((__global vreal *)(x + left))[c];
        real known = 0;
        FOR_STRIP(c) known += sum_of_lanes(sums[c]);
        FOR_REST_OF_STRIP(j, i) known += ENTRY(i, j) * x[j];
        x[i] = ENTRY(i, i) * (ENTRY(i, size) - known);
    }
}

GROUP_KERNEL cholesky(SYSTEM_ARGUMENTS) {
    BEGIN_SYSTEM(get_group_id(1));
    // A band of WIDTH rows goes strip by strip, so that its blocks find the strip in the cache.
    for (int band = 0; band < size; band += WIDTH) {
        for (int left = band; left < stride; left += WIDTH) {
            for (int i = band; i < band + WIDTH; i++) {
                if (left > band && left + WIDTH <= count)
                    FOR_STRIP(c) ROW_AT(i, left)[c] = JOIN(vload, VECTOR)(c, a + i * count + left);
                else
                    KEEP_LOOP for (int j = left; j < left + WIDTH; j++) ENTRY(i, j) = GIVEN(i, j);
            }
            KEEP_LOOP for (int top = band; top < band + WIDTH; top += ROWS) {
                subtract_above(system, size, top, left);
                finish_block(system, size, top, left, x);
            }
        }
    }
    for (int i = 0; i < size; i++) ENTRY(i, i) = x[i];
    substitute_back(system, size, x);
}

// For another b, of which each member has its own, with the factor that `cholesky` has left.
GROUP_KERNEL solve_again(SYSTEM_ARGUMENTS, const int b_stride) {
    BEGIN_SYSTEM(get_group_id(1));
    for (int i = 0; i < size; i++) x[i] = i < count ? b[get_group_id(1) * b_stride + i] : 0;
    for (int i = 0; i < size; i++) {
        const real known = ENTRY(i, size) = x[i] * ENTRY(i, i);
        FOR_REST_OF_STRIP(j, i) x[j] -= ENTRY(i, j) * known;
        FOR_LATER_STRIPS(left, i) FOR_STRIP(c) ((__global vreal *)(x + left))[c] -= ROW_AT(i, left)[c] * known;
    }
    substitute_back(system, size, x);
}
