// The first phase of minibatch_gpu.cl, which includes this file: a tile of ROWS rows goes forward and backward.
//
// A layer's outputs and deltas go to scratch, for the second phase, and to one of two `near` buffers, for the next
// layer. Until it is needed, a hidden layer's place for deltas holds its derivatives, dropout included.

typedef struct {
    int rows[ROWS];
    uint keys[ROWS];
    real weights[ROWS];
    vreal targets[ROWS * TARGET_QUADS], near[2][ROWS * NEAR];
} Tile;

INLINE vreal quad_at(__global const real *row, int width, int quad) {
    Lanes values;
    UNROLL for (int i = 0; i < 4; i++) values.lane[i] = 4 * quad + i < width ? row[4 * quad + i] : 0;
    return values.vector;
}

INLINE void load_tile(Network net, Span span, int first_row, int inputs, int outputs, bool drops, Dropout dropout,
                      long steps, __global const real *x, __global const real *y, __global vreal *far,
                      __local Tile *tile) {
    // The last items take these, because the first have the inputs to wait for.
    for (int i = GROUP_SIZE - 1 - ITEM; i < ROWS * TARGET_QUADS; i += GROUP_SIZE) {
        __global const real *y_row = y + (size_t)row_at(span, first_row + i / TARGET_QUADS) * net.y_width;
        tile->targets[i] = quad_at(y_row + net.first_target, outputs, i % TARGET_QUADS);
    }
    if (ITEM >= GROUP_SIZE - ROWS) {
        const int r = GROUP_SIZE - 1 - ITEM, row = tile->rows[r] = row_at(span, first_row + r);
        tile->weights[r] = weight_at(span, first_row + r);
        if (drops) tile->keys[r] = row_key(dropout, steps, y[(size_t)row * net.y_width]);
    }
    _Pragma("unroll 2")
    for (int i = ITEM; i < (HAS_ENCODER ? 0 : ROWS * inputs); i += GROUP_SIZE) {
        const int r = i / inputs, quad = i - r * inputs;
        const vreal value = quad_at(x + row_at(span, first_row + r) * net.x_width, net.x_width, quad);
        far[i] = value;
        if (inputs <= NEAR) tile->near[0][r * NEAR + quad] = value;
    }
    global_barrier();
}

// An item finishes at most this many of a block's results. It loads what they need before the product.
#define RESULTS CEIL_DIV(ROWS, 8)
#define FOR_RESULTS(n, r, quad)                                                                            \
    UNROLL for (int n = 0, r = ITEM >> shape.lane_bits, quad = first + (ITEM & ((1 << shape.lane_bits) - 1)); \
                n < RESULTS; n++, r += GROUP_SIZE >> shape.lane_bits)                                      \
        if (r < ROWS && quad < shape.outputs)
#define RESULT(r, quad) \
    sum_of_slices(partial + (r << shape.lane_bits) + quad - first, 1 << shape.slice_bits, PARTIAL_STRIDE(shape))
#define FOR_BLOCKS(first) KEEP_LOOP for (int first = 0; first < shape.outputs; first += 1 << shape.lane_bits)
#define TILE_AT(place, quads) (scratch + (place) * (size_t)capacity + first_row * (size_t)(quads))

INLINE void forward(Layer layer, Layer below, real4 p, bool is_last, bool drops, Dropout dropout, int side,
                    __global const matrix_real *matrices, __global const vreal *weights, __global vreal *scratch,
                    int capacity, int first_row, __local Tile *tile, __local vreal *partial) {
    const Shape shape = shape_of(layer.quads, below.quads);
    FOR_BLOCKS(first) {
        vreal bias = 0;
        FOR_RESULTS(n, r, quad) if (n == 0) bias = weights[layer.weights + 4 * below.quads * layer.quads + quad];
        multiply_rows(false, shape, first, matrices + 4 * layer.weights, TILE_AT(below.to, below.quads),
                      tile->near[side], partial);
        FOR_RESULTS(n, r, quad) {
            vreal value = RESULT(r, quad) + bias;
            if (!is_last) {
                const vreal sum = value, mask = drops ? mask_of(dropout, tile->keys[r], layer.first_unit + 4 * quad) : (vreal)1;
                value = activate(layer.kind, sum, p);
                TILE_AT(layer.deltas, layer.quads)[r * layer.quads + quad] =
                    mask * derivative_at(layer.kind, needs_sum(layer.kind) ? sum : value, p);
                TILE_AT(layer.to, layer.quads)[r * layer.quads + quad] = value *= mask;
            }
            if (layer.quads <= NEAR) tile->near[!side][r * NEAR + quad] = value;
        }
        global_barrier();
    }
}

// The inputs have no derivatives to be multiplied by.
INLINE void backward(Layer layer, Layer below, bool is_first, int side, __global const matrix_real *matrices,
                     __global vreal *scratch, int capacity, int first_row, __local Tile *tile, __local vreal *partial) {
    const Shape shape = shape_of(below.quads, layer.quads);
    __global vreal *deltas = TILE_AT(below.deltas, below.quads);
    FOR_BLOCKS(first) {
        vreal derivatives[RESULTS];
        FOR_RESULTS(n, r, quad) derivatives[n] = is_first ? (vreal)1 : deltas[r * below.quads + quad];
        multiply_rows(true, shape, first, matrices + 4 * layer.weights, TILE_AT(layer.deltas, layer.quads),
                      tile->near[side], partial);
        FOR_RESULTS(n, r, quad) {
            const vreal delta = deltas[r * below.quads + quad] = RESULT(r, quad) * derivatives[n];
            if (below.quads <= NEAR) tile->near[!side][r * NEAR + quad] = delta;
        }
        global_barrier();
    }
}

// One item turns a row of the last layer's sums into outputs in y, or into deltas.
INLINE real finish_row(int mode, Layer last, real4 p, __local vreal *sums, __local const vreal *targets, real weight,
                       __global real *outputs, __global vreal *deltas) {
    const Row row = {sums, last.quads, 1};
    const bool is_whole = LOSS_NEEDS_ROW || last.kind == SOFTMAX;
    if (last.kind == SOFTMAX) sums[last.quads - 1] = by_lane(last.neurons, last.quads - 1, sums[last.quads - 1], SOFTMAX_PADDING);
    if (mode == OUTPUTS) {
        if (last.kind == SOFTMAX) softmax(row);
        ALONG(j, row) sums[j] = activate(last.kind, sums[j], p);
        for (int j = 0; j < last.neurons && weight > 0; j++) outputs[j] = ((__local real *)sums)[j];
        return 0;
    }
    vreal loss = 0;
    KEEP_LOOP for (int j = 0; j < (is_whole ? 1 : last.quads); j++)
        loss += row_loss(last.kind, p, (Row){sums + j, is_whole ? last.quads : 1, 1}, targets + j,
                         is_whole ? (vreal)weight : by_lane(last.neurons, j, weight, 0));
    ALONG(j, row) deltas[j] = sums[j];
    return sum_of_lanes(loss);
}
