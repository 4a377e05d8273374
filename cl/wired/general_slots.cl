// The training kernel for Encog's and FANN's networks with any wiring: see encogpy/nn/encog/wiring.py.
//
// A tile holds Encog's vector of slots three times over, as values, sums and deltas, and then the targets and a row
// weight. A layer is a matrix over one stretch of slots, whatever those hold. Every neuron has its own kind and
// parameters; a bias slot's first parameter is its value.
//
// A recurrent network has one group and tiles of one row. Its context stays in `carried` between launches, and in
// training is cleared at the first row. No derivative flows through it.

#include "wired/tile.cl"

// encogpy/engines/wired/slot_table.py fills it.
typedef struct {
    int sources, outputs, weights, from, to;
} Layer;

#define VALUE(slot) PLACE(slot)
#define SUM(slot) PLACE(slots + (slot))
#define DELTA(slot) PLACE(2 * slots + (slot))
#define TILE_ARGUMENTS __global vreal *tile, int columns, int slots
#define TILE tile, columns, slots

// 1 where sum j is among the `winners` largest, of which the first wins a tie, and elsewhere 0.
INLINE vreal wins(Row sums, int j, real winners) {
    vreal ahead = 0;
    ALONG(k, sums) ahead += (k < j ? AT(sums, k) >= AT(sums, j) : AT(sums, k) > AT(sums, j)) ? (vreal)1 : (vreal)0;
    return ahead < winners ? (vreal)1 : (vreal)0;
}

INLINE vreal sum_of_winners(Row sums, real winners) {
    vreal total = 0;
    ALONG(j, sums) total += wins(sums, j, winners) * AT(sums, j);
    return total;
}

INLINE void forward(Layer layer, __global const int *kinds, __global const real4 *parameters,
                    __global const real *weights, TILE_ARGUMENTS) {
    FOR_SHARE(i, layer.outputs * columns) {
        const int j = i / columns;
        __global const real *incoming = weights + layer.weights + j * layer.sources;
        __global const vreal *sources = VALUE(layer.from) + i % columns;
        vreal sum = 0;
        for (int k = 0; k < layer.sources; k++) sum += incoming[k] * sources[k * columns];
        SUM(layer.to)[i] = sum;
        VALUE(layer.to)[i] = activate(kinds[layer.to + j], sum, parameters[layer.to + j]);
        DELTA(layer.to)[i] = 0;
    }
    global_barrier();
    const int kind = kinds[layer.to];
    FOR_SHARE(column, kind < 0 ? columns : 0) {
        const Row values = ROW(layer.to, layer.outputs, column), sums = ROW(slots + layer.to, layer.outputs, column);
        if (kind == SOFTMAX) softmax(values);
        else {
            const real winners = parameters[layer.to].x;
            const vreal total = sum_of_winners(sums, winners);
            ALONG(j, values) AT(values, j) = wins(sums, j, winners) * AT(sums, j) / total;
        }
    }
    global_barrier();
}

// Turns a layer's deltas from derivatives by its values into those by its sums.
INLINE void through_activation(Layer layer, __global const int *kinds, __global const real4 *parameters,
                               TILE_ARGUMENTS) {
    const int kind = kinds[layer.to];
    FOR_SHARE(i, kind < 0 ? 0 : layer.outputs * columns) {
        const int slot = layer.to + i / columns;
        const vreal at = needs_sum(kinds[slot]) ? SUM(layer.to)[i] : VALUE(layer.to)[i];
        DELTA(layer.to)[i] *= derivative_at(kinds[slot], at, parameters[slot]);
    }
    FOR_SHARE(column, kind < 0 ? columns : 0) {
        const Row values = ROW(layer.to, layer.outputs, column), sums = ROW(slots + layer.to, layer.outputs, column);
        const Row deltas = ROW(2 * slots + layer.to, layer.outputs, column);
        if (kind == SOFTMAX) softmax_pull_back(values, deltas, deltas);
        else {
            const real winners = parameters[layer.to].x;
            const vreal total = sum_of_winners(sums, winners);
            vreal mean = 0;
            ALONG(j, values) mean += AT(values, j) * AT(deltas, j);
            ALONG(j, values) AT(deltas, j) = wins(sums, j, winners) * (AT(deltas, j) - mean) / total;
        }
    }
}

// Adds to the layer's gradient, and to the deltas of what it reads before the slot `first_input`.
INLINE void backward(Layer layer, __global const real *weights, __global real *gradient, int first_input,
                     TILE_ARGUMENTS) {
    FOR_SHARE(i, layer.outputs * layer.sources) {
        const int j = i / layer.sources, k = i - j * layer.sources;
        vreal sum = 0;
        for (int column = 0; column < columns; column++)
            sum += DELTA(layer.to + j)[column] * VALUE(layer.from + k)[column];
        gradient[layer.weights + i] += sum_of_lanes(sum);
    }
    FOR_SHARE(i, min(layer.sources, first_input - layer.from) * columns) {
        __global const real *outgoing = weights + layer.weights + i / columns;
        __global const vreal *deltas = DELTA(layer.to) + i % columns;
        vreal sum = 0;
        for (int j = 0; j < layer.outputs; j++) sum += outgoing[j * layer.sources] * deltas[j * columns];
        DELTA(layer.from)[i] += sum;
    }
}

// `feeds` has, for each context slot, its place and that of the slot whose value it takes to the next row.
GROUP_KERNEL general(PASS_ARGUMENTS(real, real, restrict), const int is_start, const int layer_count,
                     const int slots, const int inputs, const int contexts, __global const Layer *layers,
                     __global const int *kinds, __global const real4 *parameters, __global const int2 *feeds,
                     __global real *carried, const int packed_size, const int neurons, const int columns,
                     __global vreal *scratch) {
    __local real local_scratch[GROUP_SIZE];
    const Span span = BEGIN_PASS();
    const int rows = columns * VECTOR, outputs = layers[layer_count - 1].outputs, first_input = layers[0].from;
    __global vreal *tile = scratch + GROUP_SLOT * neurons * columns;
    __global vreal *targets = PLACE(3 * slots), *tile_weights = PLACE(neurons - 1);
    __global real *gradient = gradients + GROUP_SLOT * packed_size;
    weights += MEMBER * packed_size;
    carried += MEMBER * contexts;

    FOR_SHARE(i, mode == GRADIENT ? packed_size : 0) gradient[i] = 0;
    FOR_SHARE(i, slots * columns) tile[i] = parameters[i / columns].x;
    FOR_SHARE(c, mode != OUTPUTS && is_start ? contexts : 0) carried[c] = 0;
    global_barrier();
    vreal loss = 0;
    for (int start = get_group_id(0) * rows; start < span.count; start += get_num_groups(0) * rows) {
        gather_rows(VALUE(first_input), inputs, targets, mode == OUTPUTS ? 0 : outputs, tile_weights, x, y, span, start,
                    rows);
        FOR_SHARE(c, contexts) *VALUE(feeds[c].x) = carried[c];
        global_barrier();

        for (int l = 0; l < layer_count; l++) forward(layers[l], kinds, parameters, weights, TILE);
        FOR_SHARE(c, contexts) carried[c] = *(__global real *)VALUE(feeds[c].y);

        if (mode == OUTPUTS) scatter_outputs(y, VALUE(0), outputs, span, start, rows);
        FOR_SHARE(column, mode == OUTPUTS ? 0 : columns) {
            const Row deltas = ROW(2 * slots, outputs, column);
            ALONG(j, deltas) AT(deltas, j) = (LOSS_FROM_SUMS ? SUM(j) : VALUE(j))[column];
            // Given a kind that passes through, the loss leaves the derivatives by what it was given.
            loss += row_loss(COMPETITIVE, (real4)0, deltas, targets + column, tile_weights[column]);
        }
        global_barrier();

        for (int l = mode == GRADIENT ? layer_count - 1 : -1; l >= 0; l--) {
            if (l < layer_count - 1 || !LOSS_FROM_SUMS) through_activation(layers[l], kinds, parameters, TILE);
            global_barrier();
            backward(layers[l], weights, gradient, first_input, TILE);
            global_barrier();
        }
    }
    const real group_loss = group_sum(sum_of_lanes(loss), local_scratch);
    if (ITEM == 0) losses[GROUP_SLOT] = group_loss;
}
