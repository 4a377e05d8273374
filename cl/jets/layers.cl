// A network's jet on its way up and down: its values, and their first and second derivatives by the inputs.
// The reference is encogpy/nn/equations/reference.py.
//
// A group takes a tile of COLUMNS vreals of rows, which is [place][column]. It lies in local memory if there are
// LOCAL_PLACES, and else in scratch. A neuron has a place for each of the CHANNELS, and the first is its value. An item
// takes one column of a block of neurons, so each weight that it reads serves all channels. Weights are in Encog's
// order, and the UNKNOWNS follow them.
//
// Defines: CHANNELS; FIRSTS(X), which calls X(channel, input); SECONDS(X), which calls X(channel, a, b) with the
// channels of its two first derivatives; OUTPUT_COUNT, UNKNOWNS, Y_COLUMNS, COLUMNS, NEURON_BLOCK and WEIGHT_BLOCK;
// LOCAL_PLACES; and ACTIVATION_JETS, which has `activation_jet`: a kind's value and three derivatives.

#include "nn/pass.cl"
#include "common/group.cl"
#include "nn/formulas.cl"

ACTIVATION_JETS

// `from`, `to`, `sums` and `deltas` are jets, and the deltas may replace the sums. `slopes` has each neuron's three
// derivatives of its activation. Filled by encogpy/engines/jets/tiling.py.
typedef struct {
    int inputs, outputs, kind, weights, from, to, sums, deltas, slopes;
} Layer;

#if LOCAL_PLACES
#define IN_TILE __local
#define DECLARE_NETWORK(net)                                \
    __local real4 net##_memory[LOCAL_PLACES * COLUMNS / 4]; \
    const Network net = {layers, layer_count, first_unknown, (__local vreal *)net##_memory}
#else
#define IN_TILE __global
#define DECLARE_NETWORK(net) \
    const Network net = {layers, layer_count, first_unknown, scratch + GROUP_SLOT * places * COLUMNS}
#endif

typedef struct {
    __global const Layer *layers;
    int count, first_unknown;
    IN_TILE vreal *tile;
} Network;

#define NETWORK_ARGUMENTS                                                                                \
    const int layer_count, __global const Layer *layers, const int first_unknown, const int packed_size, \
    const int places, __global vreal *scratch

// A CPU's compiler needs these as functions of their own. A GPU's must see them together, to know where the tile lies.
// Unrolled on x86, a product loads so far ahead that its sums spill.
#if GROUP_SIZE == 1
#define STEP OUT_OF_LINE
#define DEPTH_LOOP KEEP_LOOP
#else
#define STEP INLINE
#define DEPTH_LOOP _Pragma("unroll 8")
#endif

#define TILE_ROWS (COLUMNS * VECTOR)
#define JET_SIZE (CHANNELS * OUTPUT_COUNT)
#define LOSS_ARGUMENTS (JET_SIZE + UNKNOWNS)
#define AT(place) net.tile[(place) * COLUMNS + column]
#define JET(start, neuron, channel) AT((start) + (neuron) * CHANNELS + (channel))
#define SUM(channel) JET(layer.sums, j, channel)
#define SLOPE(order) AT(layer.slopes + 3 * j + (order) - 1)
#define FOR_CHANNELS(c) UNROLL for (int c = 0; c < CHANNELS; c++)
#define FOR_BLOCK(n) UNROLL for (int n = 0; n < NEURON_BLOCK; n++)
#define FOR_TILES(start) for (int start = get_group_id(0) * TILE_ROWS; start < span.count; start += get_num_groups(0) * TILE_ROWS)

// A column of a table's rows, or of their weights.
INLINE vreal column_in(__global const real *table, int width, int j, Span span, int start, int column) {
    Lanes values;
    UNROLL for (int i = 0; i < VECTOR; i++) values.lane[i] = table[row_at(span, start + column * VECTOR + i) * width + j];
    return values.vector;
}

INLINE vreal weights_in(Span span, int start, int column) {
    Lanes values;
    UNROLL for (int i = 0; i < VECTOR; i++) values.lane[i] = weight_at(span, start + column * VECTOR + i);
    return values.vector;
}

INLINE void load_inputs(Network net, __global const real *x, Span span, int start) {
    const int inputs = net.layers[0].inputs;
    FOR_SHARE(i, inputs * COLUMNS) {
        const int k = i / COLUMNS, column = i % COLUMNS;
        FOR_CHANNELS(c) JET(0, k, c) = 0;
        JET(0, k, 0) = column_in(x, inputs, k, span, start, column);
#define FIRST(channel, input) if (k == input) JET(0, k, channel) = 1;
        FIRSTS(FIRST)
#undef FIRST
    }
    global_barrier();
}

// For NEURON_BLOCK neurons from `first` on: the sums over `depth` jets, of weights that lie `across` and `along` apart.
INLINE void multiply(Network net, vreal sums[NEURON_BLOCK][CHANNELS], __global const real *weights, int first,
                     int neurons, int across, int along, int from, int depth, int column) {
    __global const real *lines[NEURON_BLOCK];
    FOR_BLOCK(n) {
        lines[n] = weights + min(first + n, neurons - 1) * across;
        FOR_CHANNELS(c) sums[n][c] = 0;
    }
    DEPTH_LOOP for (int k = 0; k < depth; k++) FOR_CHANNELS(c) {
        const vreal value = JET(from, k, c);
        FOR_BLOCK(n) sums[n][c] += lines[n][k * along] * value;
    }
}

INLINE void activate_jet(Network net, Layer layer, int j, int column) {
    vreal f[4];
    activation_jet(layer.kind, SUM(0), f);
    UNROLL for (int order = 1; order < 4; order++) SLOPE(order) = f[order];
    JET(layer.to, j, 0) = f[0];
#define FIRST(c, input) JET(layer.to, j, c) = f[1] * SUM(c);
#define SECOND(c, a, b) JET(layer.to, j, c) = f[1] * SUM(c) + f[2] * SUM(a) * SUM(b);
    FIRSTS(FIRST) SECONDS(SECOND)
#undef FIRST
#undef SECOND
}

STEP void forward(Network net, __global const real *weights) {
    KEEP_LOOP for (int l = 0; l < net.count; l++) {
        const Layer layer = net.layers[l];
        __global const real *matrix = weights + layer.weights;
        FOR_SHARE(i, CEIL_DIV(layer.outputs, NEURON_BLOCK) * COLUMNS) {
            const int first = i / COLUMNS * NEURON_BLOCK, column = i % COLUMNS, stride = layer.inputs + 1;
            vreal sums[NEURON_BLOCK][CHANNELS];
            multiply(net, sums, matrix, first, layer.outputs, stride, 1, layer.from, layer.inputs, column);
            FOR_BLOCK(n) if (first + n < layer.outputs) {
                sums[n][0] += matrix[(first + n) * stride + layer.inputs];
                FOR_CHANNELS(c) JET(layer.sums, first + n, c) = sums[n][c];
            }
            KEEP_LOOP for (int j = first; j < min(first + NEURON_BLOCK, layer.outputs); j++) activate_jet(net, layer, j, column);
        }
        global_barrier();
    }
}

// Turns the derivatives by a neuron's jet into its deltas.
INLINE void pull_back_jet(Network net, Layer layer, int j, int column, const vreal *by_jet) {
    const vreal first = SLOPE(1), second = SLOPE(2), third = SLOPE(3);
    vreal deltas[CHANNELS];
    FOR_CHANNELS(c) deltas[c] = first * by_jet[c];
    FOR_CHANNELS(c) if (c) deltas[0] += second * by_jet[c] * SUM(c);
#define SECOND(c, a, b)                               \
    deltas[0] += third * by_jet[c] * SUM(a) * SUM(b); \
    deltas[a] += second * by_jet[c] * SUM(b), deltas[b] += second * by_jet[c] * SUM(a);
    SECONDS(SECOND)
#undef SECOND
    FOR_CHANNELS(c) JET(layer.deltas, j, c) = deltas[c];
}

// What a loss takes: the last layer's jet as [channel][output], the unknowns, and a row of y.
INLINE void take_arguments(Network net, __global const real *weights, int column, vreal *values) {
    const Layer last = net.layers[net.count - 1];
    FOR_CHANNELS(c) for (int j = 0; j < OUTPUT_COUNT; j++) values[c * OUTPUT_COUNT + j] = JET(last.to, j, c);
    for (int i = 0; i < UNKNOWNS; i++) values[JET_SIZE + i] = weights[net.first_unknown + i];
}

INLINE void take_targets(__global const real *y, Span span, int start, int column, vreal *targets) {
    UNROLL for (int j = 0; j < Y_COLUMNS; j++) targets[j] = column_in(y, Y_COLUMNS, j, span, start, column);
}

// A row of weight 0 is absent, even if its loss overflows.
INLINE vreal weighted(vreal x, vreal row_weight) { return row_weight > R(0.0) ? row_weight * x : (vreal)0; }

// Sets the last layer's deltas, from the derivatives by a loss's first argument.
INLINE void start_deltas(Network net, int column, const vreal *by_values, vreal row_weight) {
    for (int j = 0; j < OUTPUT_COUNT; j++) {
        vreal by_jet[CHANNELS];
        FOR_CHANNELS(c) by_jet[c] = weighted(by_values[c * OUTPUT_COUNT + j], row_weight);
        pull_back_jet(net, net.layers[net.count - 1], j, column, by_jet);
    }
}

STEP void backward(Network net, __global const real *weights) {
    global_barrier();
    KEEP_LOOP for (int l = net.count - 1; l > 0; l--) {
        const Layer above = net.layers[l], layer = net.layers[l - 1];
        FOR_SHARE(i, CEIL_DIV(layer.outputs, NEURON_BLOCK) * COLUMNS) {
            const int first = i / COLUMNS * NEURON_BLOCK, column = i % COLUMNS;
            vreal sums[NEURON_BLOCK][CHANNELS];
            multiply(net, sums, weights + above.weights, first, layer.outputs, 1, above.inputs + 1, above.deltas,
                     above.outputs, column);
            FOR_BLOCK(n) if (first + n < layer.outputs) pull_back_jet(net, layer, first + n, column, sums[n]);
        }
        global_barrier();
    }
}

#define FOR_SQUARE(m, n) UNROLL for (int m = 0; m < WEIGHT_BLOCK; m++) UNROLL for (int n = 0; n < WEIGHT_BLOCK; n++)

#if VECTOR == 1
typedef real4 Piece;
#define PIECES (COLUMNS / 4)
#define sum_of_piece(piece) ((piece.x + piece.z) + (piece.y + piece.w))
#else
typedef vreal Piece;
#define PIECES COLUMNS
#define sum_of_piece sum_of_lanes
#endif

// An item sums a square of weights over the tile. A neuron's channels and columns lie in one run of pieces. In local
// memory, neighbouring items start at different pieces, or they would all want the same banks.
STEP void add_gradient(Network net, __global real *gradient) {
    KEEP_LOOP for (int l = 0; l < net.count; l++) {
        const Layer layer = net.layers[l];
        const int across = CEIL_DIV(layer.inputs, WEIGHT_BLOCK), run = CHANNELS * PIECES;
        IN_TILE const Piece *deltas = (IN_TILE Piece *)net.tile + layer.deltas * PIECES;
        IN_TILE const Piece *inputs = (IN_TILE Piece *)net.tile + layer.from * PIECES;
        __global real *matrix = gradient + layer.weights;
        FOR_SHARE(i, CEIL_DIV(layer.outputs, WEIGHT_BLOCK) * across) {
            const int j = i / across * WEIGHT_BLOCK, k = i % across * WEIGHT_BLOCK;
            IN_TILE const Piece *delta_runs[WEIGHT_BLOCK], *input_runs[WEIGHT_BLOCK];
            UNROLL for (int m = 0; m < WEIGHT_BLOCK; m++) {
                delta_runs[m] = deltas + min(j + m, layer.outputs - 1) * run;
                input_runs[m] = inputs + min(k + m, layer.inputs - 1) * run;
            }
            Piece sums[WEIGHT_BLOCK][WEIGHT_BLOCK];
            FOR_SQUARE(m, n) sums[m][n] = 0;
            _Pragma("unroll 4")
            for (uint turn = 0; turn < run; turn++) {
                const int r = LOCAL_PLACES ? (turn + ITEM % 8) % run : turn;
                FOR_SQUARE(m, n) sums[m][n] += delta_runs[m][r] * input_runs[n][r];
            }
            FOR_SQUARE(m, n)
                if (j + m < layer.outputs && k + n < layer.inputs)
                    matrix[(j + m) * (layer.inputs + 1) + k + n] += sum_of_piece(sums[m][n]);
        }
        FOR_SHARE(j, layer.outputs) {
            vreal sum = 0;
            for (int column = 0; column < COLUMNS; column++) sum += JET(layer.deltas, j, 0);
            matrix[j * (layer.inputs + 1) + layer.inputs] += sum_of_lanes(sum);
        }
    }
    global_barrier();
}

// All items call this, with their own sums over the rows.
INLINE void put_unknowns(Network net, const vreal *by_unknowns, __global real *gradient, __local real *local_scratch) {
    for (int i = 0; i < UNKNOWNS; i++) {
        const real sum = group_sum(sum_of_lanes(by_unknowns[i]), local_scratch);
        if (ITEM == 0) gradient[net.first_unknown + i] = sum;
    }
}
