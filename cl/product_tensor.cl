// The product on NVIDIA's tensor cores. Asynchronous copies keep STAGES stages of TILE_K of the depth in
// local memory, each operand as it lies in its matrix, in chunks of 16 bytes. A warp sums BLOCKS_M by
// BLOCKS_N blocks.
//
// Tensor cores keep 11 bits of a float. So each float is split into a high and a low part, and three
// products (all but low by low) give float32's accuracy. Tensor cores also round their sums towards zero,
// which would add up along k, so each stage starts from 0 and is added to the sums outside them.
//
// Defines: BLOCKS_M, BLOCKS_N, STAGES. A vreal is a quad.

#include "tensor.cl"

#define TILE_SPACE __local
#define RESULT_STRIDE (TILE_VECTORS + 2)
#define WARPS_M (TILE_M / 16 / BLOCKS_M)
#define WARPS_N (TILE_N / 16 / BLOCKS_N)
#define CHUNK (HALF ? 8 : 4)
#define STEP (2 * CHUNK)

// A stage of an operand, in chunks. The padding spreads the rows that a warp reads at once over all banks.
#define LINES(depth_is_rows, side) ((depth_is_rows) ? TILE_K : (side))
#define ACROSS(depth_is_rows, side) (((depth_is_rows) ? (side) : TILE_K) / CHUNK)
#define STRIDE(depth_is_rows, side) (ACROSS(depth_is_rows, side) + ((depth_is_rows) && !HALF ? 2 : 1))
#define STAGE_CHUNKS(side) LARGER(LINES(0, side) * STRIDE(0, side), LINES(1, side) * STRIDE(1, side))
#define B_AT STAGE_CHUNKS(TILE_M)
#define BOTH_CHUNKS (B_AT + STAGE_CHUNKS(TILE_N))
#define ROOM_VECTORS LARGER(RESULT_VECTORS, STAGES * BOTH_CHUNKS)

#define COPIES_EACH(side) ((side) * TILE_K / CHUNK / GROUP_SIZE)
#define MOST_COPIES COPIES_EACH(LARGER(TILE_M, TILE_N))

// An item copies the same chunk of every few lines. Where those are not along k, their rows are found once.
typedef struct {
    int line, column, lines_apart, place, stride;
    __global const stored *rows[MOST_COPIES];
} Copier;

INLINE Copier copier_for(Matrix matrix, int side, int corner) {
    const uint across = ACROSS(matrix.depth_is_rows, side);
    Copier own = {ITEM / across, ITEM % across * CHUNK, GROUP_SIZE / across, 0, STRIDE(matrix.depth_is_rows, side)};
    own.place = own.line * own.stride + ITEM % across;
    if (matrix.depth_is_rows) own.column += corner;
    else FOR_UP_TO(i, COPIES_EACH(side), MOST_COPIES) own.rows[i] = row_of(matrix, corner + own.line + i * own.lines_apart);
    return own;
}

INLINE void start_stage(__local uint4 *stage, const Copier *own, Matrix matrix, int side, int k, int end_k) {
    __global const stored *from[MOST_COPIES];
    FOR_UP_TO(i, COPIES_EACH(side), MOST_COPIES)
        from[i] = matrix.depth_is_rows ? row_of(matrix, k + own->line + i * own->lines_apart) : own->rows[i] + k;
    FOR_UP_TO(i, COPIES_EACH(side), MOST_COPIES) {
        const bool present = matrix.depth_is_rows
            ? k + own->line + i * own->lines_apart < end_k && own->column < matrix.columns
            : k + own->column < end_k;
        start_copy(stage + own->place + i * own->lines_apart * own->stride, from[i] + own->column, present);
    }
}

// The 16 rows (or columns) of an operand from `first` on, over one step of k. The right operand's is swapped.
INLINE Block block_of(__local const uint4 *stage, Matrix matrix, bool right, int first, int step) {
    const int stride = right ? STRIDE(matrix.depth_is_rows, TILE_N) : STRIDE(matrix.depth_is_rows, TILE_M);
    const int lane = right != matrix.depth_is_rows ? SWAPPED_LANE : LANE;
    if (!matrix.depth_is_rows) return load_block(stage + (first + lane % 16) * stride + 2 * step + lane / 16);
#if HALF
    return load_turned(stage + (16 * step + lane % 16) * stride + first / 8 + lane / 16);
#else
    __local const uint *own = (__local const uint *)(stage + (8 * step + LANE % 4) * stride) + first + LANE / 4;
    const Block block = (Block)(own[0], own[8], own[16 * stride], own[16 * stride + 8]);
    return right ? block.xzyw : block;
#endif
}

#define FOR_BLOCKS(i, count) UNROLL for (int i = 0; i < (count); i++)
#define FOR_BOTH(i, j) FOR_BLOCKS(j, BLOCKS_N) FOR_BLOCKS(i, BLOCKS_M)

#if HALF
INLINE void add_stage(Sums sums[BLOCKS_M][BLOCKS_N], __local const uint4 *stage, Matrix a, Matrix b, int m, int n) {
    FOR_BLOCKS(step, TILE_K / STEP) {
        Block left[BLOCKS_M], right[BLOCKS_N];
        FOR_BLOCKS(i, BLOCKS_M) left[i] = block_of(stage, a, false, m + 16 * i, step);
        FOR_BLOCKS(j, BLOCKS_N) right[j] = block_of(stage + B_AT, b, true, n + 16 * j, step);
        FOR_BOTH(i, j) sums[i][j] = add_product(sums[i][j], left[i], right[j], 16);
    }
}

// Adds to the sums of the block's upper and lower rows, which lie in sums.x and sums.z of a row's lanes.
INLINE float4 add_along_k(float4 sums, Block block) { return add_half_product(sums, block.xzyw, (uint2)HALF_ONES); }
INLINE float whole_row(float sum) { return sum; }
#else
typedef struct {
    Block high, low;
} Parts;

INLINE Parts parts_of(Block block) {
    const Block high = (block + 0x1000u) & 0xffffe000u;
    return (Parts){high, as_uint4(as_float4(block) - as_float4(high))};
}

INLINE Sums add_parts(Sums sums, Block a, Block b) {
    return (Sums)(add_tf32_product(sums.lo, a, b.xy), add_tf32_product(sums.hi, a, b.zw));
}

INLINE void add_stage(Sums sums[BLOCKS_M][BLOCKS_N], __local const uint4 *stage, Matrix a, Matrix b, int m, int n) {
    // A warp with one block has too few independent sums to hide their latency, so it keeps the small terms apart.
    const int sets = BLOCKS_M * BLOCKS_N == 1 ? 3 : 1;
    Sums fresh[3][BLOCKS_M][BLOCKS_N];
    FOR_UP_TO(set, sets, 3) FOR_BOTH(i, j) fresh[set][i][j] = 0;
    FOR_BLOCKS(step, TILE_K / STEP) {
        Parts left[BLOCKS_M], right[BLOCKS_N];
        FOR_BLOCKS(i, BLOCKS_M) left[i] = parts_of(block_of(stage, a, false, m + 16 * i, step));
        FOR_BLOCKS(j, BLOCKS_N) right[j] = parts_of(block_of(stage + B_AT, b, true, n + 16 * j, step));
        FOR_BLOCKS(term, 3) FOR_BOTH(i, j)
            fresh[term % sets][i][j] = add_parts(fresh[term % sets][i][j], term == 0 ? left[i].low : left[i].high,
                                                 term == 1 ? right[j].low : right[j].high);
    }
    FOR_UP_TO(set, sets, 3) FOR_BOTH(i, j) sums[i][j] += fresh[set][i][j];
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

INLINE void product(__local real4 *room, Matrix a, Matrix b, Tile tile, bool with_column_sums) {
    __local uint4 *stages = (__local uint4 *)room;
    const int m = WARP % WARPS_M * BLOCKS_M * 16, n = WARP / WARPS_M * BLOCKS_N * 16;
    const bool has_work = tile.m + m < extent_of(a) && tile.n + n < extent_of(b);
    // The last warp down the tile is the likeliest to have time for the column sums.
    const bool sums_columns = with_column_sums && WARP % WARPS_M == WARPS_M - 1;
    const Copier copier_a = copier_for(a, TILE_M, tile.m), copier_b = copier_for(b, TILE_N, tile.n);
    Sums sums[BLOCKS_M][BLOCKS_N];
    float4 column_sums[BLOCKS_N];
    FOR_BLOCKS(j, BLOCKS_N) {
        column_sums[j] = 0;
        FOR_BLOCKS(i, BLOCKS_M) sums[i][j] = 0;
    }

    local_barrier();
    // The loop starts early, to fill the stages before the first is multiplied.
    KEEP_LOOP for (int k = tile.first_k - (STAGES - 1) * TILE_K, filling = 0; k < tile.end_k; k += TILE_K) {
        if (k >= tile.first_k) {
            await_copies(STAGES - 2);
            local_barrier();
        }
        const int ahead = k + (STAGES - 1) * TILE_K;
        if (ahead < tile.end_k) {
            start_stage(stages + filling * BOTH_CHUNKS, &copier_a, a, TILE_M, ahead, tile.end_k);
            start_stage(stages + filling * BOTH_CHUNKS + B_AT, &copier_b, b, TILE_N, ahead, tile.end_k);
        }
        end_batch_of_copies();
        filling = filling == STAGES - 1 ? 0 : filling + 1;
        if (k < tile.first_k) continue;

        __local const uint4 *stage = stages + filling * BOTH_CHUNKS;
        if (has_work) add_stage(sums, stage, a, b, m, n);
        if (sums_columns) FOR_BLOCKS(step, TILE_K / STEP) FOR_BLOCKS(j, BLOCKS_N)
            column_sums[j] = add_along_k(column_sums[j], block_of(stage + B_AT, b, true, n + 16 * j, step));
    }

    local_barrier();
    __local float2 *own = (__local float2 *)&RESULT(room, m + LANE / 4, n / 4) + LANE % 4;
    if (has_work) FOR_BLOCKS(i, BLOCKS_M) FOR_BLOCKS(j, BLOCKS_N) {
        __local float2 *block = own + 32 * i * RESULT_STRIDE + 8 * j;
        block[0] = sums[i][j].s01, block[16 * RESULT_STRIDE] = sums[i][j].s23;
        block[4] = sums[i][j].s45, block[16 * RESULT_STRIDE + 4] = sums[i][j].s67;
    }
    if (sums_columns) FOR_BLOCKS(j, BLOCKS_N) {
        __local float *block = (__local float *)&RESULT(room, TILE_M, n / 4) + 16 * j + LANE / 4;
        const float upper = whole_row(column_sums[j].x), lower = whole_row(column_sums[j].z);
        if (LANE % 4 == 0) block[0] = upper, block[8] = lower;
    }
    local_barrier();
}
