// The product on one CPU thread. For TILE_K of the depth at a time, b is copied into strips of [k][STRIP] vectors,
// which stay in the second-level cache. a is copied a slab of rows at a time, as [m][k]. Each BLOCK_ROWS of those
// stay in the first-level cache while all the strips pass, and a block by a strip is summed in registers.
//
// Defines: STRIP. TILE_M is a multiple of BLOCK_ROWS and of VECTOR, and TILE_N of a strip.

#include "common/transpose.cl"

#define BLOCK_ROWS 6
// Read across, a slab must be whole vectors and whole lines of the cache.
#define TURNED_SLAB_ROWS 48
#define RESULT_STRIDE (TILE_VECTORS + 1)
#define A_STRIDE (TILE_K / VECTOR + 1)
#define B_AT (RESULT_VECTORS + TURNED_SLAB_ROWS * A_STRIDE)
// A spare line keeps the strips, like the rows of a, from falling on the same sets of the cache.
#define STRIP_LINES (TILE_K + 1)
#define TILE_SCRATCH_VECTORS (B_AT + STRIP_LINES * TILE_VECTORS)

#define PACKED(line, v) \
    packed[is_b ? (v) / STRIP * (STRIP_LINES * STRIP) + (line) * STRIP + (v) % STRIP : (line) * A_STRIDE + (v)]

// Copies `lines` lines of `width` values. They are the matrix's rows or, if `turned`, its columns.
INLINE void pack(vreal *packed, bool is_b, Matrix matrix, bool turned,
                 int first_line, int lines, int first, int width) {
    const uint vectors = CEIL_DIV(width, VECTOR);
    if (!turned) {
        for (int line = 0; line < lines; line++) {
            // A host's own array may not be aligned to a vector.
            __global const real *row = row_of(matrix, first_line + line) + first;
            for (uint v = 0; v < vectors; v++) PACKED(line, v) = JOIN(vload, VECTOR)(v, row);
        }
        return;
    }
    for (uint v = 0; v < vectors; v++) {
        __global const stored *rows[VECTOR];
        UNROLL for (int i = 0; i < VECTOR; i++) rows[i] = row_of(matrix, first + v * VECTOR + i) + first_line;
        for (int line = 0; line < lines; line += VECTOR) {
            vreal square[VECTOR];
            UNROLL for (int i = 0; i < VECTOR; i++) square[i] = load_stored(rows[i] + line);
            transpose(square);
            UNROLL for (int i = 0; i < VECTOR; i++) PACKED(line + i, v) = square[i];
        }
    }
}

// The part of a matrix that the next copy will read. Its rows are asked for a few at a time, between sums.
typedef struct {
    int row, end_row, column, width, rows_at_a_time;
} Coming;

INLINE Coming expect(Matrix matrix, int corner, int extent, int k, int depth, int turns) {
    const int rows = min(extent, depth) <= 0 ? 0 : matrix.depth_is_rows ? depth : extent;
    return matrix.depth_is_rows ? (Coming){k, k + rows, corner, extent, CEIL_DIV(rows, turns)}
                                : (Coming){corner, corner + rows, k, depth, CEIL_DIV(rows, turns)};
}

INLINE void fetch_some(Coming *coming, Matrix matrix) {
    const int end = min(coming->row + coming->rows_at_a_time, coming->end_row);
    for (; coming->row < end; coming->row++) fetch_early(row_of(matrix, coming->row) + coming->column, coming->width);
}

INLINE void add_block(vreal *results, const real *a, const vreal *b, int depth, int vectors, bool first) {
    vreal sums[BLOCK_ROWS][STRIP];
    UNROLL for (int i = 0; i < BLOCK_ROWS; i++) FOR_UP_TO(v, vectors, STRIP) sums[i][v] = 0;
    _Pragma("unroll 4")
    for (long k = 0; k < depth; k++) {
        UNROLL for (int i = 0; i < BLOCK_ROWS; i++) {
            const real value = a[i * A_STRIDE * VECTOR + k];
            FOR_UP_TO(v, vectors, STRIP) sums[i][v] += value * b[k * STRIP + v];
        }
    }
    UNROLL for (int i = 0; i < BLOCK_ROWS; i++) FOR_UP_TO(v, vectors, STRIP)
        RESULT_AT(results, i, v) = first ? sums[i][v] : RESULT_AT(results, i, v) + sums[i][v];
}

INLINE void add_column_sums(vreal *results, const vreal *packed_b, int depth, int vectors) {
    for (int v = 0; v < vectors; v += STRIP) {
        vreal sums[STRIP] = {0};
        for (int i = 0; i < depth; i++)
            UNROLL for (int j = 0; j < STRIP; j++) sums[j] += packed_b[v * STRIP_LINES + i * STRIP + j];
        UNROLL for (int j = 0; j < STRIP; j++) RESULT_AT(results, TILE_M, v + j) += sums[j];
    }
}

INLINE void product(vreal *scratch, Matrix a, Matrix b, Tile tile, bool with_column_sums) {
    const int rows = min(TILE_M, extent_of(a) - tile.m), columns = min(TILE_N, extent_of(b) - tile.n);
    const int vectors = CEIL_DIV(columns, VECTOR), strips = CEIL_DIV(vectors, STRIP);
    const int slab_rows = a.depth_is_rows ? TURNED_SLAB_ROWS : BLOCK_ROWS;
    vreal *packed_a = scratch + RESULT_VECTORS, *packed_b = scratch + B_AT;
    for (int v = 0; v < vectors; v++) RESULT_AT(scratch, TILE_M, v) = 0;
    int k = tile.first_k;
    do {
        const int depth = min(TILE_K, tile.end_k - k), next_depth = min(TILE_K, tile.end_k - k - TILE_K);
        pack(packed_b, true, b, !b.depth_is_rows, k, depth, tile.n, columns);
        if (with_column_sums) add_column_sums(scratch, packed_b, depth, vectors);
        Coming next_b = expect(b, tile.n, columns, k + TILE_K, next_depth, CEIL_DIV(rows, BLOCK_ROWS) * strips);
        for (int slab = 0; slab < rows; slab += slab_rows) {
            const int height = min(slab_rows, rows - slab), turns = CEIL_DIV(height, BLOCK_ROWS) * strips;
            pack(packed_a, false, a, a.depth_is_rows, tile.m + slab, height, k, depth);
            const int below = slab + slab_rows;
            Coming next_a = below < rows ? expect(a, tile.m + below, min(slab_rows, rows - below), k, depth, turns)
                                         : expect(a, tile.m, min(slab_rows, rows), k + TILE_K, next_depth, turns);
            for (int m = 0; m < height; m += BLOCK_ROWS) {
                for (int v = 0; v < vectors; v += STRIP) {
                    fetch_some(&next_a, a);
                    fetch_some(&next_b, b);
#define ADD_BLOCK(count)                                                                                          \
    add_block(&RESULT_AT(scratch, slab + m, v), (const real *)(packed_a + m * A_STRIDE), packed_b + v * STRIP_LINES, \
              depth, count, k == tile.first_k)
                    if (STRIP > 2 && vectors - v > 2) ADD_BLOCK(STRIP);
                    else if (vectors - v > 1) ADD_BLOCK(2);
                    else ADD_BLOCK(1);
#undef ADD_BLOCK
                }
            }
        }
        k += TILE_K;
    } while (k < tile.end_k);
}
