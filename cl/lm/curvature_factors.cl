// The first half of JᵀJ: the rows of the two matrices whose product holds its entries.
//
// A group takes tiles of rows forward once, and backward once for each output. It then writes every Factor
// of those rows to `factor_rows`, which is [factor][capacity]. encogpy/optim/lm/curvature_plan.py explains.
//
// A tile's scratch is `neurons` places for the forward pass, of which the last two hold ones and the roots of
// the row weights. As many again follow for each output's deltas.
// Defines: COLUMNS, the vreals in a tile.

#include "wired/layer_steps.cl"

// The product of two values and, if it has `outputs`, of the sum over those of two deltas' product.
typedef struct {
    int value, other_value, delta, other_delta, first_output, outputs;
} Factor;

#define ROWS (COLUMNS * VECTOR)
#define ITEMS_ACROSS (GROUP_SIZE == 1 ? 1 : COLUMNS)
#define SHIFT(output) (((output) + 1) * neurons)

// Sets the last layer's deltas to the derivatives of one output. See `curvature` in encogpy/nn/reference.py.
INLINE void start_deltas(Layer last, real4 p, int output, __global vreal *tile, int neurons) {
    const int columns = COLUMNS;
    FOR_SHARE(i, last.outputs * COLUMNS) {
        const int j = i / COLUMNS, column = i % COLUMNS;
        const vreal stored = PLACE((needs_sum(last.kind) ? last.sums : last.to) + output)[column];
        const vreal derivative = last.kind == SOFTMAX ? stored : derivative_at(last.kind, stored, p);
        const vreal unit = (real)(j == output) - (last.kind == SOFTMAX ? PLACE(last.to)[i] : (vreal)0);
        PLACE(last.to + SHIFT(output))[i] =
            (LOSS_FROM_SUMS ? sqrt(R(0.5) * derivative) : derivative) * unit * PLACE(neurons - 1)[column];
    }
    global_barrier();
}

GROUP_KERNEL curvature_factors(const int first, const int count, const int end, const int weight_set,
                               __global const real *x, const int x_width, __global const real *row_weights,
                               __global const real *weights, const int layer_count, __global const Layer *layers,
                               __global const real4 *parameters, const int neurons, __global vreal *scratch,
                               const int factor_count, __global const Factor *factors, const int capacity,
                               __global vreal *restrict factor_rows) {
    const Span span = {first, count, 0, row_weights + (size_t)max(weight_set, 0) * end, false, weight_set >= 0};
    const Layer last = layers[layer_count - 1];
    const int columns = COLUMNS, inputs = layers[0].inputs;
    __global vreal *tile = scratch + get_group_id(0) * (size_t)SHIFT(last.outputs) * COLUMNS;

    for (int start = get_group_id(0) * ROWS; start < count; start += get_num_groups(0) * ROWS) {
        // A row of weight 0 is absent, even if its inputs would overflow.
        FOR_SHARE(i, inputs * ROWS) {
            const int row = start + i % ROWS;
            ((__global real *)tile)[i] = weight_at(span, row) > 0 ? x[row_at(span, row) * x_width + i / ROWS] : 0;
        }
        FOR_SHARE(i, ROWS) {
            ((__global real *)PLACE(neurons - 2))[i] = 1;
            ((__global real *)PLACE(neurons - 1))[i] = sqrt(weight_at(span, start + i));
        }
        global_barrier();

        for (int l = 0; l < layer_count; l++) forward(layers[l], parameters[l], true, weights, tile, COLUMNS);
        for (int output = 0; output < last.outputs; output++) {
            start_deltas(last, parameters[layer_count - 1], output, tile, neurons);
            for (int l = layer_count - 1; l > 0; l--)
                backward(layers[l], layers[l - 1], parameters[l - 1], weights, tile, COLUMNS, SHIFT(output));
        }

        FOR_SHARE(i, factor_count * ITEMS_ACROSS) {
            const Factor factor = factors[i / ITEMS_ACROSS];
            const int first_column = i % ITEMS_ACROSS;
            vreal sums[COLUMNS / ITEMS_ACROSS];
#define FOR_ITEM_COLUMNS(c) UNROLL for (int c = 0; c < COLUMNS / ITEMS_ACROSS; c++)
            FOR_ITEM_COLUMNS(c) sums[c] = (real)(factor.outputs == 0);
            for (int output = factor.first_output; output < factor.first_output + factor.outputs; output++)
                FOR_ITEM_COLUMNS(c) sums[c] += PLACE(factor.delta + SHIFT(output))[first_column + c] *
                                               PLACE(factor.other_delta + SHIFT(output))[first_column + c];
            __global vreal *to = factor_rows + ((size_t)(i / ITEMS_ACROSS) * capacity + start) / VECTOR;
            FOR_ITEM_COLUMNS(c) to[first_column + c] = sums[c] * PLACE(factor.value)[first_column + c] *
                                                       PLACE(factor.other_value)[first_column + c];
        }
        global_barrier();
    }
}
