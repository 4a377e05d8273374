// The product on one CPU thread. For TILE_K of the depth at a time, both operands are copied into the
// order in which they are read: a as [m][k], and b as strips of [k][STRIP] vectors. A block of BLOCK_ROWS
// rows by one strip is then summed in registers.
//
// Defines: STRIP. TILE_M is a multiple of BLOCK_ROWS and of VECTOR, and TILE_N of a strip.

#include "common/transpose.cl"

#define BLOCK_ROWS 6
#define TILE_SPACE
#define RESULT_STRIDE (TILE_VECTORS + 1)
#define A_STRIDE (TILE_K / VECTOR + 1)
#define B_AT (RESULT_VECTORS + TILE_M * A_STRIDE)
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
            __global const vreal *row = (__global const vreal *)(row_of(matrix, first_line + line) + first);
            for (uint v = 0; v < vectors; v++) PACKED(line, v) = row[v];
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

// The rows that the next round of copying will read. They are asked for a few at a time, between blocks.
typedef struct {
    __global const stored *starts[2 * LARGER(TILE_K, LARGER(TILE_M, TILE_N))];
    int count, from_a, width_a, width_b;
} Coming;

// Returns the rows' width.
INLINE int expect(Coming *coming, Matrix matrix, int corner, int extent, int k, int depth) {
    const int first = matrix.depth_is_rows ? k : corner, column = matrix.depth_is_rows ? corner : k;
    for (int i = depth <= 0 ? 0 : matrix.depth_is_rows ? depth : extent; i > 0; i--)
        coming->starts[coming->count++] = row_of(matrix, first + i - 1) + column;
    return matrix.depth_is_rows ? extent : depth;
}

INLINE void add_strip(vreal *results, const real *a, const vreal *b, int rows, int depth, int vectors, bool first,
                      Coming *coming) {
    for (int m = 0; m < rows; m += BLOCK_ROWS) {
        for (int i = 0; i < STRIP * STRIP / 4 && coming->count > 0; i++) {
            const int row = --coming->count;
            fetch_early(coming->starts[row], row < coming->from_a ? coming->width_a : coming->width_b);
        }
        vreal sums[BLOCK_ROWS][STRIP];
        UNROLL for (int i = 0; i < BLOCK_ROWS; i++) FOR_UP_TO(v, vectors, STRIP) sums[i][v] = 0;
        _Pragma("unroll 2")
        for (long k = 0; k < depth; k++) {
            UNROLL for (int i = 0; i < BLOCK_ROWS; i++) {
                const real value = (a + m * A_STRIDE * VECTOR)[i * A_STRIDE * VECTOR + k];
                FOR_UP_TO(v, vectors, STRIP) sums[i][v] += value * b[k * STRIP + v];
            }
        }
        UNROLL for (int i = 0; i < BLOCK_ROWS; i++) FOR_UP_TO(v, vectors, STRIP)
            RESULT(results, m + i, v) = first ? sums[i][v] : RESULT(results, m + i, v) + sums[i][v];
    }
}

INLINE void product(vreal *scratch, Matrix a, Matrix b, Tile tile, bool with_column_sums) {
    const int rows = min(TILE_M, extent_of(a) - tile.m), columns = min(TILE_N, extent_of(b) - tile.n);
    const int vectors = CEIL_DIV(columns, VECTOR);
    vreal *packed_a = scratch + RESULT_VECTORS, *packed_b = scratch + B_AT;
    for (int v = 0; v < vectors; v++) RESULT(scratch, TILE_M, v) = 0;
    int k = tile.first_k;
    do {
        const int depth = min(TILE_K, tile.end_k - k);
        pack(packed_a, false, a, a.depth_is_rows, tile.m, rows, k, depth);
        pack(packed_b, true, b, !b.depth_is_rows, k, depth, tile.n, columns);
        const int next_depth = min(TILE_K, tile.end_k - k - TILE_K);
        Coming coming;
        coming.count = 0;
        coming.width_a = expect(&coming, a, tile.m, rows, k + TILE_K, next_depth);
        coming.from_a = coming.count;
        coming.width_b = expect(&coming, b, tile.n, columns, k + TILE_K, next_depth);
        for (int v = 0; v < vectors; v += STRIP) {
            const vreal *strip = packed_b + v * STRIP_LINES;
#define ADD_STRIP(count) \
    add_strip(scratch + v, (const real *)packed_a, strip, rows, depth, count, k == tile.first_k, &coming)
            if (STRIP > 2 && vectors - v > 2) ADD_STRIP(STRIP);
            else if (vectors - v > 1) ADD_STRIP(2);
            else ADD_STRIP(1);
#undef ADD_STRIP
            if (!with_column_sums) continue;
            vreal sums[STRIP] = {0};
            for (int i = 0; i < depth; i++) UNROLL for (int j = 0; j < STRIP; j++) sums[j] += strip[i * STRIP + j];
            UNROLL for (int j = 0; j < STRIP; j++) RESULT(scratch, TILE_M, v + j) += sums[j];
        }
        k += TILE_K;
    } while (k < tile.end_k);
}
