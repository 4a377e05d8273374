// One tile of a matrix product, by one work group. Four schedules stand behind the same call:
//
//     product(scratch, a, b, tile, with_column_sums)
//
// leaves the TILE_M by TILE_N sums over k of a(m, k) · b(k, n) in RESULT(scratch, m, v), where v counts vreals.
// With `with_column_sums`, row TILE_M gets the sums of b's columns. Results past a matrix's edge mean
// nothing. All items make the call, and the results are theirs to read when it returns.
//
// Defines: SCHEDULE; HALF (matrices are stored as halves); TILE_M, TILE_N, TILE_K; GROUP_SIZE; and what
// the schedule's file needs.

#include "common/group.cl"
#include "common/stored.cl"

#define CPU_SCHEDULE 1
#define GPU_SCHEDULE 2
#define TENSOR_SCHEDULE 3
#define WARPGROUP_SCHEDULE 4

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
#define RESULT(scratch, m, v) (scratch)[(m) * RESULT_STRIDE + (v)]
#define RESULT_VECTORS ((TILE_M + 1) * RESULT_STRIDE)
#define LARGER(a, b) ((a) > (b) ? (a) : (b))

#if SCHEDULE == CPU_SCHEDULE
#include "gemm/product_cpu.cl"
#elif SCHEDULE == GPU_SCHEDULE
#include "gemm/product_gpu.cl"
#else
#include "gemm/stage_copies.cl"
#if SCHEDULE == TENSOR_SCHEDULE
#include "gemm/product_tensor.cl"
#else
#include "gemm/product_warpgroup.cl"
#endif
#endif

// wgmma shuffles chunks by the bits of their addresses.
#define TILE_SCRATCH(name) \
    TILE_SPACE vreal name[TILE_SCRATCH_VECTORS] __attribute__((aligned(SCHEDULE == WARPGROUP_SCHEDULE ? 1024 : 128)))
