// Products of real matrices, which are row-major with rows of whole vreals, one after the other. A group takes a tile.

#include "gemm/product.cl"

// A CPU writes into the host's own array, which may not be aligned to a vector.
#if SCHEDULE == CPU_SCHEDULE
#define STORE(value, index, c) JOIN(vstore, VECTOR)(value, index, c)
#else
#define STORE(value, index, c) (((__global vreal *)(c))[index] = (value))
#endif

GROUP_KERNEL tiled_product(const int count, const int rows, const int depth, const int vectors, __global const real *a,
                           __global const real *b, __global real *c) {
    DECLARE_RESULTS(results);
    const int across = CEIL_DIV(vectors, TILE_VECTORS), down = CEIL_DIV(rows, TILE_M), group = get_group_id(0);
    const int matrix = group / across / down, columns = vectors * VECTOR;
    const Tile tile = {group / across % down * TILE_M, group % across * TILE_N, 0, depth};
    product(results, (Matrix){a + matrix * rows * depth, rows, depth, false},
            (Matrix){b + matrix * depth * columns, depth, columns, true}, tile, false);
    c += (matrix * rows + tile.m) * columns + tile.n;
    const int height = min(TILE_M, rows - tile.m), width = min(TILE_VECTORS, vectors - tile.n / VECTOR);
    FOR_RESULTS(results, first, v, height, width, BATCH_OF(4)) FOR_BATCH(i, m, first, BATCH_OF(4))
        if (m < height) STORE(RESULT(results, i, m, v), m * vectors + v, c);
}
