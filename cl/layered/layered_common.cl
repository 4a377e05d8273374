// What the products of the layer-by-layer engine share: their operands.

#include "layered/scratch.cl"
#include "gemm/product.cl"

// The span's rows of a layer, or of x.
INLINE Matrix rows_at(int place, int width, bool depth_is_rows, Scratch scratch, __global const stored *x, Span span) {
    const int rows = max(span.count, 1), first = span.count > 0 ? span.first : 0;
    if (place != INPUT_PLACE) return (Matrix){PLACE(place), rows, width, depth_is_rows};
    if (!span.shuffled) return (Matrix){x + (size_t)first * width, rows, width, depth_is_rows};
    return (Matrix){x, rows, width, depth_is_rows, true, span.order + first};
}
