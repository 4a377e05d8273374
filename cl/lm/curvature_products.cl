// The second half of JᵀJ: sums over the rows of products of the factors that curvature_factors.cl left.

#include "gemm/product.cl"
#include "lm/patches.cl"

GROUP_KERNEL curvature_products(PATCH_ARGUMENTS) {
    DECLARE_RESULTS(sums);
    BEGIN_PATCH();
    const Matrix left = {factor_rows + (size_t)patch.left * capacity, patch.rows, capacity, false};
    const Matrix right = {factor_rows + (size_t)patch.right * capacity, patch.columns, capacity, false};
    product(sums, left, right, (Tile){0, 0, start, stop}, false);

    __global vreal *to = (__global vreal *)results;
    const int vectors = CEIL_DIV(patch.columns, VECTOR);
    FOR_RESULTS(sums, first, v, patch.rows, vectors, BATCH_OF(4)) FOR_BATCH(i, m, first, BATCH_OF(4))
        if (m < patch.rows) to[m * (patch.stride / VECTOR) + v] = RESULT(sums, i, m, v);
}
