// The residuals of a loss on derivatives, and what Levenberg-Marquardt needs of them. A launch serves one network.
//
// Defines: RESIDUALS, the most that a row has; RESIDUAL_FORMULAS, which has `residuals_of`, and as `loss_traced` their
// sum times a cotangent that follows the targets; and those of layers.cl.

#include "jets/layers.cl"

RESIDUAL_FORMULAS

// `row_weights` has `end` for each set, and a `weight_set` of -1 means none.
#define ROW_ARGUMENTS                                                                                       \
    const int first, const int count, const int end, const int weight_set, __global const real *x,          \
    __global const real *y, __global const real *row_weights, __global const real *weights, NETWORK_ARGUMENTS
#define BEGIN_ROWS()                                                                                               \
    const Span span = {first, count, 0, row_weights + (size_t)max(weight_set, 0) * end, false, weight_set >= 0}; \
    DECLARE_NETWORK(net)

// The columns that one item takes.
#define ITEM_COLUMNS CEIL_DIV(COLUMNS, GROUP_SIZE)

OUT_OF_LINE void residuals_at(Network net, __global const real *weights, __global const real *y, Span span, int start,
                              int column, vreal *residuals) {
    vreal values[LOSS_ARGUMENTS], targets[Y_COLUMNS];
    take_arguments(net, weights, column, values);
    take_targets(y, span, start, column, targets);
    residuals_of(values, targets, residuals);
}

// Sets the last layer's deltas from the derivatives by the residuals, and leaves those by the unknowns.
OUT_OF_LINE void start_from_residuals(Network net, __global const real *weights, __global const real *y, Span span,
                                      int start, int column, const vreal *by_residuals, bool takes_root,
                                      vreal *by_unknowns) {
    const vreal row_weight = takes_root ? sqrt(weights_in(span, start, column)) : weights_in(span, start, column);
    vreal values[LOSS_ARGUMENTS], targets[Y_COLUMNS + RESIDUALS], by_values[LOSS_ARGUMENTS];
    take_arguments(net, weights, column, values);
    take_targets(y, span, start, column, targets);
    for (int r = 0; r < RESIDUALS; r++) targets[Y_COLUMNS + r] = by_residuals[r];
    loss_traced(values, targets, (real4)0, by_values);
    start_deltas(net, column, by_values, row_weight);
    for (int i = 0; i < UNKNOWNS; i++) by_unknowns[i] = weighted(by_values[JET_SIZE + i], row_weight);
}

// `results` is [residual][capacity], which is a whole number of tiles.
GROUP_KERNEL residuals(ROW_ARGUMENTS, const int capacity, __global vreal *results) {
    BEGIN_ROWS();
    FOR_TILES(start) {
        load_inputs(net, x, span, start);
        forward(net, weights);
        FOR_SHARE(column, COLUMNS) {
            vreal values[RESIDUALS];
            residuals_at(net, weights, y, span, start, column, values);
            for (int r = 0; r < RESIDUALS; r++) results[((size_t)r * capacity + start) / VECTOR + column] = values[r];
        }
    }
}

// Writes Jᵀ as [weight][capacity], for cl/lm/curvature_products.cl. The rows have `used` residuals, and those of one
// number lie together, `depth` apart from `filled` on. A residual's derivative by a weight is a sum over the channels.
GROUP_KERNEL jacobian(ROW_ARGUMENTS, const int used, const int filled, const int depth, const int capacity,
                      __global vreal *transposed) {
    BEGIN_ROWS();
    FOR_TILES(start) {
        load_inputs(net, x, span, start);
        forward(net, weights);
        KEEP_LOOP for (int r = 0; r < used; r++) {
            __global vreal *results = transposed + (filled + r * depth + start) / VECTOR;
#define RESULT(weight) results[(size_t)(weight) * (capacity / VECTOR) + column]
            FOR_SHARE(column, COLUMNS) {
                vreal unit[RESIDUALS], by_unknowns[UNKNOWNS + 1];
                for (int i = 0; i < RESIDUALS; i++) unit[i] = (real)(i == r);
                start_from_residuals(net, weights, y, span, start, column, unit, true, by_unknowns);
                for (int i = 0; i < UNKNOWNS; i++) RESULT(first_unknown + i) = by_unknowns[i];
            }
            backward(net, weights);
            KEEP_LOOP for (int l = 0; l < net.count; l++) {
                const Layer layer = net.layers[l];
                FOR_SHARE(i, layer.outputs * COLUMNS) {
                    const int j = i / COLUMNS, column = i % COLUMNS, line = layer.weights + j * (layer.inputs + 1);
                    vreal deltas[CHANNELS];
                    FOR_CHANNELS(c) deltas[c] = JET(layer.deltas, j, c);
                    for (int k = 0; k < layer.inputs; k++) {
                        vreal sum = 0;
                        FOR_CHANNELS(c) sum += deltas[c] * JET(layer.from, k, c);
                        RESULT(line + k) = sum;
                    }
                    RESULT(line + layer.inputs) = deltas[0];
                }
            }
            global_barrier();
        }
    }
}

// After the `weights` themselves, puts for each member those half a step ahead, and those half a step behind.
GROUP_KERNEL probe(const int count, const int packed_size, const int step_size, __global const real *steps,
                   __global real *weights) {
    for (int i = get_global_id(0); i < count; i += get_global_size(0)) {
        const real shift = R(0.5) * steps[MEMBER * step_size + i];
        weights[(1 + 2 * MEMBER) * packed_size + i] = weights[i] + shift;
        weights[(2 + 2 * MEMBER) * packed_size + i] = weights[i] - shift;
    }
}

// Jᵀ times the residuals' second difference, over the weights that `probe` has left.
GROUP_KERNEL bending(ROW_ARGUMENTS, __global real *gradients) {
    __local real local_scratch[GROUP_SIZE];
    BEGIN_ROWS();
    __global real *gradient = gradients + GROUP_SLOT * packed_size;
    FOR_SHARE(i, packed_size) gradient[i] = 0;
    global_barrier();
    vreal all_by_unknowns[UNKNOWNS + 1] = {0};
    FOR_TILES(start) {
        vreal differences[ITEM_COLUMNS][RESIDUALS] = {0};
        load_inputs(net, x, span, start);
        KEEP_LOOP for (int set = 0; set < 3; set++) {
            __global const real *probe = weights + (set < 2 ? 1 + 2 * MEMBER + set : 0) * packed_size;
            forward(net, probe);
            FOR_SHARE(column, COLUMNS) {
                vreal values[RESIDUALS];
                residuals_at(net, probe, y, span, start, column, values);
                for (int r = 0; r < RESIDUALS; r++) differences[column / GROUP_SIZE][r] += (set < 2 ? R(1.0) : R(-2.0)) * values[r];
            }
            global_barrier();
        }
        FOR_SHARE(column, COLUMNS) {
            vreal by_unknowns[UNKNOWNS + 1];
            start_from_residuals(net, weights, y, span, start, column, differences[column / GROUP_SIZE], false, by_unknowns);
            for (int i = 0; i < UNKNOWNS; i++) all_by_unknowns[i] += by_unknowns[i];
        }
        backward(net, weights);
        add_gradient(net, gradient);
    }
    put_unknowns(net, all_by_unknowns, gradient, local_scratch);
}
