// The solve on a GPU, in blocks of SIDE by SIDE. A band is SIDE rows, and needs the bands above it.
//
// An item holds EACH rows of one column of a block. Uᵀ is kept below the diagonal, so both substitutions read rows.
// Defines: SIDE, which divides `size`, `stride` and GROUP_SIZE; those of relay.cl; and TENSOR, for the products on
// NVIDIA's tensor cores. With RELAYS or TENSOR, a warp has SIDE items and a group eight warps.

#define ENTRY(i, j) system[(i) * stride + (j)]
#include "lm/damped_system.cl"
#include "lm/passing.cl"

#define EACH (SIDE * SIDE / GROUP_SIZE)
#define FOR_ITEM_ROWS(e, r) UNROLL for (int e = 0, r = ITEM / SIDE * EACH; e < EACH; e++, r++)
#define COLUMN (ITEM % SIDE)

// `halfway` is U⁻ᵀb. `progress` has the two kernels' tickets, and then the finished rows in each column of blocks.
#define RELAY_ARGUMENTS const int systems, __global real *halfway, __global int *progress
enum { FACTOR_TICKETS, SUBSTITUTE_TICKETS, FINISHED_ROWS };

// Comes before each solve.
GROUP_KERNEL start_relay(SYSTEM_ARGUMENTS, RELAY_ARGUMENTS) {
    const int i = get_global_id(0);
    if (i < systems * size) x[i] = halfway[i] = as_double(NOT_YET);
    if (i < FINISHED_ROWS + systems * stride / SIDE) *COUNTER(progress, i) = 0;
}

#include "lm/band_products.cl"

// A task is one block. They go band by band, and within that system by system. Each works out the band's diagonal block
// beside its own, so that it waits for no other in its band.
GROUP_KERNEL factor(SYSTEM_ARGUMENTS, RELAY_ARGUMENTS, const int first_task) {
    __local Row near[SIDE] __attribute__((aligned(32))), far[SIDE] __attribute__((aligned(32)));
    __local int told;
    int task = first_task + take_ticket(COUNTER(progress, FACTOR_TICKETS), &told), top = 0, blocks = stride / SIDE;
    for (; task >= systems * blocks; top += SIDE) task -= systems * blocks--;
    BEGIN_SYSTEM(task / blocks);
    const int left = top + task % blocks * SIDE, column = left + COLUMN;
    __global int *finished = COUNTER(progress, FINISHED_ROWS + task / blocks * stride / SIDE);

    real diagonal[EACH], entries[EACH], next_near[EACH], next_far[EACH];
    Taken taken = {0};
    FOR_ITEM_ROWS(e, r) diagonal[e] = GIVEN(top + r, top + COLUMN), entries[e] = GIVEN(top + r, column);
#define FETCH(first) \
    FOR_ITEM_ROWS(e, r) next_near[e] = ENTRY(first + r, top + COLUMN), next_far[e] = ENTRY(first + r, column)
    KEEP_LOOP for (int first = 0; first < top;) {
        const int done = await_both(COUNTER(finished, top / SIDE), COUNTER(finished, left / SIDE), first + SIDE, &told);
        const int ready = min(top, done);
        FETCH(first);
        KEEP_LOOP for (; first < ready; first += SIDE) {
            FOR_ITEM_ROWS(e, r) near[r][COLUMN] = next_near[e], far[r][COLUMN] = next_far[e];
            local_barrier();
            if (first + SIDE < ready) FETCH(first + SIDE);
            add_band(&taken, near, far);
            local_barrier();
        }
    }
    subtract(taken, near, far, diagonal, entries);

    KEEP_LOOP for (int first = 0; first < SIDE; first += EACH) UNROLL for (int turn = 0; turn < EACH; turn++) {
        const int i = first + turn, first_held = ITEM / SIDE * EACH;
        if (first_held == first) near[i][COLUMN] = diagonal[turn], far[i][COLUMN] = entries[turn];
        local_barrier();
        const real inverse = inverse_of(near[i][i]);
        // A branch would take longer than the step.
        FOR_ITEM_ROWS(e, r) {
            const real above = near[i][r], share = (r > i ? above : 0) * inverse;
            diagonal[e] -= share * near[i][COLUMN];
            entries[e] -= share * far[i][COLUMN];
        }
    }
    FOR_ITEM_ROWS(e, r) entries[e] *= rsqrt(near[r][r]);
    FOR_ITEM_ROWS(e, r) if (column >= top + r) ENTRY(top + r, column) = entries[e];
    announce(COUNTER(finished, left / SIDE), SIDE);
    FOR_ITEM_ROWS(e, r) if (column > top + r && column < size) ENTRY(column, top + r) = entries[e];
}

// The first SIDE items take a row each of a diagonal block. `shares` is what each solved value takes from each row.
INLINE real solve_block(__local const real shares[SIDE][SIDE], real solution, bool is_forward, __local real *values) {
    real row_shares[SIDE];
    UNROLL for (int turn = 0; turn < SIDE; turn++) row_shares[turn] = shares[turn ^ (is_forward ? 0 : SIDE - 1)][COLUMN];
    UNROLL for (int turn = 0; turn < SIDE; turn++)
        solution -= row_shares[turn] * value_of_item(turn ^ (is_forward ? 0 : SIDE - 1), solution, values);
    return solution;
}

// A task is one band: first those of Uᵀ·halfway = b from the top, and then those of U·x = halfway from the bottom.
// `factor` has done the first half, unless there is a `b_stride`, with which each system has a b of its own.
GROUP_KERNEL substitute(SYSTEM_ARGUMENTS, RELAY_ARGUMENTS, const int b_stride) {
    __local real shares[SIDE][SIDE], known[SIDE][SIDE + 1], values[SIDE], passed[2][SIDE];
    __local int told;
    const int bands = size / SIDE, ticket = take_ticket(COUNTER(progress, SUBSTITUTE_TICKETS), &told);
    const int member = ticket % systems, first_task = !b_stride * bands + ticket / systems;
    BEGIN_SYSTEM(member);
    halfway += member * size;
    KEEP_LOOP for (int task = first_task; task < (RELAYS ? first_task + 1 : 2 * bands); task++) {
        const bool is_forward = task < bands;
        const int before = task % bands, top = (is_forward ? before : bands - 1 - before) * SIDE, row = top + COLUMN;
        __global real *solution = is_forward ? halfway : x;
        real sums[EACH], rest = 0;
        const real inverse = 1 / ENTRY(row, row);
        FOR_ITEM_ROWS(e, r) {
            const bool comes_before = is_forward ? r < COLUMN : r > COLUMN;
            sums[e] = 0, shares[r][COLUMN] = comes_before ? ENTRY(top + r, row) * inverse : 0;
        }
        if (ITEM < SIDE && !is_forward) rest = b_stride ? awaited(halfway + row) : ENTRY(row, size);
        if (ITEM < SIDE && is_forward && row < count) rest = b[member * b_stride + row];
        _Pragma("unroll 2")
        for (int turn = 0; turn < before; turn++) {
            const int j = (is_forward ? turn : bands - 1 - turn) * SIDE + COLUMN;
            real entries[EACH];
            FOR_ITEM_ROWS(e, r) entries[e] = ENTRY(top + r, j);
            const real solved = awaited_by_all(solution + j, passed[turn & 1], SIDE);
            FOR_ITEM_ROWS(e, r) sums[e] += entries[e] * solved;
        }
        FOR_ITEM_ROWS(e, r) known[r][COLUMN] = sums[e];
        local_barrier();
        if (ITEM < SIDE) {
            real parts[4] = {0};
            UNROLL for (int j = 0; j < SIDE; j++) parts[j % 4] += known[ITEM][j];
            rest -= (parts[0] + parts[1]) + (parts[2] + parts[3]);
        }
        if (ITEM < SIDE || !RELAYS) rest = solve_block(shares, rest * inverse, is_forward, values);
        if (ITEM < SIDE) pass_on(solution + row, rest);
        global_barrier();
    }
}
