// The product in float64 on NVIDIA's tensor cores. A warp sums BLOCKS_M by BLOCKS_N blocks of 16 by 16.
//
// Defines: BLOCKS_M, BLOCKS_N, and those of stage_copies.cl.

#include "common/tensor_doubles.cl"

#define WARPS_M (TILE_M / 16 / BLOCKS_M)
#define FOR_BOTH(i, j) FOR_BLOCKS(j, BLOCKS_N) FOR_BLOCKS(i, BLOCKS_M)

INLINE double2 pair_at(__local const uint4 *stage, Matrix matrix, int side, uint line, uint chunk) {
    return ((__local const double2 *)stage)[place_of_chunk(matrix, side, line, chunk)];
}

// The 16 rows (or columns) from `first` on, over 8 of the depth from `k` on.
INLINE double4 operand_of(__local const uint4 *stage, Matrix matrix, int side, int first, int k) {
    const uint across = first + LANE / 4 * 2, along = k + LANE % 4 * 2;
    const uint line = matrix.depth_is_rows ? along : across, chunk = (matrix.depth_is_rows ? across : along) / 2;
    const double4 both = (double4)(pair_at(stage, matrix, side, line, chunk), pair_at(stage, matrix, side, line + 1, chunk));
    return matrix.depth_is_rows ? both : both.xzyw;
}

INLINE void product(__local real4 *scratch, Matrix a, Matrix b, Tile tile, bool with_column_sums) {
    __local uint4 *stages = (__local uint4 *)scratch;
    const int m = WARP % WARPS_M * BLOCKS_M * 16, n = WARP / WARPS_M * BLOCKS_N * 16;
    const bool has_work = tile.m + m < extent_of(a) && tile.n + n < extent_of(b);
    const bool sums_columns = with_column_sums && ITEM < TILE_N / 2;
    const Copier copier_a = copier_for(a, TILE_M, tile.m), copier_b = copier_for(b, TILE_N, tile.n);
    DoubleSums sums[BLOCKS_M][BLOCKS_N];
    FOR_BOTH(i, j) sums[i][j] = (DoubleSums){0, 0};
    double2 column_sums = 0;

    local_barrier();
    KEEP_LOOP for (int place = 0; place < STAGES - 1; place++) {
        START_STAGE(place, tile.first_k + place * TILE_K);
    }
    KEEP_LOOP for (int k = tile.first_k, place = 0, vacant = STAGES - 1; k < tile.end_k; k += TILE_K) {
        __local const uint4 *stage = stages + place * BOTH_CHUNKS;
        await_copies(STAGES - 2);
        local_barrier();
        START_STAGE(vacant, k + (STAGES - 1) * TILE_K);
        if (has_work) FOR_BLOCKS(step, TILE_K / 8) {
            double4 left[BLOCKS_M], right[BLOCKS_N];
            FOR_BLOCKS(i, BLOCKS_M) left[i] = operand_of(stage, a, TILE_M, m + 16 * i, 8 * step);
            FOR_BLOCKS(j, BLOCKS_N) right[j] = operand_of(stage + B_AT, b, TILE_N, n + 16 * j, 8 * step);
            FOR_BOTH(i, j) sums[i][j] = add_double_product(sums[i][j], left[i], right[j]);
        }
        if (sums_columns) FOR_BLOCKS(line, TILE_K) column_sums += pair_at(stage + B_AT, b, TILE_N, line, ITEM);
        vacant = place;
        place = place == STAGES - 1 ? 0 : place + 1;
    }

    await_copies(0);
    local_barrier();
    if (has_work) FOR_BOTH(i, j) {
        const int row = m + 16 * i + LANE / 4 * 2, quad = n / 4 + 4 * j + LANE % 4;
        RESULT_AT(scratch, row, quad) = upper_quad(sums[i][j]), RESULT_AT(scratch, row + 1, quad) = lower_quad(sums[i][j]);
    }
    if (sums_columns) ((__local double2 *)&RESULT_AT(scratch, TILE_M, 0))[ITEM] = column_sums;
    local_barrier();
}
