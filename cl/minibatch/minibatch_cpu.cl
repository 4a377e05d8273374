// The mini-batch kernel for CPUs, and the portable one for an embedding and dropout. It reads the network's shape at
// run time, so one build serves every table.
//
// A group is one item. It takes up to TILE_ROWS rows whose weight is not 0 through all layers, in its own stretch of
// scratch, where a layer's outputs and deltas are [row][vector]. A hidden layer's deltas replace its outputs, unless its
// derivatives need its sums. It then has a place for deltas, which holds those derivatives until it is needed.
//
// Defines: TILE_ROWS, a multiple of VECTOR; HAS_ENCODER; and what panel_product.cl and late_gradient_cpu.cl need.

#include "minibatch/minibatch_common.cl"
#define ROW_SPACE __global
#define TARGET_SPACE __global
#include "nn/row_ops.cl"
#include "minibatch/panel_product.cl"

// The first of the layers stands for the inputs. `height` is a panel's padded inputs, and `stride` a row's vectors.
// Places in the weights and in scratch are counted in vectors, and only a layer with a late gradient has `kept` ones.
// Filled by encogpy/engines/minibatch/cpu_layout.py.
typedef struct {
    int inputs, neurons, strip, strips, height, weights, biases, to, deltas, stride, kind, first_unit, learns;
    int kept_inputs, kept_deltas;
} Layer;

// Scratch starts with zeros. `accumulated` is where the weights start whose gradient no product overwrites. The
// layers below the `lowest` are frozen. For late gradients there is room for `slots` rows, and a `piece` in scratch.
typedef struct {
    int layers, x_width, y_width, first_target, packed_vectors, scratch_vectors, loss_rows, turned, accumulated, lowest;
    int slots, piece;
} Network;

#define VECTORS(layer) ((layer).strip * (layer).strips)
#define ROWS_AT(place, layer) ((Vectors){tile + (place), (layer).stride, (layer).strip})
#define PANELS(start, layer, height) ((Vectors){start, (layer).strip, (height) * (layer).strip})
#define NUMBERS(place, layer) ((Numbers){(__global const real *)(tile + (place)), (layer).stride * VECTOR, 1})
#define ZEROS ((Vectors){tile, 0, 0})

#include "minibatch/embedding_cpu.cl"
#include "minibatch/late_gradient_cpu.cl"

#define FOR_OUTPUTS(i, v) KEEP_LOOP for (int i = 0; i < count; i++) KEEP_LOOP for (int v = 0; v < VECTORS(layer); v++)
#define OUTPUT(i, v) tile[layer.to + (i) * layer.stride + (v)]

INLINE void activate_rows(Layer layer, real4 p, int count, bool drops, Dropout dropout, const uint *keys,
                          __global vreal *tile) {
#define CASE(number, name, needs_sum)                                                                              \
    if (layer.kind == number) FOR_OUTPUTS(i, v) {                                                                  \
        const vreal sum = OUTPUT(i, v), value = activation_##name(false, sum, p);                                  \
        const vreal mask = drops ? mask_of(dropout, keys[i], layer.first_unit + v * VECTOR) : (vreal)1;            \
        if (needs_sum) tile[layer.deltas + i * layer.stride + v] = mask * activation_##name(true, sum, p);         \
        OUTPUT(i, v) = drops ? masked(dropout, value, mask) : value;                                               \
    }
    ACTIVATIONS(CASE)
#undef CASE
}

// Replaces one strip of a layer's outputs with their derivatives, if those do not need the sums.
INLINE void derive_strip(Layer layer, real4 p, int strip, int count, bool drops, Dropout dropout, __global vreal *tile) {
    layer.to += strip * layer.strip, layer.strips = 1;
#define CASE(number, name, needs_sum)                                              \
    if (layer.kind == number && !needs_sum) FOR_OUTPUTS(i, v)                      \
        OUTPUT(i, v) = drops ? masked_derivative(dropout, number, OUTPUT(i, v), p) \
                             : activation_##name(true, OUTPUT(i, v), p);
    ACTIVATIONS(CASE)
#undef CASE
}

INLINE void add_bias_gradient(Layer layer, int count, __global vreal *gradient, __global const vreal *tile) {
    KEEP_LOOP for (int v = 0; v < VECTORS(layer); v++) {
        __global const vreal *deltas = tile + layer.deltas + v;
        vreal even = 0, odd = count % 2 ? deltas[(count - 1) * layer.stride] : (vreal)0;
        for (int i = 1; i < count; i += 2) even += deltas[(i - 1) * layer.stride], odd += deltas[i * layer.stride];
        gradient[layer.biases + v] += even + odd;
    }
}

// Turns the last layer's sums into outputs in y, or into deltas. For this, lanes are separate rows.
INLINE vreal finish_rows(int mode, Network net, Layer last, real4 p, const size_t *rows, const Lanes *row_weights,
                         int count, __global real *y, __global vreal *tile) {
    const Row row = {tile + net.loss_rows, last.neurons, 1};
    __global real *values = (__global real *)row.values, *targets = values + last.neurons * VECTOR;
    vreal loss = 0;
#define FOR_CELLS(i, j, count) \
    KEEP_LOOP for (int i = 0; i < (count); i++) KEEP_LOOP for (int j = 0; j < last.neurons; j++)
#define CELL(place, i, j) ((__global real *)(tile + (place) + (first + (i)) * last.stride))[j]
#define IN_Y(i, j) y[rows[first + (i)] * net.y_width + (j)]
    KEEP_LOOP for (int first = 0; first < count; first += VECTOR) {
        const int present = min(VECTOR, count - first);
        FOR_CELLS(i, j, present) values[j * VECTOR + i] = CELL(last.to, i, j);
        if (mode == OUTPUTS) {
            if (last.kind == SOFTMAX) softmax(row);
            ALONG(j, row) AT(row, j) = activate(last.kind, AT(row, j), p);
            FOR_CELLS(i, j, present) IN_Y(i, j) = values[j * VECTOR + i];
            continue;
        }
        KEEP_LOOP for (int i = 0; i < present; i++)
            KEEP_LOOP for (int j = 0; j < net.y_width - net.first_target; j++)
                targets[j * VECTOR + i] = IN_Y(i, net.first_target + j);
        const vreal weights = row_weights[first / VECTOR].vector;
        loss += row_loss(last.kind, p, row, (__global const vreal *)targets, weights);
        FOR_CELLS(i, j, present) CELL(last.deltas, i, j) = values[j * VECTOR + i];
    }
    return loss;
}

#define ENGINE_ARGUMENTS(alone)                                                                                  \
    PASS_ARGUMENTS(real, vreal, alone), DROPOUT_ARGUMENTS,                                                       \
    __global const Network *network, __global const Layer *layers, __global const real4 *parameters,             \
    __global const Encoder *encoder, __global const Column *columns, __global const real4 *bins,                    \
    __global const int *sources, __global vreal *scratch
#define RUN_PASS(group) \
    run_pass(group, PASS_NAMES, drops, dropouts, network, layers, parameters, encoder, columns, bins, sources, scratch)

INLINE void run_pass(const int group, ENGINE_ARGUMENTS()) {
    const Span span = BEGIN_PASS_AS(group == 0);
    const Network net = *network;
    const EncoderTables tables = {encoder, columns, bins, sources};
    const Dropout dropout = DROPOUT_NOW();
    const bool learns = mode == GRADIENT;
    __global vreal *tile = scratch + SLOT_OF(group) * net.scratch_vectors;
    __global vreal *gradient = (__global vreal *)gradients + SLOT_OF(group) * net.packed_vectors;
    __global vreal *packed = (__global vreal *)weights + MEMBER * net.packed_vectors;
    const Layer input = layers[0], first_layer = layers[1];
    __global vreal *gated = HAS_ENCODER ? tile + encoder->gated : 0;
#define WEIGHTS_OF(l) PANELS(HAS_ENCODER && l == 1 ? gated : packed + layers[l].weights, layers[l], layers[l].height)

    if (HAS_ENCODER && span.count) prepare_encoder(tables, first_layer, packed, tile);
    vreal loss = 0;
    bool is_fresh = true;
    const int slots = slots_for(count, network);
    int slot = group * slots;
#define IS_LATE(layer) (slots && (layer).kept_inputs)
    const int stop = span.count * (group + 1L) / get_num_groups(0);
    for (int next = span.count * (long)group / get_num_groups(0); next < stop;) {
        size_t rows[TILE_ROWS];
        Lanes row_weights[ROW_VECTORS];
        uint keys[TILE_ROWS];
        int count = 0;
        for (; next < stop && count < TILE_ROWS; next++) {
            rows[count] = row_at(span, next);
            count += (row_weights[count / VECTOR].lane[count % VECTOR] = weight_at(span, next)) > 0;
        }
        if (count == 0) break;
        KEEP_LOOP for (int i = 0; i < count; i++) {
            fetch_early(x + rows[i] * net.x_width, min(net.x_width, 32));
            fetch_early(y + rows[i] * net.y_width, 1);
        }
        KEEP_LOOP for (int i = count; i % VECTOR; i++) rows[i] = rows[0], row_weights[i / VECTOR].lane[i % VECTOR] = 0;
        KEEP_LOOP for (int i = 0; i < count && drops; i++) keys[i] = row_key(dropout, y[rows[i] * net.y_width]);

        Numbers inputs = NUMBERS(input.to, input);
        if (HAS_ENCODER) {
            expand(tables, x, net.x_width, rows, count, packed, tile + input.to, tile);
            inputs.row_step = 1, inputs.depth_step = TILE_ROWS;
        } else {
            KEEP_LOOP for (int i = 0; i < count; i++)
                for (int v = 0; v * VECTOR < net.x_width; v++)
                    tile[input.to + i * input.stride + v] = JOIN(vload, VECTOR)(v, x + rows[i] * net.x_width);
        }
#define INPUTS_OF(l) (l == 1 ? inputs : NUMBERS(layers[l - 1].to, layers[l - 1]))
        KEEP_LOOP for (int l = 1; l <= net.layers; l++) {
            const Layer layer = layers[l];
            __global vreal *biases =
                HAS_ENCODER && l == 1 ? gated + layer.height * VECTORS(layer) : packed + layer.biases;
            multiply(ROWS_AT(layer.to, layer), (Vectors){biases, 0, layer.strip}, false, INPUTS_OF(l), WEIGHTS_OF(l),
                     count, layer.inputs, layer.strip, layer.strips, from_strip(WEIGHTS_OF(l), 1));
            if (HAS_ENCODER && l == 1) look_up(tables, layer, count, packed, tile + layer.to, 0, tile);
            if (l < net.layers) activate_rows(layer, parameters[l], count, drops, dropout, keys, tile);
        }
        loss += finish_rows(mode, net, layers[net.layers], parameters[net.layers], rows, row_weights, count, y, tile);
        if (!learns) continue;

        for (int i = net.accumulated; i < (is_fresh ? net.packed_vectors : 0); i++) gradient[i] = 0;
        KEEP_LOOP for (int l = net.layers; l >= net.lowest; l--) {
            const Layer layer = layers[l], below = layers[l - 1];
            const Vectors sums = PANELS(gradient + layer.weights, layer, layer.height);
            const Numbers from = INPUTS_OF(l);
            if (IS_LATE(layer))
                keep_factors(net, layer, below, slot, count, true, tile, KEPT);
            else if (layer.learns)
                multiply(sums, is_fresh ? ZEROS : sums, false, (Numbers){from.values, from.depth_step, from.row_step},
                         ROWS_AT(layer.deltas, layer), layer.inputs, count, layer.strip, layer.strips,
                         from_strip(sums, 1));
            if (layer.learns) add_bias_gradient(layer, count, gradient, tile);
            if (l > 1 && l == net.lowest) break;
            // Each panel of the transpose is used at once, so all of them can share one place in the cache.
            KEEP_LOOP for (int s = 0; s < below.strips; s++) {
                turn(tile + net.turned, below.strip, s * below.strip, WEIGHTS_OF(l), layer.strip, layer.strips);
                if (l > 1) derive_strip(below, parameters[l - 1], s, count, drops, dropout, tile);
                multiply(from_strip(ROWS_AT(below.deltas, below), s), ZEROS, l > 1, NUMBERS(layer.deltas, layer),
                         PANELS(tile + net.turned, below, 0), count, layer.neurons, below.strip, 1,
                         from_strip(PANELS(packed + below.weights, below, below.height), s));
            }
        }
        if (HAS_ENCODER && net.lowest == 1) {
            look_up(tables, first_layer, count, packed, tile + first_layer.deltas, gradient, tile);
            add_periodic_gradient(tables, count, tile + input.to, NUMBERS(input.deltas, input), packed, gradient);
        }
        is_fresh = false, slot += count;
    }
    KEEP_LOOP for (int l = 1; l <= net.layers; l++)
        if (IS_LATE(layers[l]))
            keep_factors(net, layers[l], layers[l - 1], slot, (group + 1) * slots - slot, false, tile, KEPT);
    losses[SLOT_OF(group)] = sum_of_lanes(loss);
    if (learns && is_fresh) for (int i = 0; i < net.packed_vectors; i++) gradient[i] = 0;
    else if (learns && HAS_ENCODER && net.lowest == 1) finish_encoder(tables, first_layer, packed, gradient, tile);
}

#ifndef PERSISTENT
GROUP_KERNEL epoch_cpu(ENGINE_ARGUMENTS()) { RUN_PASS(get_group_id(0)); }
#endif
