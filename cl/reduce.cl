// Adds up what the groups of a pass left behind.
//
// Weights are `vectors` vreals, and there are `parts` partial gradients of that length. A group is
// `slices` slices of equal size: each slice adds every slices-th part, and the first collects them.

#include "group.cl"
#include "progress.cl"

#define LANES_PER_SLICE (GROUP_SIZE / slices)

// A GPU's groups take turns along the weights. A CPU's lone items each take one unbroken stretch.
#if GROUP_SIZE == 1
#define FOR_EACH_BLOCK(block)                                                            \
    for (int share = CEIL_DIV(vectors, (int)get_num_groups(0)), block = get_group_id(0) * share, \
             stop = min(block + share, vectors); block < stop; block++)
#else
#define FOR_EACH_BLOCK(block) \
    for (int block = get_group_id(0) * LANES_PER_SLICE; block < vectors; block += get_num_groups(0) * LANES_PER_SLICE)
#endif

// All items call this. The first slice's items get element block + ITEM of the sum.
INLINE vreal sum_of_parts(__global const vreal *gradients, int parts, int vectors, int block, int slices,
                          __local vreal *room) {
    const int lanes = LANES_PER_SLICE, index = block + (ITEM & (lanes - 1));
    vreal sum = 0;
    if (index < vectors) {
        _Pragma("unroll 4")
        for (int part = ITEM / lanes; part < parts; part += slices) sum += gradients[(size_t)part * vectors + index];
    }
#if GROUP_SIZE > 1
    room[ITEM] = sum;
    local_barrier();
    if (ITEM < lanes)
        for (int slice = 1; slice < slices; slice++) sum += room[slice * lanes + ITEM];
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

INLINE real sum_of_values(__global const real *values, int count, __local vreal *room) {
    real sum = 0, carry = 0;
    for (int i = ITEM; i < count; i += GROUP_SIZE) add_exactly(&sum, &carry, values[i]);
    return group_sum(sum, (__local real *)room);
}
