// The product on any GPU. Local memory holds two stages of TILE_K of the depth, each operand as [k][quad].
// While one is multiplied, the next is on its way through registers. An item sums QUADS_M by QUADS_N quads, and keeps
// them, so that large tiles need little local memory. Up to 32 neighbouring items make a patch of the tile.
//
// Defines: QUADS_M, QUADS_N. A vreal is a quad.

#define ITEMS_M (TILE_M / 4 / QUADS_M)
#define ITEMS_N (TILE_N / 4 / QUADS_N)
#define PATCH_N (ITEMS_N < 8 ? ITEMS_N : 8)
#define PATCH_M (ITEMS_M < 4 ? ITEMS_M : 4)
#define STAGE_STRIDE(side) ((side) / 4 + 1)
#define B_AT (TILE_K * STAGE_STRIDE(TILE_M))
#define STAGE_VECTORS (B_AT + TILE_K * STAGE_STRIDE(TILE_N))
#define FOR_QUADS(i, count) UNROLL for (int i = 0; i < (count); i++)

#if HAS_FEW_REGISTERS
#define STEP_LOOP KEEP_LOOP
#else
#define STEP_LOOP UNROLL
#endif

// `sums` is [column quad][row].
typedef struct {
    __local real4 *memory;
    real4 sums[QUADS_N * 4 * QUADS_M];
} ItemResults, *Results;

#define DECLARE_RESULTS(name)                          \
    __local real4 name##_memory[2 * STAGE_VECTORS];    \
    ItemResults name[1];                               \
    name->memory = name##_memory
#define MEMORY_OF(results) (results)->memory

// The first of an item's quads across and down the tile. Its others are a patch's items apart.
INLINE int2 first_quads(void) {
    const int patch = ITEM / (PATCH_N * PATCH_M), down = ITEMS_M / PATCH_M;
    const int2 corner = (int2)(patch / down * PATCH_N * QUADS_N, patch % down * PATCH_M * QUADS_M);
    return corner + cell_of(ITEM % (PATCH_N * PATCH_M), PATCH_N, PATCH_M);
}

// Registers have no addresses, so a walk that is not unrolled moves each batch to the front in its turn.
INLINE void next_batch(Results results) {
    FOR_QUADS(i, 4 * (QUADS_M * QUADS_N - 1)) results->sums[i] = results->sums[i + 4];
}

#define ROWS_APART 1
#define BATCH_OF(most) 4
#define ITEM_VECTOR first_quads().x
#define ITEM_SLICE (first_quads().y / (PATCH_M * QUADS_M) * PATCH_M + first_quads().y % PATCH_M)
#define FOR_RESULTS(results, first, v, rows, vectors, batch)                                      \
    KEEP_LOOP for (int turn = 0, first, v; turn < QUADS_M * QUADS_N; turn++, next_batch(results)) \
        if (first = 4 * (first_quads().y + turn % QUADS_M * PATCH_M),                             \
            v = first_quads().x + turn / QUADS_M * PATCH_N, first < (rows) && v < (vectors))
#define RESULT(results, i, m, v) (results)->sums[i]

// Each item adds up the quads of b that it fetches, which are all of one column.
INLINE real4 column_sum(Results results, int v) {
    real4 sum = 0;
    for (int item = v; item < GROUP_SIZE; item += TILE_VECTORS) sum += results->memory[item];
    return sum;
}

#define FETCHES(side) CEIL_DIV((side) * TILE_K / 4, GROUP_SIZE)
#define MOST_FETCHES FETCHES(LARGER(TILE_M, TILE_N))
// Quad `i` of a stage lies at this row and quad of the matrix, counted from the stage's corner.
#define ACROSS(matrix, side) (uint)((matrix.depth_is_rows ? (side) : TILE_K) / 4)
#define FOR_FETCHES(f, i, side)                                                \
    UNROLL for (uint f = 0, i = ITEM; f < MOST_FETCHES; f++, i += GROUP_SIZE) \
        if (f < FETCHES(side) && ((side) * TILE_K / 4 % GROUP_SIZE == 0 || i < (side) * TILE_K / 4))

// `starts` are where its rows begin, unless they run along k. They count quads, which keeps each to one register.
typedef struct {
    uint starts[MOST_FETCHES];
    real4 quads[MOST_FETCHES];
} Fetcher;

INLINE uint start_of_row(Matrix matrix, int row) { return place_of_row(matrix, row) * (uint)(matrix.columns / 4); }

INLINE void find_rows(Fetcher *fetcher, Matrix matrix, int side, int corner) {
    if (!matrix.depth_is_rows)
        FOR_FETCHES(f, i, side) fetcher->starts[f] = start_of_row(matrix, corner + i / ACROSS(matrix, side));
}

INLINE void fetch(Fetcher *fetcher, Matrix matrix, int side, int corner, int k, int end_k) {
    FOR_FETCHES(f, i, side) {
        const int row = k + i / ACROSS(matrix, side);
        const int quad = i % ACROSS(matrix, side) + (uint)(matrix.depth_is_rows ? corner : k) / 4;
        const uint start = matrix.depth_is_rows ? start_of_row(matrix, row) : fetcher->starts[f];
        const bool present = matrix.depth_is_rows ? row < end_k && 4 * quad < matrix.columns : 4 * quad < end_k;
        fetcher->quads[f] = 0;
        if (present) fetcher->quads[f] = ((__global const real4 *)matrix.values)[start + quad];
    }
}

INLINE void put(__local real4 *stage, const Fetcher *fetcher, Matrix matrix, int side) {
    FOR_FETCHES(f, i, side) {
        const int row = i / ACROSS(matrix, side), quad = i % ACROSS(matrix, side), step = 4 * STAGE_STRIDE(side);
        const real4 fetched = fetcher->quads[f];
        if (matrix.depth_is_rows) {
            stage[row * STAGE_STRIDE(side) + quad] = fetched;
        } else {
            __local real *to = (__local real *)stage + 4 * quad * step + row;
            to[0] = fetched.x, to[step] = fetched.y, to[2 * step] = fetched.z, to[3 * step] = fetched.w;
        }
    }
}

// An item's operands for one k.
typedef struct {
    real4 left[QUADS_M], right[QUADS_N];
} Operands;

INLINE Operands operands_at(__local const real4 *stage, int step) {
    const int2 first = first_quads();
    Operands operands;
    FOR_QUADS(i, QUADS_M) operands.left[i] = stage[step * STAGE_STRIDE(TILE_M) + first.y + i * PATCH_M];
    FOR_QUADS(j, QUADS_N) operands.right[j] = stage[B_AT + step * STAGE_STRIDE(TILE_N) + first.x + j * PATCH_N];
    return operands;
}

// Adds the products of the operands, while the next ones are on their way from `stage`.
INLINE void add_step(real4 *sums, Operands *operands, __local const real4 *stage, int next_step) {
    const Operands next = operands_at(stage, next_step);
    FOR_QUADS(i, QUADS_M) FOR_QUADS(e, 4) FOR_QUADS(j, QUADS_N) {
        const int n = 4 * (j * QUADS_M + i) + e;
        sums[n] = mad(((Lanes){operands->left[i]}).lane[e], operands->right[j], sums[n]);
    }
    *operands = next;
}

INLINE void product(Results results, Matrix a, Matrix b, Tile tile, bool with_column_sums) {
    const bool has_work = tile.m + 4 * first_quads().y < extent_of(a) && tile.n + 4 * first_quads().x < extent_of(b);
    real4 *sums = results->sums, column = 0;
    FOR_QUADS(i, QUADS_N * 4 * QUADS_M) sums[i] = 0;
    Fetcher next_a, next_b;
    find_rows(&next_a, a, TILE_M, tile.m), find_rows(&next_b, b, TILE_N, tile.n);
#define FETCH(k) fetch(&next_a, a, TILE_M, tile.m, k, tile.end_k), fetch(&next_b, b, TILE_N, tile.n, k, tile.end_k)
#define PUT(stage)                                                                  \
    put(stage, &next_a, a, TILE_M), put(stage + B_AT, &next_b, b, TILE_N);          \
    if (with_column_sums) FOR_FETCHES(f, i, TILE_N) column += next_b.quads[f];      \
    local_barrier()
    FETCH(tile.first_k);
    local_barrier();
    PUT(results->memory);
    Operands operands = operands_at(results->memory, 0);

    // A stage's last step comes after the barrier, so that there is work while the next stage's first is loaded.
    for (int k = tile.first_k, turn = 0; k < tile.end_k; k += TILE_K) {
        FETCH(k + TILE_K);
        if (has_work) STEP_LOOP for (int step = 0; step < TILE_K - 1; step++)
            add_step(sums, &operands, results->memory + turn, step + 1);
        turn = STAGE_VECTORS - turn;
        PUT(results->memory + turn);
        if (has_work) add_step(sums, &operands, results->memory + turn, 0);
    }
#undef FETCH
#undef PUT

    local_barrier();
    if (with_column_sums) results->memory[ITEM] = column;
    local_barrier();
}
