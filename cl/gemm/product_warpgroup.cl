// The product of halves by wgmma, which compute capability 9.0 alone has. A warpgroup is four warps. It starts
// BLOCKS_M products of 64 rows by TILE_N columns, which read local memory by themselves while the warps copy on.
//
// The OpenCL compiler refuses these instructions, so they are written as comments of the assembly.
// encogpy/runtime/programs.py takes the marks out. Without that, the results are wrong: see product_trial.cl.
//
// Defines: BLOCKS_M, and those of stage_copies.cl.

#define HIDDEN "/* sm_90a */ // "
#define begin_products() asm volatile(HIDDEN "wgmma.fence.sync.aligned;" ::: "memory")
#define end_batch_of_products() asm volatile(HIDDEN "wgmma.commit_group.sync.aligned;" ::: "memory")
#define await_products(batches_left) \
    asm volatile(HIDDEN "wgmma.wait_group.sync.aligned %0;" : : "n"(batches_left) : "memory")
#define show_copies_to_products() asm volatile(HIDDEN "fence.proxy.async.shared::cta;" ::: "memory")

#if TILE_K != 64 || TILE_N != 128 || GROUP_SIZE > 256
#error "wgmma is written for this width and depth of a tile, and for one or two warpgroups"
#endif

// An item holds 64 sums of a product, and the assembly must name each.
#define TEN(tens) tens "0, " tens "1, " tens "2, " tens "3, " tens "4, " tens "5, " tens "6, " tens "7, " tens "8, " tens "9, "
#define OPERANDS "{" TEN("%") TEN("%1") TEN("%2") TEN("%3") TEN("%4") TEN("%5") "%60, %61, %62, %63}, %64, %65"
#define SUMS_4(s, i) "+f"(s[i]), "+f"(s[i + 1]), "+f"(s[i + 2]), "+f"(s[i + 3])
#define SUMS_16(s, i) SUMS_4(s, i), SUMS_4(s, i + 4), SUMS_4(s, i + 8), SUMS_4(s, i + 12)
#define ALL_SUMS(s) SUMS_16(s, 0), SUMS_16(s, 16), SUMS_16(s, 32), SUMS_16(s, 48)
#define START_PRODUCT(a_turned, b_turned)                                                  \
    if (a.depth_is_rows == a_turned && b.depth_is_rows == b_turned)                        \
        asm volatile(HIDDEN "wgmma.mma_async.sync.aligned.m64n128k16.f32.f16.f16 " OPERANDS \
                     ", 1, 1, 1, " #a_turned ", " #b_turned ";" : ALL_SUMS(sums) : "l"(left), "l"(right))

// Adds one step of k to the sums, in the background.
INLINE void start_product(float *sums, Matrix a, ulong left, Matrix b, ulong right) {
    START_PRODUCT(0, 0);
    START_PRODUCT(0, 1);
    START_PRODUCT(1, 0);
    START_PRODUCT(1, 1);
}

// Describes an operand's step of k, from row (or column) `first` on. In chunks: where it starts, how far apart
// its panels are, and how far every eight lines are. The top bits say how its chunks are shuffled.
INLINE ulong descriptor(__local const uint4 *stage, Matrix matrix, int first, int step) {
    const uint start = local_address(stage) / 16 + 8 * first + (matrix.depth_is_rows ? 8 * STEP : 2) * step;
    return upsample(64u | 1u << 30, start + (8 * TILE_K << 16));
}

#define WARP_COLUMN_BLOCKS (TILE_N / 16 / WARPS)

INLINE void product(__local real4 *scratch, Matrix a, Matrix b, Tile tile, bool with_column_sums) {
    __local uint4 *stages = (__local uint4 *)scratch;
    const int m = WARP / 4 * BLOCKS_M * 64;
    const Copier copier_a = copier_for(a, TILE_M, tile.m), copier_b = copier_for(b, TILE_N, tile.n);
    float sums[BLOCKS_M][TILE_N / 2];
    float4 column_sums[WARP_COLUMN_BLOCKS];
    FOR_BLOCKS(i, BLOCKS_M) FOR_BLOCKS(j, TILE_N / 2) sums[i][j] = 0;
    FOR_BLOCKS(j, WARP_COLUMN_BLOCKS) column_sums[j] = 0;

    local_barrier();
    KEEP_LOOP for (int place = 0; place < STAGES - 1; place++) {
        START_STAGE(place, tile.first_k + place * TILE_K);
    }
    KEEP_LOOP for (int k = tile.first_k, place = 0, vacant = STAGES - 1; k < tile.end_k; k += TILE_K) {
        __local const uint4 *stage = stages + place * BOTH_CHUNKS;
        await_copies(STAGES - 2);
        show_copies_to_products();
        local_barrier();
        begin_products();
        FOR_BLOCKS(step, TILE_K / STEP) FOR_BLOCKS(i, BLOCKS_M)
            start_product(sums[i], a, descriptor(stage, a, m + 64 * i, step), b, descriptor(stage + B_AT, b, 0, step));
        end_batch_of_products();
        // The stage before is free once every warp's products of it have ended.
        await_products(1);
        local_barrier();
        START_STAGE(vacant, k + (STAGES - 1) * TILE_K);
        if (with_column_sums) FOR_BLOCKS(step, TILE_K / STEP) FOR_BLOCKS(j, WARP_COLUMN_BLOCKS) {
            const uint chunk_at =
                place_of_chunk(b, TILE_N, STEP * step + LANE % 16, 2 * (j * WARPS + WARP) + LANE / 16);
            column_sums[j] =
                add_half_product(column_sums[j], load_turned(stage + B_AT + chunk_at).xzyw, (uint2)HALF_ONES);
        }
        vacant = place;
        place = place == STAGES - 1 ? 0 : place + 1;
    }

    await_products(0);
    // The compiler must not read the sums before this point.
    FOR_BLOCKS(i, BLOCKS_M) asm volatile("" : ALL_SUMS(sums[i]) : : "memory");
    await_copies(0);
    local_barrier();
    __local float2 *lane_results = (__local float2 *)&RESULT_AT(scratch, m + WARP % 4 * 16 + LANE / 4, 0) + LANE % 4;
    FOR_BLOCKS(i, BLOCKS_M) FOR_BLOCKS(j, TILE_N / 8) FOR_BLOCKS(lower, 2)
        lane_results[(128 * i + 16 * lower) * RESULT_STRIDE + 4 * j] =
            (float2)(sums[i][4 * j + 2 * lower], sums[i][4 * j + 2 * lower + 1]);
    if (with_column_sums && LANE % 4 == 0) FOR_BLOCKS(j, WARP_COLUMN_BLOCKS) {
        __local float *block = (__local float *)&RESULT_AT(scratch, TILE_M, 0) + 16 * (j * WARPS + WARP) + LANE / 4;
        block[0] = column_sums[j].x, block[8] = column_sums[j].z;
    }
    local_barrier();
}
