// The product on any GPU. Local memory holds two stages of TILE_K of the depth, each operand as [k][quad].
// While one is multiplied, the next is on its way through registers. An item sums QUADS_M by QUADS_N
// quads, which lie a whole grid of items apart so that neighbours read neighbouring banks.
//
// Defines: QUADS_M, QUADS_N. A vreal is a quad.

#define TILE_SPACE __local
#define RESULT_STRIDE (TILE_VECTORS + 1)
#define ITEMS_M (TILE_M / 4 / QUADS_M)
#define ITEMS_N (TILE_N / 4 / QUADS_N)
#define STAGE_STRIDE(side) ((side) / 4 + 1)
#define B_AT (TILE_K * STAGE_STRIDE(TILE_M))
#define STAGE_VECTORS (B_AT + TILE_K * STAGE_STRIDE(TILE_N))
#define TILE_SCRATCH_VECTORS LARGER(RESULT_VECTORS, 2 * STAGE_VECTORS)

#define FETCHES(side) CEIL_DIV((side) * TILE_K / 4, GROUP_SIZE)
#define MOST_FETCHES FETCHES(LARGER(TILE_M, TILE_N))
// Quad `i` of a stage lies at this row and quad of the matrix, counted from the stage's corner.
#define ACROSS(matrix, side) (uint)((matrix.depth_is_rows ? (side) : TILE_K) / 4)
#define FOR_FETCHES(f, i, side)                                                \
    UNROLL for (uint f = 0, i = ITEM; f < MOST_FETCHES; f++, i += GROUP_SIZE) \
        if (f < FETCHES(side) && i < (side) * TILE_K / 4)

INLINE void fetch(real4 *fetched, Matrix matrix, int side, int corner, int k, int end_k) {
    FOR_FETCHES(f, i, side) {
        const int row = i / ACROSS(matrix, side) + (matrix.depth_is_rows ? k : corner);
        const int column = i % ACROSS(matrix, side) * 4 + (matrix.depth_is_rows ? corner : k);
        const bool present = matrix.depth_is_rows ? row < end_k && column < matrix.columns : column < end_k;
        fetched[f] = present ? load_stored(row_of(matrix, row) + column) : (real4)0;
    }
}

INLINE void put(__local real4 *stage, const real4 *fetched, Matrix matrix, int side) {
    FOR_FETCHES(f, i, side) {
        const int row = i / ACROSS(matrix, side), quad = i % ACROSS(matrix, side), step = 4 * STAGE_STRIDE(side);
        if (matrix.depth_is_rows) {
            stage[row * STAGE_STRIDE(side) + quad] = fetched[f];
        } else {
            __local real *to = (__local real *)stage + 4 * quad * step + row;
            to[0] = fetched[f].x, to[step] = fetched[f].y, to[2 * step] = fetched[f].z, to[3 * step] = fetched[f].w;
        }
    }
}

#define FOR_QUADS(i, count) UNROLL for (int i = 0; i < (count); i++)

INLINE void product(__local real4 *scratch, Matrix a, Matrix b, Tile tile, bool with_column_sums) {
    const int2 cell = cell_of(ITEM, ITEMS_N, ITEMS_M);
    real4 sums[4 * QUADS_M][QUADS_N], column_sums[QUADS_N], next_a[MOST_FETCHES], next_b[MOST_FETCHES];
    FOR_QUADS(j, QUADS_N) {
        column_sums[j] = 0;
        FOR_QUADS(i, 4 * QUADS_M) sums[i][j] = 0;
    }
    fetch(next_a, a, TILE_M, tile.m, tile.first_k, tile.end_k);
    fetch(next_b, b, TILE_N, tile.n, tile.first_k, tile.end_k);
    local_barrier();

    for (int k = tile.first_k, turn = 0; k < tile.end_k; k += TILE_K, turn = 1 - turn) {
        __local real4 *stage = scratch + turn * STAGE_VECTORS;
        put(stage, next_a, a, TILE_M);
        put(stage + B_AT, next_b, b, TILE_N);
        local_barrier();
        fetch(next_a, a, TILE_M, tile.m, k + TILE_K, tile.end_k);
        fetch(next_b, b, TILE_N, tile.n, k + TILE_K, tile.end_k);
        __local const real4 *item_a = stage + cell.y, *item_b = stage + B_AT + cell.x;
        UNROLL for (int step = 0; step < TILE_K; step++) {
            real4 right[QUADS_N];
            FOR_QUADS(j, QUADS_N) right[j] = item_b[step * STAGE_STRIDE(TILE_N) + j * ITEMS_N];
            FOR_QUADS(i, QUADS_M) {
                const Lanes left = {item_a[step * STAGE_STRIDE(TILE_M) + i * ITEMS_M]};
                FOR_QUADS(e, 4) FOR_QUADS(j, QUADS_N)
                    sums[4 * i + e][j] = mad(left.lane[e], right[j], sums[4 * i + e][j]);
            }
        }
        if (with_column_sums && cell.y == 0)
            for (int step = 0; step < TILE_K; step++)
                FOR_QUADS(j, QUADS_N) column_sums[j] += item_b[step * STAGE_STRIDE(TILE_N) + j * ITEMS_N];
    }

    local_barrier();
    FOR_QUADS(j, QUADS_N) {
        if (cell.y == 0) RESULT(scratch, TILE_M, cell.x + j * ITEMS_N) = column_sums[j];
        FOR_QUADS(i, 4 * QUADS_M)
            RESULT(scratch, 4 * (cell.y + i / 4 * ITEMS_M) + i % 4, cell.x + j * ITEMS_N) = sums[i][j];
    }
    local_barrier();
}
