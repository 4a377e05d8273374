// Each cluster's sum of its points' offsets from its centre, on a GPU, in a fixed order and with no atomics.
//
// A group takes a part of the points, LANES columns and a BAND of clusters. An item owns one column of one copy of
// those sums in local memory, and the copies take the points in turn. Offsets, unlike the points themselves, stay
// small, and so lose few digits.
//
// Defines: LANES, BAND; BATCH, the points whose loads are in flight together; WIDTH and IS_WEIGHTED, the arguments
// as constants.

#include "cluster/kmeans.cl"

#define COPIES (GROUP_SIZE / LANES)
#if HALF
#define load_one(pointer) vload_half(0, (__global const half *)(pointer))
#else
#define load_one(pointer) (*(pointer))
#endif

// Several lines are read before any is written, so that they wait together. One that repeats takes the newer sum.
#define TOGETHER 4
INLINE void add_to_lines(int count, __local real *sums, int apart, const uint *lines, const real *values) {
    UNROLL for (int first = 0; first < BATCH; first += TOGETHER) {
        real running[TOGETHER];
        FOR_UP_TO(i, count - first, TOGETHER) running[i] = sums[lines[first + i] * apart];
        FOR_UP_TO(i, count - first, TOGETHER) {
            FOR_UP_TO(j, i, TOGETHER) running[i] = lines[first + j] == lines[first + i] ? running[j] : running[i];
            running[i] += values[first + i];
        }
        FOR_UP_TO(i, count - first, TOGETHER) sums[lines[first + i] * apart] = running[i];
    }
}

// Adds `count` points, which lie COPIES apart. The last line of the sums takes what belongs to another band.
INLINE void add_points(int count, __global const stored *values, __global const real *weights,
                       __global const int *labels, __global const real *centres, int first_cluster,
                       __local real *sums, __local real *masses, bool weighs) {
    real offsets[BATCH], row_weights[BATCH];
    uint clusters[BATCH];
    FOR_UP_TO(i, count, BATCH) clusters[i] = labels[i * COPIES];
    FOR_UP_TO(i, count, BATCH) offsets[i] = load_one(values + i * COPIES * WIDTH);
    FOR_UP_TO(i, count, BATCH) row_weights[i] = IS_WEIGHTED ? weights[i * COPIES] : 1;
    FOR_UP_TO(i, count, BATCH) offsets[i] -= centres[clusters[i] * WIDTH];
    FOR_UP_TO(i, count, BATCH) clusters[i] = min(clusters[i] - first_cluster, (uint)BAND), offsets[i] *= row_weights[i];
    add_to_lines(count, sums, GROUP_SIZE, clusters, offsets);
    if (weighs) add_to_lines(count, masses, COPIES, clusters, row_weights);
}

GROUP_KERNEL sum_clusters(POINT_ARGUMENTS, __global State *state, const int is_first, __global real *sums,
                          __global real *masses) {
    __local real item_sums[(BAND + 1) * GROUP_SIZE], copy_masses[(BAND + 1) * COPIES];
    if (state->stop) return;
    const int slices = CEIL_DIV(width, LANES), bands = CEIL_DIV(clusters, BAND), group = get_group_id(0);
    const int first_column = group % slices * LANES, first_cluster = group / slices % bands * BAND;
    const int part = group / slices / bands, parts = get_num_groups(0) / slices / bands;
    const int copy = ITEM / LANES, column = min(first_column + ITEM % LANES, width - 1);
    const bool weighs = first_column + ITEM % LANES == 0;
    for (int i = 0; i <= BAND; i++) item_sums[i * GROUP_SIZE + ITEM] = 0;
    for (int i = 0; weighs && i <= BAND; i++) copy_masses[i * COPIES + copy] = 0;

#define ADD_POINTS(count, row)                                                                              \
    add_points(count, points + (size_t)row * WIDTH + column, weights + row, labels + row, centres + column, \
               first_cluster, item_sums + ITEM, copy_masses + copy, weighs)
    int row = part * BATCH * COPIES + copy;
    KEEP_LOOP for (; row + (BATCH - 1) * COPIES < count; row += parts * BATCH * COPIES) ADD_POINTS(BATCH, row);
    KEEP_LOOP for (; row < count; row += COPIES) ADD_POINTS(1, row);
    local_barrier();

    const int band = min(BAND, clusters - first_cluster), first_line = part * clusters + first_cluster;
    FOR_SHARE(i, band * LANES) {
        if (first_column + i % LANES >= width) continue;
        __global real *to = sums + (size_t)(first_line + i / LANES) * width + first_column + i % LANES;
        real sum = is_first ? 0 : *to;
        for (int c = 0; c < COPIES; c++) sum += item_sums[i / LANES * GROUP_SIZE + c * LANES + i % LANES];
        *to = sum;
    }
    FOR_SHARE(i, first_column == 0 ? band : 0) {
        real mass = is_first ? 0 : masses[first_line + i];
        for (int c = 0; c < COPIES; c++) mass += copy_masses[i * COPIES + c];
        masses[first_line + i] = mass;
    }
}
