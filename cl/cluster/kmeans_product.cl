// Assignment on a GPU by the tiled product of centres and points, of which only each point's best is kept.
//
// An item watches one quad of points over a slice of the centres, so its results must be one quad wide.
// `packed` are the centres, stored as the points are.

#include "cluster/kmeans.cl"
#include "gemm/product.cl"

#define SLICES (GROUP_SIZE / TILE_VECTORS)

GROUP_KERNEL assign_product(ASSIGN_ARGUMENTS, __global const stored *packed) {
    DECLARE_RESULTS(results);
    __local real4 *scratch = MEMORY_OF(results);
    __local real change_scratch[GROUP_SIZE];
    if (state->stop) return;
    bool changed = false;
    KEEP_LOOP for (int n = get_group_id(0) * TILE_N; n < count; n += get_num_groups(0) * TILE_N) {
        real4 best = -INFINITY, nearest = 0;
        KEEP_LOOP for (int m = 0; m < clusters; m += TILE_M) {
            product(results, (Matrix){packed, clusters, width, false}, (Matrix){points, count, width, false},
                    (Tile){m, n, 0, width}, false);
            const int rows = min(TILE_M, clusters - m);
            FOR_RESULTS(results, first, v, rows, TILE_VECTORS, BATCH_OF(4)) FOR_BATCH(i, row, first, BATCH_OF(4)) {
                if (row >= rows) break;
                const real4 score = RESULT(results, i, row, v) - norms[m + row];
                nearest = score > best ? (real4)(m + row) : nearest;
                best = score > best ? score : best;
            }
        }
        local_barrier();
        const int place = ITEM_SLICE * TILE_VECTORS + ITEM_VECTOR;
        scratch[place] = best, scratch[GROUP_SIZE + place] = nearest;
        local_barrier();
        FOR_SHARE(p, min(TILE_N, count - n)) {
            __local const real *scores = (__local const real *)scratch + p, *indices = scores + 4 * GROUP_SIZE;
            int won = 0;
            for (int i = TILE_N; i < SLICES * TILE_N; i += TILE_N)
                if (scores[i] > scores[won] || (scores[i] == scores[won] && indices[i] < indices[won])) won = i;
            changed |= relabel(labels, n + p, indices[won]);
        }
    }
    note_change(changed, state, change_scratch);
}
