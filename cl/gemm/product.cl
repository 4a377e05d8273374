// One tile of a matrix product, by one work group. Five schedules stand behind the same call:
//
//     DECLARE_RESULTS(results);
//     product(results, a, b, tile, with_column_sums);
//     FOR_RESULTS(results, first, v, rows, vectors, batch) FOR_BATCH(i, m, first, batch) RESULT(results, i, m, v);
//
// All items make the call. Each then walks once over its share of the TILE_M by TILE_N sums over k of a(m, k) · b(k, n),
// where v counts vreals. It takes BATCH_OF(most) rows at a time, so that what it loads for them is in flight together.
// A batch may reach past `rows`, and results past a matrix's edge mean nothing. With `with_column_sums`, for which b's
// depth must be its rows, column_sum(results, v) has the sums of its columns.
//
// Defines: SCHEDULE; HALF (matrices are stored as halves); TILE_M, TILE_N, TILE_K; GROUP_SIZE; and what
// the schedule's file needs.

#include "common/group.cl"
#include "common/stored.cl"

#define CPU_SCHEDULE 1
#define GPU_SCHEDULE 2
#define TENSOR_SCHEDULE 3
#define WARPGROUP_SCHEDULE 4
#define DOUBLE_SCHEDULE 5

// Row-major, with `columns` a whole number of vreals and of 16 bytes. If `gathered`, row r lies at order[r];
// only the left operand may be. `depth_is_rows` says which index is k, and must be a constant.
typedef struct {
    __global const stored *values;
    int rows, columns;
    bool depth_is_rows, gathered;
    __global const int *order;
} Matrix;

// The tile's corner, and the range of k. Along columns, that must be whole vreals and 16 bytes too.
typedef struct {
    int m, n, first_k, end_k;
} Tile;

// A row past the last reads as the last.
INLINE int place_of_row(Matrix matrix, int row) {
    row = min(row, matrix.rows - 1);
    return matrix.gathered ? matrix.order[row] : row;
}

INLINE __global const stored *row_of(Matrix matrix, int row) {
    return matrix.values + (size_t)place_of_row(matrix, row) * matrix.columns;
}

INLINE int extent_of(Matrix matrix) { return matrix.depth_is_rows ? matrix.columns : matrix.rows; }

#define TILE_VECTORS (TILE_N / VECTOR)
#define FOR_BATCH(i, m, first, batch) UNROLL for (int i = 0, m = (first); i < (batch); i++, m += ROWS_APART)
#define LARGER(a, b) ((a) > (b) ? (a) : (b))

#if SCHEDULE != GPU_SCHEDULE
#include "gemm/tile_in_memory.cl"
#endif
#if SCHEDULE == CPU_SCHEDULE
#include "gemm/product_cpu.cl"
#elif SCHEDULE == GPU_SCHEDULE
#include "gemm/product_gpu.cl"
#else
#include "gemm/stage_copies.cl"
#if SCHEDULE == TENSOR_SCHEDULE
#include "gemm/product_tensor.cl"
#elif SCHEDULE == DOUBLE_SCHEDULE
#include "gemm/product_double.cl"
#else
#include "gemm/product_warpgroup.cl"
#endif
#endif
