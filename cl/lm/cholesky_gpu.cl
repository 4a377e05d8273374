// The solve on a GPU, in blocks of SIDE by SIDE. A launch of `factor_band` finishes SIDE rows, a block for each group.
//
// An item holds EACH rows of one column of a block. Defines: SIDE, which divides `size`, `stride` and GROUP_SIZE.

#include "lm/damped_system.cl"

#define EACH (SIDE * SIDE / GROUP_SIZE)
#define FOR_ITEM_ROWS(e, r) UNROLL for (int e = 0, r = ITEM / SIDE * EACH; e < EACH; e++, r++)
#define COLUMN (ITEM % SIDE)

#define GIVEN(i, j)                                                    \
    ((j) >= size ? RIGHT_SIDE(i, (j) - size)                           \
     : (i) < count && (j) < count ? a[(i) * count + (j)] + ((i) == (j) ? ridge[i] : 0) : (i) == (j))

// Every group works out the band's diagonal block beside its own, so that none waits for another.
GROUP_KERNEL factor_band(SYSTEM_ARGUMENTS, const int top) {
    __local real near[SIDE][SIDE] __attribute__((aligned(16))), far[SIDE][SIDE];
    BEGIN_SYSTEM();
    const int column = top + get_group_id(0) * SIDE + COLUMN;
    real diagonal[EACH], entries[EACH], next_near[EACH], next_far[EACH];
#define FETCH(first) \
    if (first < top) FOR_ITEM_ROWS(e, r) \
        next_near[e] = ENTRY(first + r, top + COLUMN), next_far[e] = ENTRY(first + r, column)

    FETCH(0);
    FOR_ITEM_ROWS(e, r) diagonal[e] = GIVEN(top + r, top + COLUMN), entries[e] = GIVEN(top + r, column);
    KEEP_LOOP for (int first = 0; first < top; first += SIDE) {
        FOR_ITEM_ROWS(e, r) near[r][COLUMN] = next_near[e], far[r][COLUMN] = next_far[e];
        local_barrier();
        FETCH(first + SIDE);
        _Pragma("unroll 8")
        for (int k = 0; k < SIDE; k++) FOR_ITEM_ROWS(e, r) {
            diagonal[e] -= near[k][r] * near[k][COLUMN];
            entries[e] -= near[k][r] * far[k][COLUMN];
        }
        local_barrier();
    }

    KEEP_LOOP for (int i = 0; i < SIDE; i++) {
        FOR_ITEM_ROWS(e, r) if (r == i) near[i][COLUMN] = diagonal[e], far[i][COLUMN] = entries[e];
        local_barrier();
        const real inverse = 1 / near[i][i];
        FOR_ITEM_ROWS(e, r) if (r > i) {
            const real share = near[i][r] * inverse;
            diagonal[e] -= share * near[i][COLUMN];
            entries[e] -= share * far[i][COLUMN];
        }
    }
    FOR_ITEM_ROWS(e, r) ENTRY(top + r, column) = entries[e] / sqrt(near[r][r]);
}

// Works out U⁻ᵀb for another b, of which each member has its own, from the first band down. x holds what is left of b.
GROUP_KERNEL substitute_forward(SYSTEM_ARGUMENTS) {
    __local real block[SIDE][SIDE + 1], solved[SIDE];
    BEGIN_SYSTEM();
    FOR_SHARE(i, size) x[i] = i < count ? b[get_group_id(1) * count + i] : 0;
    KEEP_LOOP for (int top = 0; top < size; top += SIDE) {
        FOR_ITEM_ROWS(e, r) block[r][COLUMN] = ENTRY(top + r, top + COLUMN);
        global_barrier();
        // The first SIDE items take a row each.
        const real inverse = 1 / block[COLUMN][COLUMN];
        real rest = x[top + COLUMN];
        KEEP_LOOP for (int i = 0; i < SIDE; i++) {
            if (ITEM == i) ENTRY(top + i, size) = solved[i] = rest * inverse;
            local_barrier();
            if (ITEM > i && ITEM < SIDE) rest -= block[i][ITEM] * solved[i];
        }
        for (int j = top + SIDE + ITEM; j < size; j += GROUP_SIZE) {
            real sum = 0;
            UNROLL for (int i = 0; i < SIDE; i++) sum += ENTRY(top + i, j) * solved[i];
            x[j] -= sum;
        }
        global_barrier();
    }
}

// Solves U·x = U⁻ᵀb from the last band up, in one group.
GROUP_KERNEL substitute(SYSTEM_ARGUMENTS) {
    __local real known[SIDE][SIDE + 1], block[SIDE][SIDE + 1], solved[SIDE];
    BEGIN_SYSTEM();
    KEEP_LOOP for (int top = size - SIDE; top >= 0; top -= SIDE) {
        real sums[EACH], rest = ENTRY(top + COLUMN, size);
        FOR_ITEM_ROWS(e, r) sums[e] = 0, block[r][COLUMN] = ENTRY(top + r, top + COLUMN);
        _Pragma("unroll 4")
        for (int j = top + SIDE + COLUMN; j < size; j += SIDE) FOR_ITEM_ROWS(e, r) sums[e] += ENTRY(top + r, j) * x[j];
        FOR_ITEM_ROWS(e, r) known[r][COLUMN] = sums[e];
        local_barrier();

        // The first SIDE items take a row each.
        const real inverse = 1 / block[COLUMN][COLUMN];
        if (ITEM < SIDE) for (int j = 0; j < SIDE; j++) rest -= known[ITEM][j];
        KEEP_LOOP for (int i = SIDE - 1; i >= 0; i--) {
            if (ITEM == i) x[top + i] = solved[i] = rest * inverse;
            local_barrier();
            if (ITEM < i) rest -= block[ITEM][i] * solved[i];
        }
        global_barrier();
    }
}
