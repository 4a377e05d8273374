// How the products on tensor cores fetch their operands. Asynchronous copies keep STAGES stages of TILE_K of the
// depth in local memory, each operand as it lies in its matrix, in chunks of 16 bytes.
//
// Defines: STAGES. A vreal is a quad.

#include "common/tensor.cl"

#define RESULT_STRIDE (TILE_VECTORS + 2)
#define CHUNK (HALF ? 8 : DOUBLE ? 2 : 4)
#define STEP (2 * CHUNK)
#define FOR_BLOCKS(i, count) UNROLL for (int i = 0; i < (count); i++)

// A stage of an operand is lines of this many chunks.
#define ACROSS(depth_is_rows, side) (((depth_is_rows) ? (side) : TILE_K) / CHUNK)
#define STAGE_CHUNKS(side) ((side) * TILE_K / CHUNK)
#define B_AT STAGE_CHUNKS(TILE_M)
#define BOTH_CHUNKS (B_AT + STAGE_CHUNKS(TILE_N))
#define TILE_SCRATCH_VECTORS LARGER(RESULT_VECTORS, STAGES * BOTH_CHUNKS / (1 + DOUBLE))

#define COPIES_EACH(side) ((side) * TILE_K / CHUNK / GROUP_SIZE)
#define MOST_COPIES COPIES_EACH(LARGER(TILE_M, TILE_N))

#define LINES_APART(matrix, side) (GROUP_SIZE / ACROSS(matrix.depth_is_rows, side))
#define FOR_COPIES(i, side) FOR_UP_TO(i, COPIES_EACH(side), MOST_COPIES)

// Chunks are shuffled within a line, so that the lines that a warp reads at once lie in different banks.
INLINE uint place_of_chunk(Matrix matrix, int side, uint line, uint chunk) {
    const uint across = ACROSS(matrix.depth_is_rows, side);
    if (DOUBLE) return line * across + (chunk ^ (matrix.depth_is_rows ? line & 6 : (line & 2) * 2));
    const uint shuffle = matrix.depth_is_rows && !HALF ? line % 4 * 2 : across >= 8 ? line % 8 : line / 2 % 4;
    // wgmma wants lines of eight chunks, so longer ones are cut into panels.
    if (SCHEDULE == WARPGROUP_SCHEDULE) return (chunk / 8 * TILE_K + line) * 8 + (chunk % 8 ^ shuffle);
    return line * across + (chunk ^ shuffle);
}

// An item copies the same chunk of every few lines. Offsets count chunks, which keeps them to one register.
typedef struct {
    int line, column, place;
    uint offsets[MOST_COPIES];
} Copier;

INLINE Copier copier_for(Matrix matrix, int side, int corner) {
    const uint across = ACROSS(matrix.depth_is_rows, side), line = ITEM / across, chunk = ITEM % across;
    Copier copier = {line, chunk * CHUNK, place_of_chunk(matrix, side, line, chunk)};
    if (matrix.depth_is_rows) copier.column += corner;
    else copier.line += corner;
    // Gathered rows are looked up once, unless they run along k.
    FOR_COPIES(i, side)
        copier.offsets[i] =
            place_of_row(matrix, copier.line + i * LINES_APART(matrix, side)) * (uint)(matrix.columns / CHUNK);
    return copier;
}

INLINE void start_stage(__local uint4 *stage, const Copier *copier, Matrix matrix, bool right, int k, int end_k) {
    const int side = right ? TILE_N : TILE_M, apart = LINES_APART(matrix, side);
    const int line = copier->line + (matrix.depth_is_rows ? k : 0),
              column = copier->column + (matrix.depth_is_rows ? 0 : k);
    const int lines_left = column >= (matrix.depth_is_rows ? matrix.columns : end_k) ? 0
                         : (matrix.depth_is_rows ? end_k : matrix.rows) - line;
    const uint row_chunks = matrix.columns / CHUNK;
    __global const uint4 *first = (__global const uint4 *)(matrix.values + column);
    uint offsets[MOST_COPIES];
    if (!right && !matrix.depth_is_rows) {
        FOR_COPIES(i, side) offsets[i] = copier->offsets[i];
    } else if (matrix.gathered) {
        FOR_COPIES(i, side) offsets[i] = place_of_row(matrix, line + i * apart) * row_chunks;
    } else {
        FOR_COPIES(i, side) offsets[i] = (line + i * apart) * row_chunks;
    }
    FOR_COPIES(i, side) {
        // Only with doubles can an item's lines be shuffled differently.
        const uint further = place_of_chunk(matrix, side, i * apart, 0);
        __local uint4 *to = DOUBLE ? stage + (copier->place ^ further) : stage + copier->place + further;
        start_copy(to, first + offsets[i], i * apart < lines_left);
    }
}

// For use in `product`, whose names it takes.
#define START_STAGE(place, k)                                                                \
    start_stage(stages + (place) * BOTH_CHUNKS, &copier_a, a, false, k, tile.end_k);         \
    start_stage(stages + (place) * BOTH_CHUNKS + B_AT, &copier_b, b, true, k, tile.end_k);   \
    end_batch_of_copies()
