// What the products of the layer-by-layer engine share: their operands, and a walk over a tile's results.

#include "layered/scratch.cl"
#include "gemm/product.cl"

// The span's rows of a layer, or of x.
INLINE Matrix rows_at(int place, int width, bool depth_is_rows, Scratch scratch, __global const stored *x, Span span) {
    const int rows = max(span.count, 1), first = span.count > 0 ? span.first : 0;
    if (place != INPUT_PLACE) return (Matrix){PLACE(place), rows, width, depth_is_rows};
    if (!span.shuffled) return (Matrix){x + (size_t)first * width, rows, width, depth_is_rows};
    return (Matrix){x, rows, width, depth_is_rows, true, span.order + first};
}

// On a GPU an item keeps to one vector of columns, and takes rows in batches whose loads are in flight together.
#if GROUP_SIZE == 1
#define ROWS_APART 1
#define BATCH_OF(most) 1
#define FOR_RESULTS(first, v, rows, vectors, batch) \
    for (int first = 0; first < (rows); first++) for (int v = 0; v < (vectors); v++)
#else
#define ROWS_APART (GROUP_SIZE / TILE_VECTORS)
#define BATCH_OF(most) (TILE_M / ROWS_APART < (most) ? TILE_M / ROWS_APART : (most))
#define FOR_RESULTS(first, v, rows, vectors, batch)                          \
    KEEP_LOOP for (int v = ITEM % TILE_VECTORS, first = ITEM / TILE_VECTORS; \
                   v < (vectors) && first < (rows); first += (batch) * ROWS_APART)
#endif
#define FOR_BATCH(i, m, first, batch) UNROLL for (int i = 0, m = (first); i < (batch); i++, m += ROWS_APART)
