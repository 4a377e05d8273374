// The steps of the first phase of minibatch_gpu.cl, which includes this file, between its products.
//
// A layer's outputs and deltas go to scratch, for the second phase, and to one of two `near` buffers, for the next
// layer. Until it is needed, a hidden layer's place for deltas holds its derivatives if they need the sums.

// On tensor cores, two neighbouring rows must lie in different banks.
#define NEAR_STRIDE (NEAR + 4 * TENSOR)

typedef struct {
    int rows[ROWS];
    uint keys[ROWS];
    real weights[ROWS];
    vreal targets[ROWS * TARGET_QUADS], near[2][ROWS * NEAR_STRIDE];
} Tile;

// What a group works with. The sums of slices of a product meet in `partial`.
typedef struct {
    __global const matrix_real *matrices;
    __global const vreal *weights;
    __global vreal *scratch;
    int capacity, first_row;
    bool drops;
    Dropout dropout;
    __local Tile *tile;
    __local vreal *partial;
} Work;

#define PLACE(place) (work.scratch + (place) * (size_t)work.capacity)
#define TILE_AT(place, quads) (PLACE(place) + work.first_row * (size_t)(quads))

INLINE int bits_for(int count) { return 32 - clz(count - 1); }

INLINE vreal quad_at(__global const real *row, int width, int quad) {
    Lanes values;
    UNROLL for (int i = 0; i < 4; i++) values.lane[i] = 4 * quad + i < width ? row[4 * quad + i] : 0;
    return values.vector;
}

INLINE void load_tile(Work work, Network net, Span span, Layer input, int outputs, __global const real *x,
                      __global const real *y) {
    __local Tile *tile = work.tile;
    // The last items take these, because the first have the inputs to wait for.
    for (int i = GROUP_SIZE - 1 - ITEM; i < ROWS * TARGET_QUADS; i += GROUP_SIZE) {
        __global const real *y_row = y + row_at(span, work.first_row + i / TARGET_QUADS) * net.y_width;
        tile->targets[i] = quad_at(y_row + net.first_target, outputs, i % TARGET_QUADS);
    }
    if (ITEM >= GROUP_SIZE - ROWS) {
        const int r = GROUP_SIZE - 1 - ITEM, row = tile->rows[r] = row_at(span, work.first_row + r);
        tile->weights[r] = weight_at(span, work.first_row + r);
        if (work.drops) tile->keys[r] = row_key(work.dropout, y[(size_t)row * net.y_width]);
    }
    // An item keeps to one row, and its loads are in flight together.
    const int r = ITEM / (GROUP_SIZE / ROWS), quads = HAS_ENCODER ? 0 : input.quads;
    __global const real *row = x + row_at(span, work.first_row + r) * net.x_width;
    KEEP_LOOP for (int first = ITEM % (GROUP_SIZE / ROWS); first < quads; first += 4 * (GROUP_SIZE / ROWS)) {
#define FOR_QUADS(i, quad) UNROLL for (int i = 0, quad = first; i < 4; i++, quad += GROUP_SIZE / ROWS)
        vreal values[4];
        FOR_QUADS(i, quad) values[i] = quad_at(row, net.x_width, quad);
        FOR_QUADS(i, quad) if (quad < quads) {
            TILE_AT(input.to, quads)[r * quads + quad] = values[i];
            if (quads <= NEAR) tile->near[0][r * NEAR_STRIDE + quad] = values[i];
        }
#undef FOR_QUADS
    }
    global_barrier();
}

// Rows that are too long for `near` pass through it, `count` quads at a time.
INLINE void bring_near(__local vreal *near, __global const vreal *far, int width, int count) {
    local_barrier();
    for (int i = ITEM; i < ROWS * NEAR; i += GROUP_SIZE)
        if (i % NEAR < count) near[i / NEAR * NEAR_STRIDE + i % NEAR] = far[i / NEAR * width + i % NEAR];
    local_barrier();
}

// An item finishes one quad of RESULTS rows, which are `apart`. On tensor cores they all lie within the tile.
typedef struct {
    int quad, row, apart;
} Results;

#define RESULTS (TENSOR ? WARP_ROWS / 8 : CEIL_DIV(ROWS, 8))
#define FOR_RESULTS(i, r) UNROLL for (int i = 0, r = at.row; i < RESULTS; i++, r += at.apart) if (TENSOR || r < ROWS)

INLINE vreal bias_of(Work work, Layer layer, Layer below, int quad) {
    return work.weights[layer.weights + 4 * below.quads * layer.quads + min(quad, layer.quads - 1)];
}

// Takes a layer's sums in `values`.
INLINE void finish_forward(Work work, Layer layer, real4 p, bool is_last, int side, Results at, vreal *values) {
    if (!is_last) {
        vreal masks[RESULTS], derivatives[RESULTS];
        UNROLL for (int i = 0; i < RESULTS; i++) masks[i] = 1;
        if (work.drops)
            FOR_RESULTS(i, r) masks[i] = mask_of(work.dropout, work.tile->keys[r], layer.first_unit + 4 * at.quad);
        if (needs_sum(layer.kind)) {
            UNROLL for (int i = 0; i < RESULTS; i++) derivatives[i] = masks[i];
            derive_from_sums(layer.kind, p, values, derivatives, RESULTS);
            FOR_RESULTS(i, r) TILE_AT(layer.deltas, layer.quads)[r * layer.quads + at.quad] = derivatives[i];
        }
        activate_batch(layer.kind, p, values, RESULTS);
        if (work.drops) FOR_RESULTS(i, r) values[i] = masked(work.dropout, values[i], masks[i]);
        FOR_RESULTS(i, r) TILE_AT(layer.to, layer.quads)[r * layer.quads + at.quad] = values[i];
    }
    if (layer.quads <= NEAR) FOR_RESULTS(i, r) work.tile->near[!side][r * NEAR_STRIDE + at.quad] = values[i];
}

// Loads what `finish_backward` needs, which can be done before the product. The inputs have no derivatives.
INLINE void load_kept(Work work, Layer below, bool is_input, Results at, vreal *kept) {
    __global const vreal *far = TILE_AT(needs_sum(below.kind) ? below.deltas : below.to, below.quads);
    UNROLL for (int i = 0; i < RESULTS; i++) kept[i] = 1;
    if (!is_input && at.quad < below.quads) FOR_RESULTS(i, r) kept[i] = far[r * below.quads + at.quad];
}

INLINE void finish_backward(Work work, Layer below, real4 p, bool is_input, int side, Results at, vreal *kept,
                            const vreal *sums) {
    if (!is_input) derive_from_outputs(below.kind, p, work.drops, work.dropout, kept, RESULTS);
    FOR_RESULTS(i, r) {
        const vreal delta = TILE_AT(below.deltas, below.quads)[r * below.quads + at.quad] = sums[i] * kept[i];
        if (below.quads <= NEAR) work.tile->near[!side][r * NEAR_STRIDE + at.quad] = delta;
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
