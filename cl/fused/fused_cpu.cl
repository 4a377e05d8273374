// The training kernel for CPUs, with the network's shape compiled in.
//
// A group is one item, and so one thread. It takes tiles of ROW_VECTORS vectors of rows from input to
// gradient without leaving the cache. A tile holds each neuron's values side by side, so vectors run
// along the rows and a layer of any width wastes no lanes. Deltas replace the outputs they belong to.
//
// Defines: INPUTS, PACKED_SIZE, DROPOUT, FIRST_TARGET, Y_COLUMNS; LAST_LAYER, LAYERS(X) and HIDDEN_LAYERS_DOWNWARD(X),
// which list the Layers; SCRATCH_VECTORS for each group, with the places TARGETS_AT, TURNED_AT and NARROW_AT in it; and
// what vector_products.cl needs.

#include "nn/pass.cl"
#include "common/group.cl"
#include "nn/dropout.cl"
#define ROW_SPACE __global
#define TARGET_SPACE __global
#include "nn/row_ops.cl"
#include "fused/vector_products.cl"

// `weights` and the places in scratch are counted in vectors. `spare` holds the sums if the derivative needs
// them, or a softmax's incoming derivatives. `narrow` is the place of the last `narrow_outputs` outputs'
// gradient, if there are too few of those to be worth a panel.
typedef struct {
    int inputs, outputs, weights, from, to, spare, narrow, narrow_outputs, kind, first_unit;
    real4 parameters;
    bool is_last, learns;
} Layer;

#define ROW(place, width, r) ((Row){tile + (place) + (r), width, ROW_VECTORS})

INLINE void forward(const Layer layer, bool activated, Dropout dropout, const vuint *keys, __global const vreal *weights,
                    __global vreal *tile) {
    __global vreal *sums = tile + (activated && needs_sum(layer.kind) ? layer.spare : layer.to);
    forward_product(sums, tile + layer.from, weights + layer.weights, layer.inputs, layer.outputs);
    if (!activated) return;
    if (layer.kind == SOFTMAX) {
        for (int r = 0; r < ROW_VECTORS; r++) softmax(ROW(layer.to, layer.outputs, r));
    } else if (DROPOUT && !layer.is_last) {
        KEEP_LOOP for (int j = 0, i = 0; j < layer.outputs; j++, i += ROW_VECTORS) FOR_ROW_VECTORS(r)
            tile[layer.to + i + r] = masked(dropout, activate(layer.kind, sums[i + r], layer.parameters),
                                            mask_of_lanes(dropout, keys[r], layer.first_unit + j));
    } else {
        _Pragma("unroll 2")
        for (int i = 0; i < layer.outputs * ROW_VECTORS; i++)
            tile[layer.to + i] = activate(layer.kind, sums[i], layer.parameters);
    }
}

// Turns the outputs of `layer` into its deltas, given those of the layer `above`.
INLINE void backward(const Layer layer, const Layer above, Dropout dropout, __global const vreal *weights,
                     __global vreal *tile) {
    const bool whole_row = layer.kind == SOFTMAX;
    backward_product(tile + (whole_row ? layer.spare : layer.to), tile + above.to, weights + above.weights,
                     above.inputs, above.outputs, layer.kind, layer.parameters, dropout,
                     tile + (needs_sum(layer.kind) ? layer.spare : layer.to));
    if (whole_row)
        for (int r = 0; r < ROW_VECTORS; r++)
            softmax_pull_back(ROW(layer.to, layer.outputs, r), ROW(layer.spare, layer.outputs, r),
                              ROW(layer.to, layer.outputs, r));
}

INLINE void add_gradient(const Layer layer, __global vreal *gradient, __global vreal *tile) {
    if (!layer.learns) return;
    const int wide = layer.outputs - layer.narrow_outputs;
    panel_gradient(gradient + layer.weights, tile + layer.from, tile + layer.to, tile + TURNED_AT, layer.inputs, wide);
    narrow_gradient(tile + layer.narrow, tile + layer.from, tile + layer.to + wide * ROW_VECTORS, layer.inputs,
                    layer.narrow_outputs);
}

INLINE void collect_narrow(const Layer layer, __global vreal *gradient, __global const vreal *tile) {
    __global real *panel = (__global real *)(gradient + layer.weights + layer.outputs / VECTOR * (layer.inputs + 1));
    for (int k = 0; k <= layer.inputs; k++)
        for (int j = 0; j < layer.narrow_outputs; j++)
            panel[k * VECTOR + j] = sum_of_lanes(tile[layer.narrow + k * layer.narrow_outputs + j]);
}

// A fold of a cross-validation is often a run of rows with weight 0, whose tiles can be skipped.
INLINE bool is_absent(Span span, int start) {
    KEEP_LOOP for (int i = 0; i < TILE_ROWS; i++)
        if (weight_at(span, start + i) > 0) return false;
    return true;
}

#define ENGINE_ARGUMENTS(alone) PASS_ARGUMENTS(real, vreal, alone), DROPOUT_ARGUMENTS, __global vreal *alone scratch
#define RUN_PASS(group) run_pass(group, PASS_NAMES, drops, dropouts, scratch)

INLINE void run_pass(const int group, ENGINE_ARGUMENTS()) {
    const Span span = BEGIN_PASS_AS(group == 0);
    __global vreal *tile = scratch + SLOT_OF(group) * SCRATCH_VECTORS;
    __global vreal *gradient = (__global vreal *)gradients + SLOT_OF(group) * (PACKED_SIZE / VECTOR);
    weights += MEMBER * (PACKED_SIZE / VECTOR);
    const Layer last = LAST_LAYER;
    const int y_width = FIRST_TARGET + Y_COLUMNS;
    const Dropout dropout = DROPOUT_NOW();

    if (mode == GRADIENT) {
        for (int i = 0; i < PACKED_SIZE / VECTOR; i++) gradient[i] = 0;
        for (int i = NARROW_AT; i < SCRATCH_VECTORS; i++) tile[i] = 0;
    }
    vreal loss = 0;
    const long tiles = CEIL_DIV(span.count, TILE_ROWS);
    const int stop = tiles * (group + 1) / get_num_groups(0) * TILE_ROWS;
    for (int start = tiles * group / get_num_groups(0) * TILE_ROWS; start < stop; start += TILE_ROWS) {
        if (span.weighted && is_absent(span, start)) continue;
        size_t rows[TILE_ROWS];
        for (int i = 0; i < TILE_ROWS; i++) rows[i] = row_at(span, start + i);
        gather_rows(tile, x, rows, INPUTS);
        // The starts of the next tile's rows arrive while this one is worked on.
        for (int i = 0; i < TILE_ROWS; i++) {
            const size_t next = row_at(span, start + TILE_ROWS + i);
            fetch_early(x + next * INPUTS, min(INPUTS, 64));
            if (span.shuffled) fetch_early(y + next * y_width, 1);
        }
        if (DROPOUT || mode != OUTPUTS) gather_rows(tile + TARGETS_AT, y, rows, y_width);
        vuint keys[ROW_VECTORS];
        if (DROPOUT)
            FOR_ROW_VECTORS(r) keys[r] = hashed_lanes(dropout.key, JOIN(convert_uint, VECTOR)(tile[TARGETS_AT + r]));

#define FORWARD(layer) forward(layer, !layer.is_last || mode == OUTPUTS, dropout, keys, weights, tile);
        LAYERS(FORWARD)

        if (mode == OUTPUTS) {
            for (int i = 0; i < min(TILE_ROWS, span.count - start); i++)
                for (int j = 0; j < last.outputs; j++)
                    y[rows[i] * y_width + j] = ((__global real *)(tile + last.to))[j * TILE_ROWS + i];
            continue;
        }

        vreal tile_loss = 0;
        KEEP_LOOP for (int r = 0; r < ROW_VECTORS; r++) {
            Lanes row_weight = {.vector = 1};
            if (span.weighted || start + TILE_ROWS > span.count)
                for (int i = 0; i < VECTOR; i++) row_weight.lane[i] = weight_at(span, start + r * VECTOR + i);
            tile_loss += row_loss(last.kind, last.parameters, ROW(last.to, last.outputs, r),
                                  tile + TARGETS_AT + FIRST_TARGET * ROW_VECTORS + r, row_weight.vector);
        }
        loss += tile_loss;

        if (mode == GRADIENT) {
            add_gradient(last, gradient, tile);
#define BACKWARD(layer, above) backward(layer, above, dropout, weights, tile); add_gradient(layer, gradient, tile);
            HIDDEN_LAYERS_DOWNWARD(BACKWARD)
        }
    }
    losses[SLOT_OF(group)] = sum_of_lanes(loss);
    if (mode == GRADIENT) {
#define COLLECT(layer) collect_narrow(layer, gradient, tile);
        LAYERS(COLLECT)
    }
}

#ifndef PERSISTENT
GROUP_KERNEL fused_cpu(ENGINE_ARGUMENTS(restrict)) { RUN_PASS(get_group_id(0)); }
#endif
