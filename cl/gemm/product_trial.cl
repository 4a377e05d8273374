// The first tile of three products of a square matrix with itself, one for each way that the layered engine
// turns its operands. The host knows the answers.

#include "gemm/product.cl"

#define TRY(index, a_turned, b_turned)                                                                         \
    product(scratch, (Matrix){values, side, side, a_turned}, (Matrix){values, side, side, b_turned}, tile, false); \
    FOR_SHARE(i, TILE_M * TILE_VECTORS)                                                                        \
        results[index * TILE_M * TILE_VECTORS + i] = RESULT(scratch, i / TILE_VECTORS, i % TILE_VECTORS)

GROUP_KERNEL product_trial(const int side, __global const stored *values, __global vreal *results) {
    TILE_SCRATCH(scratch);
    const Tile tile = {0, 0, 0, side};
    TRY(0, false, true);
    TRY(1, false, false);
    TRY(2, true, true);
}
