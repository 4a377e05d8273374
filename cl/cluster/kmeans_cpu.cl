// Assignment and sums on a CPU, in one pass over the points.
//
// A tile of STRIP vectors of points is transposed, so that each lane is a point. A block of centres is then measured
// against it in registers. Each group adds to its own sums, which are of the points' offsets from their centres.
//
// Defines: STRIP, and EXPANDED (distances come from a matrix product, not from differences).

#include "cluster/kmeans.cl"
#include "common/transpose.cl"

#define BLOCK (EXPANDED ? 6 : 4)
#define TILE_ROWS (STRIP * VECTOR)
#define FOR_STRIP(s) UNROLL for (int s = 0; s < STRIP; s++)
#define FOR_BLOCK(i) UNROLL for (int i = 0; i < BLOCK; i++)

INLINE void turn_tile(__global vreal *tile, __global const real *points, int count, int stride, int start) {
    for (int s = 0; s < STRIP; s++) for (int j = 0; j < stride; j += VECTOR) {
        vreal square[VECTOR];
        UNROLL for (int i = 0; i < VECTOR; i++) square[i] = load_part(POINT(start + s * VECTOR + i) + j);
        transpose(square);
        UNROLL for (int i = 0; i < VECTOR; i++) tile[(j + i) * STRIP + s] = square[i];
    }
}

// The next tile is asked for a little at a time, while the arithmetic units are busy.
INLINE void find_nearest(Lanes *nearest, __global const vreal *tile, int stride, __global const real *centres,
                         int clusters, int width, __global const real *norms, __global const real *next) {
    const int share = CEIL_DIV(TILE_ROWS * stride, CEIL_DIV(clusters, BLOCK));
    vreal least[STRIP];
    FOR_STRIP(s) least[s] = INFINITY, nearest[s].vector = 0;
    for (int first = 0; first < clusters; first += BLOCK, next += share) {
        fetch_early(next, share);
        __global const real *block_centres[BLOCK];
        vreal sums[BLOCK][STRIP];
        FOR_BLOCK(i) {
            const int cluster = min(first + i, clusters - 1);
            block_centres[i] = CENTRE(cluster);
            FOR_STRIP(s) sums[i][s] = EXPANDED ? norms[cluster] : 0;
        }
        _Pragma("unroll 2")
        for (long j = 0; j < stride; j++) FOR_BLOCK(i) FOR_STRIP(s) {
            const vreal x = tile[j * STRIP + s], difference = x - block_centres[i][j];
            if (EXPANDED) sums[i][s] -= x * block_centres[i][j];
            else sums[i][s] += difference * difference;
        }
        FOR_BLOCK(i) FOR_STRIP(s) {
            nearest[s].vector = sums[i][s] < least[s] ? (vreal)(first + i) : nearest[s].vector;
            least[s] = sums[i][s] < least[s] ? sums[i][s] : least[s];
        }
    }
}

GROUP_KERNEL assign_and_sum(ASSIGN_ARGUMENTS, const int is_first, __global vreal *sums, __global real *masses,
                            __global vreal *tile) {
    if (state->stop) return;
    const size_t part = get_group_id(0);
    const int vectors = width / VECTOR, share = CEIL_DIV(count, (int)get_num_groups(0) * TILE_ROWS) * TILE_ROWS;
    tile += part * width * STRIP, sums += part * clusters * vectors, masses += part * clusters;
    for (int i = 0; is_first && i < clusters * vectors; i++) sums[i] = 0;
    for (int i = 0; is_first && i < clusters; i++) masses[i] = 0;

    bool changed = false;
    for (int start = part * share, stop = min(start + share, count); start < stop; start += TILE_ROWS) {
        Lanes nearest[STRIP];
        turn_tile(tile, points, count, stride, start);
        find_nearest(nearest, tile, stride, centres, clusters, width, norms, POINT(start + TILE_ROWS));
        for (int row = start; row < min(start + TILE_ROWS, stop); row++) {
            const int label = ((const real *)nearest)[row - start];
            const real weight = WEIGHT(row);
            __global const real *point = POINT(row);
            __global const vreal *centre = (__global const vreal *)CENTRE(label);
            __global vreal *sum = sums + label * vectors;
            changed |= relabel(labels, row, label);
            masses[label] += weight;
            KEEP_LOOP for (int v = 0; v < vectors; v++) sum[v] += weight * (load_part(point + v * VECTOR) - centre[v]);
        }
    }
    note_change(changed, state, 0);
}
