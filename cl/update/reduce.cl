// Adds up what the groups of a pass left behind.
//
// Weights are `vectors` vreals, and there are `parts` partial gradients of that length. A group is
// `slices` slices of equal size: each slice adds every slices-th part, and the first collects them.

#include "common/group.cl"
#include "nn/counters.cl"

#define GROUPS ((int)get_num_groups(0))
#define PART_BATCH 8
#define THIS_GROUP ((int)get_group_id(0))

#define LANES_PER_SLICE (GROUP_SIZE / slices)

// A GPU's groups take turns along the weights. A CPU's lone items each take one unbroken stretch.
#if GROUP_SIZE == 1
#define FOR_EACH_BLOCK(block, group)                                                                       \
    for (int share = CEIL_DIV(vectors, GROUPS), block = (group) * share, stop = min(block + share, vectors); \
         block < stop; block++)
#else
#define FOR_EACH_BLOCK(block, group) \
    for (int block = (group) * LANES_PER_SLICE; block < vectors; block += GROUPS * LANES_PER_SLICE)
#endif

// All items call this. The first slice's items get element block + ITEM of the sum.
INLINE vreal sum_of_parts(__global const vreal *gradients, int parts, int vectors, int block, int slices,
                          __local vreal *scratch) {
    const int lanes = LANES_PER_SLICE, index = block + (ITEM & (lanes - 1));
    vreal sum = 0;
#if GROUP_SIZE == 1
    for (int part = 0; part < parts; part++) sum += gradients[(size_t)part * vectors + index];
#else
    // Parts are read in batches with no branch between the loads, so that a batch costs one wait.
    for (int first = ITEM / lanes; first < parts && index < vectors; first += PART_BATCH * slices) {
        vreal batch[PART_BATCH];
        UNROLL for (int i = 0; i < PART_BATCH; i++)
            batch[i] = first + i * slices < parts ? gradients[(size_t)(first + i * slices) * vectors + index] : 0;
        UNROLL for (int i = 0; i < PART_BATCH; i++) sum += batch[i];
    }
    if (slices == 1) return sum;
    scratch[ITEM] = sum;
    local_barrier();
    if (ITEM < lanes)
        for (int slice = 1; slice < slices; slice++) sum += scratch[slice * lanes + ITEM];
    local_barrier();
#endif
    return sum;
}

// Kahan's sum: `carry` keeps what rounding took from `sum`.
INLINE void add_exactly(real *sum, real *carry, real term) {
    const real corrected = term - *carry, next = *sum + corrected;
    *carry = isfinite(next) ? (next - *sum) - corrected : 0;
    *sum = next;
}

INLINE real sum_of_values(__global const real *values, int count, __local vreal *scratch) {
    real sum = 0, carry = 0;
    for (int i = ITEM; i < count; i += GROUP_SIZE) add_exactly(&sum, &carry, values[i]);
    return group_sum(sum, (__local real *)scratch);
}
