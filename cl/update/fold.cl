// Adds a pass's partial sums to running totals. It serves evaluation, and batches too long for one launch.

#include "update/reduce.cl"

// A pass that computed no gradient has 0 `vectors`. With `restart`, the old totals are dropped.
GROUP_KERNEL fold(const int restart, const int vectors, const int slices, const int loss_parts, const int parts,
                  __global const real *losses, __global const vreal *gradients,
                  __global real *total_loss, __global vreal *total_gradient) {
    __local vreal scratch[GROUP_SIZE];
    gradients += MEMBER * parts * vectors;
    total_gradient += MEMBER * vectors;

    const real loss = sum_of_values(losses + MEMBER * loss_parts, loss_parts, scratch);
    if (IS_LEADER) total_loss[MEMBER] = restart ? loss : total_loss[MEMBER] + loss;

    FOR_EACH_BLOCK(block, THIS_GROUP) {
        const vreal sum = sum_of_parts(gradients, parts, vectors, block, slices, scratch);
        const int i = block + ITEM;
        if (ITEM < LANES_PER_SLICE && i < vectors) total_gradient[i] = restart ? sum : total_gradient[i] + sum;
    }
}
