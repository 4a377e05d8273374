// The gradients of all layers in one launch, after layered.cl has left their inputs and deltas in scratch.
//
// The rows are cut into `parts`, each with its own partial gradient. A group takes one tile of one layer
// for one part, and the tiles at the top of a layer also sum its biases.
//
// Defines: SEGMENT, the most rows that are summed one after the other.

#include "layered/layered_common.cl"

// The widths are padded. Filled by encogpy/engines/layered/stages.py.
typedef struct {
    int inputs, outputs, weights, from, deltas;
} Layer;

#define BATCH BATCH_OF(8)
#define TILES_OF(layer) (CEIL_DIV(layer.inputs, TILE_M) * CEIL_DIV(layer.outputs, TILE_N))

GROUP_KERNEL layered_gradient(LAYERED_ARGUMENTS, __global const Layer *layers, const int parts) {
    DECLARE_RESULTS(results);
    BEGIN_LAYERED();
    const int tiles = (int)get_num_groups(0) / parts, part = (int)get_group_id(0) / tiles;
    int index = (int)get_group_id(0) % tiles;
    for (; index >= TILES_OF((*layers)); layers++) index -= TILES_OF((*layers));
    const Layer layer = *layers;

    const int across = CEIL_DIV(layer.outputs, TILE_N), share = CEIL_DIV(CEIL_DIV(span.count, parts), TILE_K) * TILE_K;
    const int start = min(part * share, span.count), stop = min(start + share, span.count);
    Tile tile = {index / across * TILE_M, index % across * TILE_N, start};
    const int rows = min(TILE_M, layer.inputs - tile.m), vectors = min(TILE_N, layer.outputs - tile.n) / VECTOR;
    const int stride = layer.outputs / VECTOR;
    __global vreal *gradient =
        (__global vreal *)(gradients + (MEMBER * parts + part) * packed_size + layer.weights + tile.n);
    const real unscale = 1 / DELTA_SCALE;

#if CAPABILITY
    KEEP_LOOP  // rusticl aborts on this pragma
#endif
    do {
        tile.end_k = min(tile.first_k + SEGMENT, stop);
        product(results, rows_at(layer.from, layer.inputs, true, scratch, x, span),
                rows_at(layer.deltas, layer.outputs, true, scratch, x, span), tile, tile.m == 0);
        const bool fresh = tile.first_k == start;
        FOR_RESULTS(results, first, v, rows, vectors, BATCH) {
            vreal before[BATCH];
            FOR_BATCH(i, m, first, BATCH)
                before[i] = fresh || m >= rows ? (vreal)0 : gradient[(tile.m + m) * stride + v];
            FOR_BATCH(i, m, first, BATCH)
                if (m < rows) gradient[(tile.m + m) * stride + v] = before[i] + RESULT(results, i, m, v) * unscale;
        }
        FOR_SHARE(v, tile.m == 0 ? vectors : 0) {
            __global vreal *bias = gradient + layer.inputs * stride + v;
            *bias = (fresh ? (vreal)0 : *bias) + column_sum(results, v) * unscale;
        }
        tile.first_k = tile.end_k;
    } while (tile.first_k < stop);
}
