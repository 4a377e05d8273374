// The training kernel for a loss on derivatives by the inputs, on any device.
//
// Defines: LOSS_FORMULAS, which has `loss_traced` as cl/nn/losses.cl describes, and those of layers.cl.

#include "jets/layers.cl"

LOSS_FORMULAS

GROUP_KERNEL jets(PASS_ARGUMENTS(real, real, restrict), NETWORK_ARGUMENTS) {
    __local real local_scratch[GROUP_SIZE];
    const Span span = BEGIN_PASS();
    DECLARE_NETWORK(net);
    __global real *gradient = gradients + GROUP_SLOT * packed_size;
    weights += MEMBER * packed_size;

    FOR_SHARE(i, mode == GRADIENT ? packed_size : 0) gradient[i] = 0;
    global_barrier();
    vreal loss = 0, by_unknowns[UNKNOWNS + 1] = {0};  // C has no empty arrays
    FOR_TILES(start) {
        load_inputs(net, x, span, start);
        forward(net, weights);
        FOR_SHARE(column, COLUMNS) {
            const vreal row_weight = weights_in(span, start, column);
            vreal values[LOSS_ARGUMENTS], targets[Y_COLUMNS], by_values[LOSS_ARGUMENTS];
            take_arguments(net, weights, column, values);
            take_targets(y, span, start, column, targets);
            loss += weighted(loss_traced(values, targets, (real4)0, by_values), row_weight);
            for (int i = 0; i < UNKNOWNS; i++) by_unknowns[i] += weighted(by_values[JET_SIZE + i], row_weight);
            start_deltas(net, column, by_values, row_weight);
        }
        if (mode == GRADIENT) {
            backward(net, weights);
            add_gradient(net, gradient);
        }
    }
    const real group_loss = group_sum(sum_of_lanes(loss), local_scratch);
    if (ITEM == 0) losses[GROUP_SLOT] = group_loss;
    if (mode == GRADIENT) put_unknowns(net, by_unknowns, gradient, local_scratch);
}
