// How the products of JᵀJ are shared out. The `depth` rows are cut into parts, each with `size` results of its own.
// A group takes one Patch of one part. `factor_rows` is [factor][capacity].

#include "common/group.cl"

// `rows` factors from `left` on, by `columns` from `right` on. The results are `stride` apart, from `to` on.
typedef struct {
    int left, rows, right, columns, to, stride;
} Patch;

#define PATCH_ARGUMENTS                                                                        \
    const int patch_count, __global const Patch *patches, const int depth, const int capacity, \
    __global const real *restrict factor_rows, const int size, __global real *restrict results

// The group's rows are those from `start` to `stop`.
#define BEGIN_PATCH()                                                                       \
    const int parts = get_num_groups(0) / patch_count, part = get_group_id(0) / patch_count; \
    const Patch patch = patches[get_group_id(0) - part * patch_count];                      \
    const int share = CEIL_DIV(CEIL_DIV(depth, parts), 16) * 16;                            \
    const int start = min(part * share, depth), stop = min(start + share, depth);           \
    results += (size_t)part * size + patch.to
