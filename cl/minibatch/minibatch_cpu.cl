// The mini-batch kernel for CPUs, and the portable one for an embedding and dropout. It reads the network's shape at
// run time, so one build serves every table.
//
// A group is one item. It takes up to TILE_ROWS rows whose weight is not 0 through all layers, in its own stretch of
// scratch, where a layer's outputs and deltas are [row][vector]. Until it is needed, a hidden layer's place for deltas
// holds its derivatives, dropout included.
//
// Defines: TILE_ROWS, a multiple of VECTOR; HAS_ENCODER; and what panel_product.cl needs.

#include "minibatch/minibatch_common.cl"
#define ROW_SPACE __global
#define TARGET_SPACE __global
#include "nn/row_ops.cl"
#include "minibatch/panel_product.cl"

// The first of the layers stands for the inputs. `height` is a panel's padded inputs, and `stride` a row's vectors.
// Places in the weights and in scratch are counted in vectors. Filled by encogpy/engines/minibatch/cpu_layout.py.
typedef struct {
    int inputs, neurons, strip, strips, height, weights, biases, turned, to, deltas, stride, kind, first_unit;
} Layer;

// Scratch starts with zeros. `accumulated` is where the weights start whose gradient no product overwrites.
typedef struct {
    int layers, x_width, y_width, first_target, packed_vectors, scratch_vectors, loss_rows, accumulated;
} Network;

#define VECTORS(layer) ((layer).strip * (layer).strips)
#define ROWS_AT(place, layer) ((Vectors){tile + (place), (layer).stride, (layer).strip})
#define PANELS(start, layer, height) ((Vectors){start, (layer).strip, (height) * (layer).strip})
#define NUMBERS(place, layer) ((Numbers){(__global const real *)(tile + (place)), (layer).stride * VECTOR, 1})
#define TURNED(layer, below) PANELS(tile + (layer).turned, below, VECTORS(layer) * VECTOR)
#define ZEROS ((Vectors){tile, 0, 0})

#include "minibatch/embedding_cpu.cl"

INLINE void activate_rows(Layer layer, real4 p, int count, bool drops, Dropout dropout, const uint *keys,
                          __global vreal *tile) {
#define CASE(number, name, needs_sum)                                                              \
    if (layer.kind == number) KEEP_LOOP for (int i = 0; i < count; i++) {                          \
        __global vreal *values = tile + layer.to + i * layer.stride;                               \
        KEEP_LOOP for (int v = 0; v < VECTORS(layer); v++) {                                       \
            vreal value = activation_##name(false, values[v], p);                                  \
            vreal derivative = activation_##name(true, needs_sum ? values[v] : value, p);          \
            if (drops) {                                                                           \
                const vreal mask = mask_of(dropout, keys[i], layer.first_unit + v * VECTOR);       \
                value *= mask, derivative *= mask;                                                 \
            }                                                                                      \
            values[v] = value, values[layer.deltas - layer.to + v] = derivative;                   \
        }                                                                                          \
    }
    ACTIVATIONS(CASE)
#undef CASE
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
        FOR_CELLS(i, j, present) targets[j * VECTOR + i] = IN_Y(i, net.first_target + j);
        const vreal weights = row_weights[first / VECTOR].vector;
        loss += row_loss(last.kind, p, row, (__global const vreal *)targets, weights);
        FOR_CELLS(i, j, present) CELL(last.deltas, i, j) = values[j * VECTOR + i];
    }
    return loss;
}

#define ENGINE_ARGUMENTS(alone)                                                                                  \
    PASS_ARGUMENTS(real, vreal, alone), const int drops, __global const Dropout *dropouts,                       \
    __global const Network *network, __global const Layer *layers, __global const real4 *parameters,             \
    __global const Encoder *encoder, __global const Column *columns, __global const real4 *bins,                    \
    __global const int *sources, __global vreal *scratch
#define RUN_PASS(group) \
    run_pass(group, PASS_NAMES, drops, dropouts, network, layers, parameters, encoder, columns, bins, sources, scratch)

INLINE void run_pass(const int group, ENGINE_ARGUMENTS()) {
    const Span span = BEGIN_PASS_AS(group == 0);
    const Network net = *network;
    const EncoderTables tables = {encoder, columns, bins, sources};
    const Dropout dropout = dropouts[MEMBER];
    const bool learns = mode == GRADIENT;
    __global vreal *tile = scratch + SLOT_OF(group) * net.scratch_vectors;
    __global vreal *gradient = (__global vreal *)gradients + SLOT_OF(group) * net.packed_vectors;
    __global vreal *packed = (__global vreal *)weights + MEMBER * net.packed_vectors;
    const Layer input = layers[0], first_layer = layers[1];
    __global vreal *gated = HAS_ENCODER ? tile + encoder->gated : 0;
#define WEIGHTS_OF(l) PANELS(HAS_ENCODER && l == 1 ? gated : packed + layers[l].weights, layers[l], layers[l].height)

    if (HAS_ENCODER && span.count) prepare_encoder(tables, first_layer, packed, tile);
    KEEP_LOOP for (int l = 1; l <= net.layers && learns && span.count; l++) {
        const Layer layer = layers[l], below = layers[l - 1];
        turn(TURNED(layer, below), below.strip, below.strips, WEIGHTS_OF(l), layer.strip, layer.strips);
    }
    vreal loss = 0;
    bool is_fresh = true;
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
        KEEP_LOOP for (int i = 0; i < count && drops; i++)
            keys[i] = row_key(dropout, counters[MEMBER * COPIES + LATEST].steps, y[rows[i] * net.y_width]);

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
                     count, layer.inputs, layer.strip, layer.strips);
            if (HAS_ENCODER && l == 1) look_up(tables, layer, count, packed, tile + layer.to, 0, tile);
            if (l < net.layers) activate_rows(layer, parameters[l], count, drops, dropout, keys, tile);
        }
        loss += finish_rows(mode, net, layers[net.layers], parameters[net.layers], rows, row_weights, count, y, tile);
        if (!learns) continue;

        for (int i = net.accumulated; i < (is_fresh ? net.packed_vectors : 0); i++) gradient[i] = 0;
        KEEP_LOOP for (int l = net.layers; l > 0; l--) {
            const Layer layer = layers[l], below = layers[l - 1];
            const Vectors sums = PANELS(gradient + layer.weights, layer, layer.height);
            const Numbers from = INPUTS_OF(l);
            multiply(sums, is_fresh ? ZEROS : sums, false, (Numbers){from.values, from.depth_step, from.row_step},
                     ROWS_AT(layer.deltas, layer), layer.inputs, count, layer.strip, layer.strips);
            KEEP_LOOP for (int v = 0; v < VECTORS(layer); v++) {
                vreal sum = 0;
                for (int i = 0; i < count; i++) sum += tile[layer.deltas + i * layer.stride + v];
                gradient[layer.biases + v] += sum;
            }
            multiply(ROWS_AT(below.deltas, below), ZEROS, l > 1, NUMBERS(layer.deltas, layer), TURNED(layer, below),
                     count, layer.neurons, below.strip, below.strips);
        }
        if (HAS_ENCODER) {
            look_up(tables, first_layer, count, packed, tile + first_layer.deltas, gradient, tile);
            add_periodic_gradient(tables, count, tile + input.to, NUMBERS(input.deltas, input), packed, gradient);
        }
        is_fresh = false;
    }
    losses[SLOT_OF(group)] = sum_of_lanes(loss);
    if (learns && is_fresh) for (int i = 0; i < net.packed_vectors; i++) gradient[i] = 0;
    else if (learns && HAS_ENCODER) finish_encoder(tables, first_layer, packed, gradient, tile);
}

#ifndef PERSISTENT
GROUP_KERNEL epoch_cpu(ENGINE_ARGUMENTS()) { RUN_PASS(get_group_id(0)); }
#endif
