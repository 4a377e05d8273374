// The second half of JᵀJ: sums over the rows of products of the factors that curvature_factors.cl left.
//
// The `depth` rows are cut into parts, each with `size` results of its own. A group takes one Patch of one part.

#include "gemm/product.cl"

// `rows` factors from `left` on, by `columns` from `right` on. The results are `stride` apart, from `to` on.
typedef struct {
    int left, rows, right, columns, to, stride;
} Patch;

GROUP_KERNEL curvature_products(const int patch_count, __global const Patch *patches, const int depth,
                                const int capacity, __global const real *factor_rows, const int size,
                                __global real *results) {
    DECLARE_RESULTS(sums);
    const int parts = get_num_groups(0) / patch_count, part = get_group_id(0) / patch_count;
    const Patch patch = patches[get_group_id(0) - part * patch_count];
    const int share = CEIL_DIV(CEIL_DIV(depth, parts), 16) * 16, start = min(part * share, depth);

    const Matrix left = {factor_rows + (size_t)patch.left * capacity, patch.rows, capacity, false};
    const Matrix right = {factor_rows + (size_t)patch.right * capacity, patch.columns, capacity, false};
    product(sums, left, right, (Tile){0, 0, start, min(start + share, depth)}, false);

    __global vreal *to = (__global vreal *)(results + (size_t)part * size + patch.to);
    const int vectors = CEIL_DIV(patch.columns, VECTOR);
    FOR_RESULTS(sums, first, v, patch.rows, vectors, BATCH_OF(4)) FOR_BATCH(i, m, first, BATCH_OF(4))
        if (m < patch.rows) to[m * (patch.stride / VECTOR) + v] = RESULT(sums, i, m, v);
}
