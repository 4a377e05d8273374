// The first tile of three products of a square matrix with itself, one for each way that the layered engine
// turns its operands. The host knows the answers.

#include "gemm/product.cl"

#define TRY(index, a_turned, b_turned)                                                                             \
    product(results, (Matrix){values, side, side, a_turned}, (Matrix){values, side, side, b_turned}, tile, false); \
    FOR_RESULTS(results, first, v, TILE_M, TILE_VECTORS, BATCH_OF(4)) FOR_BATCH(i, m, first, BATCH_OF(4))          \
        answers[(index * TILE_M + m) * TILE_VECTORS + v] = RESULT(results, i, m, v)

GROUP_KERNEL product_trial(const int side, __global const stored *values, __global vreal *answers) {
    DECLARE_RESULTS(results);
    const Tile tile = {0, 0, 0, side};
    TRY(0, false, true);
    TRY(1, false, false);
    TRY(2, true, true);
}
