// The results of the schedules that leave their whole tile in memory, with the column sums as one more row.
//
// Defines: RESULT_STRIDE, the vreals from row to row; and TILE_SCRATCH_VECTORS, all that a product takes.

#if SCHEDULE == CPU_SCHEDULE
#define TILE_SPACE
#else
#define TILE_SPACE __local
#endif
#define RESULT_AT(results, m, v) (results)[(m) * RESULT_STRIDE + (v)]
#define RESULT_VECTORS ((TILE_M + 1) * RESULT_STRIDE)

typedef TILE_SPACE vreal *Results;

// wgmma shuffles chunks by the bits of their addresses.
#define DECLARE_RESULTS(name) \
    TILE_SPACE vreal name[TILE_SCRATCH_VECTORS] __attribute__((aligned(SCHEDULE == WARPGROUP_SCHEDULE ? 1024 : 128)))
#define MEMORY_OF(results) (results)
#define RESULT(results, i, m, v) RESULT_AT(results, m, v)
#define column_sum(results, v) RESULT_AT(results, TILE_M, v)

#if GROUP_SIZE == 1
#define ROWS_APART 1
#define BATCH_OF(most) 1
#define FOR_RESULTS(results, first, v, rows, vectors, batch) \
    for (int first = 0; first < (rows); first++) for (int v = 0; v < (vectors); v++)
#else
#define ROWS_APART (GROUP_SIZE / TILE_VECTORS)
#define BATCH_OF(most) (TILE_M / ROWS_APART < (most) ? TILE_M / ROWS_APART : (most))
#define ITEM_VECTOR (ITEM % TILE_VECTORS)
#define ITEM_SLICE (ITEM / TILE_VECTORS)
#define FOR_RESULTS(results, first, v, rows, vectors, batch) \
    KEEP_LOOP for (int v = ITEM_VECTOR, first = ITEM_SLICE;  \
                   v < (vectors) && first < (rows); first += (batch) * ROWS_APART)
#endif
