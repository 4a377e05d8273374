// The product on NVIDIA's tensor cores, by mma.sync. A warp sums BLOCKS_M by BLOCKS_N blocks.
//
// Floats are split into parts (see tensor.cl). Tensor cores round their sums towards zero, which would add up
// along k, so each stage of floats starts from 0 and is added to the sums outside them.
//
// Defines: BLOCKS_M, BLOCKS_N, and those of stage_copies.cl.

#define WARPS_M (TILE_M / 16 / BLOCKS_M)

// The byte of its stage at which a lane starts to read an operand's blocks, from row (or column) `first` on.
INLINE uint lane_place(Matrix matrix, bool right, int first) {
    const int side = right ? TILE_N : TILE_M, lane = right != matrix.depth_is_rows ? SWAPPED_LANE : LANE;
    if (!matrix.depth_is_rows) return 16 * place_of_chunk(matrix, side, first + lane % 16, lane / 16);
    if (HALF) return 16 * place_of_chunk(matrix, side, lane % 16, first / 8 + lane / 16);
    return 16 * place_of_chunk(matrix, side, LANE % 4, first / 4 + LANE / 16) + LANE / 4 % 4 * 4;
}

// Block `index` of an operand, over one step of k. The right operand's is swapped.
INLINE Block block_of(__local const uint4 *stage, uint lane_at, Matrix matrix, bool right, int index, int step) {
    const int across = ACROSS(matrix.depth_is_rows, right ? TILE_N : TILE_M);
#define FROM_LANE(lines, chunks) \
    ((__local const uint4 *)((__local const char *)stage + (lane_at ^ 16 * (chunks))) + (lines) * across)
    if (!matrix.depth_is_rows) return load_block(FROM_LANE(16 * index, 2 * step));
    if (HALF) return load_turned(FROM_LANE(16 * step, 2 * index));
#define WORD(line, chunk) *(__local const uint *)FROM_LANE(8 * step + (line), 4 * index + (chunk))
    const Block block = (Block)(WORD(0, 0), WORD(0, 2), WORD(4, 0), WORD(4, 2));
    return right ? block.xzyw : block;
}

#define FOR_BOTH(i, j) FOR_BLOCKS(j, BLOCKS_N) FOR_BLOCKS(i, BLOCKS_M)

#if HALF
#define FRESH_SETS 0

INLINE void add_step(Sums sums[][BLOCKS_M][BLOCKS_N], const Block *left, const Block *right) {
    FOR_BOTH(i, j) sums[0][i][j] = add_product(sums[0][i][j], left[i], right[j], 16);
}

// Adds to the sums of the block's upper and lower rows, which lie in sums.x and sums.z of a row's lanes.
INLINE float4 add_along_k(float4 sums, Block block) { return add_half_product(sums, block.xzyw, (uint2)HALF_ONES); }
INLINE float whole_row(float sum) { return sum; }
#else
// A warp with one block has too few independent sums to hide their latency, so it keeps the three terms apart.
#define FRESH_SETS (BLOCKS_M * BLOCKS_N == 1 ? 3 : 1)

INLINE void add_step(Sums sums[][BLOCKS_M][BLOCKS_N], const Block *left, const Block *right) {
    FOR_BLOCKS(term, 3) FOR_BOTH(i, j) {
        const Parts a = cut_parts_of(left[i]), b = parts_of(right[j]);
        const int set = 1 + term % FRESH_SETS;
        sums[set][i][j] = add_parts(sums[set][i][j], term == 0 ? a.low : a.high, term == 1 ? b.low : b.high);
    }
}

INLINE float4 add_along_k(float4 sums, Block block) {
    const float4 values = as_float4(block);
    return sums + (float4)(values.x + values.y, 0, values.z + values.w, 0);
}

INLINE float whole_row(float sum) {
    sum += from_lane(sum, 1);
    return sum + from_lane(sum, 2);
}
#endif

INLINE void product(__local real4 *scratch, Matrix a, Matrix b, Tile tile, bool with_column_sums) {
    __local uint4 *stages = (__local uint4 *)scratch;
    const int m = WARP % WARPS_M * BLOCKS_M * 16, n = WARP / WARPS_M * BLOCKS_N * 16;
    const bool has_work = tile.m + m < extent_of(a) && tile.n + n < extent_of(b);
    // The last warp down the tile is the likeliest to have time for the column sums.
    const bool sums_columns = with_column_sums && WARP % WARPS_M == WARPS_M - 1;
    const Copier copier_a = copier_for(a, TILE_M, tile.m), copier_b = copier_for(b, TILE_N, tile.n);
    const uint lane_a = lane_place(a, false, m), lane_b = lane_place(b, true, n);
    // Set 0 has the sums, and any others those of the current stage.
    Sums sums[1 + FRESH_SETS][BLOCKS_M][BLOCKS_N];
    float4 column_sums[BLOCKS_N];
    FOR_BOTH(i, j) sums[0][i][j] = 0;
    FOR_BLOCKS(j, BLOCKS_N) column_sums[j] = 0;

#define LOAD_STEP(step)                                                                         \
    FOR_BLOCKS(i, BLOCKS_M) left[(step) % 2][i] = block_of(stage, lane_a, a, false, i, step);  \
    FOR_BLOCKS(j, BLOCKS_N) right[(step) % 2][j] = block_of(stage + B_AT, lane_b, b, true, j, step)

    local_barrier();
    KEEP_LOOP for (int place = 0; place < STAGES - 1; place++) {
        START_STAGE(place, tile.first_k + place * TILE_K);
    }
    KEEP_LOOP for (int k = tile.first_k, place = 0, vacant = STAGES - 1; k < tile.end_k; k += TILE_K) {
        __local const uint4 *stage = stages + place * BOTH_CHUNKS;
        Block left[2][BLOCKS_M], right[2][BLOCKS_N];
        await_copies(STAGES - 2);
        local_barrier();
        // The copies are started while the first blocks are on their way.
        LOAD_STEP(0);
        START_STAGE(vacant, k + (STAGES - 1) * TILE_K);
        if (has_work) {
            FOR_BLOCKS(set, FRESH_SETS) FOR_BOTH(i, j) sums[1 + set][i][j] = 0;
            FOR_BLOCKS(step, TILE_K / STEP) {
                if (step + 1 < TILE_K / STEP) {
                    LOAD_STEP(step + 1);
                }
                add_step(sums, left[step % 2], right[step % 2]);
            }
            FOR_BLOCKS(set, FRESH_SETS) FOR_BOTH(i, j) sums[0][i][j] += sums[1 + set][i][j];
        }
        if (sums_columns) FOR_BLOCKS(step, TILE_K / STEP) FOR_BLOCKS(j, BLOCKS_N)
            column_sums[j] = add_along_k(column_sums[j], block_of(stage + B_AT, lane_b, b, true, j, step));
        vacant = place;
        place = place == STAGES - 1 ? 0 : place + 1;
    }

    await_copies(0);
    local_barrier();
    __local float2 *lane_results = (__local float2 *)&RESULT_AT(scratch, m + LANE / 4, n / 4) + LANE % 4;
    if (has_work) FOR_BLOCKS(i, BLOCKS_M) FOR_BLOCKS(j, BLOCKS_N) {
        __local float2 *block = lane_results + 32 * i * RESULT_STRIDE + 8 * j;
        block[0] = sums[0][i][j].s01, block[16 * RESULT_STRIDE] = sums[0][i][j].s23;
        block[4] = sums[0][i][j].s45, block[16 * RESULT_STRIDE + 4] = sums[0][i][j].s67;
    }
    if (sums_columns) FOR_BLOCKS(j, BLOCKS_N) {
        __local float *block = (__local float *)&RESULT_AT(scratch, TILE_M, n / 4) + 16 * j + LANE / 4;
        const float upper = whole_row(column_sums[j].x), lower = whole_row(column_sums[j].z);
        if (LANE % 4 == 0) block[0] = upper, block[8] = lower;
    }
    local_barrier();
}
