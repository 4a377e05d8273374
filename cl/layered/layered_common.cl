// What the kernels of the layer-by-layer engine share: their arguments, and a walk over a tile's results.

#include "nn/pass.cl"
#include "gemm/product.cl"
#include "common/half_scale.cl"

// A place in scratch counts columns of `capacity` rows. `matrices` are the weights as the products read them.
#define LAYERED_ARGUMENTS                                                                                 \
    PASS_ARGUMENTS(stored, real, restrict), const int packed_size, const int capacity,                    \
    const int scratch_columns,                                                                            \
    __global stored *all_scratch, __global const stored *matrices, __global uint *largest_delta

typedef struct {
    __global stored *values;
    size_t capacity;
} Scratch;

#define BEGIN_LAYERED()                                                                    \
    const Span span = BEGIN_PASS();                                                        \
    const Scratch scratch = {all_scratch + MEMBER * capacity * scratch_columns, capacity}; \
    weights += MEMBER * packed_size;                                                       \
    matrices += MEMBER * packed_size;                                                      \
    largest_delta += MEMBER

#define PLACE(place) (scratch.values + (place) * scratch.capacity)
#define INPUT_PLACE (-1)

#if HALF
#define DELTA_SCALE scale_for(as_float(*largest_delta))
#else
#define DELTA_SCALE R(1.0)
#endif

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
