// Each cluster's sum of its points' offsets from its centre, on a GPU, in a fixed order and with no atomics.
//
// A group takes a part of the points, LANES columns and a BAND of clusters. An item owns one column of one copy of
// those sums in local memory, and the copies take the points in turn. Offsets, unlike the points themselves, stay
// small, and so lose few digits.
//
// Defines: LANES, BAND, and BATCH: the points whose loads are in flight together.

#include "kmeans.cl"

#define COPIES (GROUP_SIZE / LANES)
#if HALF
#define load_one(pointer) vload_half(0, (__global const half *)(pointer))
#else
#define load_one(pointer) (*(pointer))
#endif

GROUP_KERNEL sum_clusters(POINT_ARGUMENTS, __global State *state, const int is_first, __global real *sums,
                          __global real *masses) {
    // The last line takes what belongs to another band.
    __local real own_sums[BAND + 1][GROUP_SIZE], own_masses[BAND + 1][COPIES];
    if (state->stop) return;
    const int slices = CEIL_DIV(width, LANES), bands = CEIL_DIV(clusters, BAND), group = get_group_id(0);
    const int first_column = group % slices * LANES, first_cluster = group / slices % bands * BAND;
    const int part = group / slices / bands, parts = get_num_groups(0) / slices / bands;
    const int copy = ITEM / LANES, column = min(first_column + ITEM % LANES, width - 1);
    const bool weighs = first_column + ITEM % LANES == 0;
    for (int i = 0; i <= BAND; i++) own_sums[i][ITEM] = 0;
    for (int i = 0; weighs && i <= BAND; i++) own_masses[i][copy] = 0;

    KEEP_LOOP for (int start = part * BATCH * COPIES + copy; start < count; start += parts * BATCH * COPIES) {
        real offsets[BATCH], own_weights[BATCH];
        uint places[BATCH];
        UNROLL for (int i = 0; i < BATCH; i++) {
            const int row = min(start + i * COPIES, count - 1);
            places[i] = labels[row];
            offsets[i] = load_one(points + (uint)(row * width + column));
            own_weights[i] = start + i * COPIES < count ? WEIGHT(row) : 0;
        }
        UNROLL for (int i = 0; i < BATCH; i++) offsets[i] -= centres[places[i] * width + column];
        UNROLL for (int i = 0; i < BATCH; i++) {
            const uint place = min(places[i] - first_cluster, (uint)BAND);
            const real sum = own_sums[place][ITEM], mass = weighs ? own_masses[place][copy] : 0;
            own_sums[place][ITEM] = sum + own_weights[i] * offsets[i];
            if (weighs) own_masses[place][copy] = mass + own_weights[i];
        }
    }
    local_barrier();

    const int band = min(BAND, clusters - first_cluster), first_line = part * clusters + first_cluster;
    FOR_SHARE(i, band * LANES) {
        if (first_column + i % LANES >= width) continue;
        __global real *to = sums + (size_t)(first_line + i / LANES) * width + first_column + i % LANES;
        real sum = is_first ? 0 : *to;
        for (int c = 0; c < COPIES; c++) sum += own_sums[i / LANES][c * LANES + i % LANES];
        *to = sum;
    }
    FOR_SHARE(i, first_column == 0 ? band : 0) {
        real mass = is_first ? 0 : masses[first_line + i];
        for (int c = 0; c < COPIES; c++) mass += own_masses[i][c];
        masses[first_line + i] = mass;
    }
}
