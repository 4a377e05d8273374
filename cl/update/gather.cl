// Puts an engine's packed weights back in Encog's order. Each group takes one stretch of them.

#include "common/real.cl"

__kernel void gather(const int count, const int packed_size, __global const int *places,
                     __global const real *packed, __global real *ordered) {
    const size_t member = get_group_id(1);
    const int share = CEIL_DIV(count, (int)get_num_groups(0)), start = get_group_id(0) * share;
    for (int i = start + get_local_id(0); i < min(start + share, count); i += get_local_size(0))
        ordered[member * count + i] = packed[member * packed_size + places[i]];
}
