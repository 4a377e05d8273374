// The training kernel for any stack of dense layers on any device.
//
// Each group takes tiles of rows through layer_steps.cl, in its own stretch of `scratch`. Gradients are in
// Encog's order, and a group's items share out their weights.

#include "wired/layer_steps.cl"

INLINE void add_gradient(Layer layer, __global real *gradient, __global const vreal *tile, int columns) {
    FOR_SHARE(i, layer.outputs * (layer.inputs + 1)) {
        const int j = i / (layer.inputs + 1), k = i - j * (layer.inputs + 1);
        vreal sum = 0;
        for (int column = 0; column < columns; column++)
            sum += PLACE(layer.to + j)[column] * (k < layer.inputs ? PLACE(layer.from + k)[column] : (vreal)1);
        gradient[layer.weights + i] += sum_of_lanes(sum);
    }
    global_barrier();
}

// Scratch holds `neurons` places for each group: the inputs first, and last the targets and a row weight.
GROUP_KERNEL general(PASS_ARGUMENTS(real, real, restrict), const int layer_count, __global const Layer *layers,
                     __global const real4 *parameters, const int packed_size, const int neurons,
                     const int columns, __global vreal *scratch) {
    __local real local_scratch[GROUP_SIZE];
    const Span span = BEGIN_PASS();
    const Layer last = layers[layer_count - 1];
    const int rows = columns * VECTOR;
    __global vreal *tile = scratch + GROUP_SLOT * neurons * columns;
    __global vreal *targets = PLACE(neurons - 1 - last.outputs), *tile_weights = PLACE(neurons - 1);
    __global real *gradient = gradients + GROUP_SLOT * packed_size;
    weights += MEMBER * packed_size;

    FOR_SHARE(i, mode == GRADIENT ? packed_size : 0) gradient[i] = 0;
    vreal loss = 0;
    for (int start = get_group_id(0) * rows; start < span.count; start += get_num_groups(0) * rows) {
        gather_rows(tile, layers[0].inputs, targets, mode == OUTPUTS ? 0 : last.outputs, tile_weights, x, y, span,
                    start, rows);
        global_barrier();

        for (int l = 0; l < layer_count; l++)
            forward(layers[l], parameters[l], l < layer_count - 1 || mode == OUTPUTS, weights, tile, columns);

        if (mode == OUTPUTS) {
            scatter_outputs(y, PLACE(last.to), last.outputs, span, start, rows);
        } else {
            FOR_SHARE(column, columns)
                loss += row_loss(last.kind, parameters[layer_count - 1], ROW(last.to, last.outputs, column),
                                 targets + column, tile_weights[column]);
        }
        global_barrier();

        for (int l = mode == GRADIENT ? layer_count - 1 : -1; l >= 0; l--) {
            add_gradient(layers[l], gradient, tile, columns);
            if (l > 0) backward(layers[l], layers[l - 1], parameters[l - 1], weights, tile, columns, 0);
        }
    }
    const real group_loss = group_sum(sum_of_lanes(loss), local_scratch);
    if (ITEM == 0) losses[GROUP_SLOT] = group_loss;
}
