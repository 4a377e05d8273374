// Assignment by direct distances on a GPU. An item takes POINTS points, and keeps short ones in registers.
//
// Defines: QUADS, the width of a point. A vreal is a quad.

#include "cluster/kmeans.cl"

#define IS_HELD (QUADS <= 16)
#define POINTS (QUADS <= 8 ? 2 : 1)
#define FOR_POINTS(p) UNROLL for (int p = 0; p < POINTS; p++)
#define ROW(p) (start + (p) * GROUP_SIZE + ITEM)

GROUP_KERNEL assign_direct(ASSIGN_ARGUMENTS) {
    __local real scratch[GROUP_SIZE];
    if (state->stop) return;
    bool changed = false;
    const int rows = POINTS * GROUP_SIZE;
    for (int start = get_group_id(0) * rows; start < count; start += get_num_groups(0) * rows) {
        real least[POINTS];
        int nearest[POINTS];
        FOR_POINTS(p) least[p] = INFINITY, nearest[p] = 0;
#if IS_HELD
        real4 held[POINTS][QUADS];
        FOR_POINTS(p) UNROLL for (int q = 0; q < QUADS; q++) held[p][q] = load_part(POINT(ROW(p)) + 4 * q);
#endif
        _Pragma("unroll 2")
        for (int cluster = 0; cluster < clusters; cluster++) {
            __global const real4 *centre = (__global const real4 *)centres + (size_t)cluster * QUADS;
            real sums[POINTS] = {0};
#if IS_HELD
            UNROLL for (int q = 0; q < QUADS; q++) FOR_POINTS(p) {
                const real4 offset = held[p][q] - centre[q];
#else
            for (int q = 0; q < QUADS; q++) FOR_POINTS(p) {
                const real4 offset = load_part(POINT(ROW(p)) + 4 * q) - centre[q];
#endif
                sums[p] = sums[p] + offset.x * offset.x + offset.y * offset.y
                          + offset.z * offset.z + offset.w * offset.w;
            }
            FOR_POINTS(p) if (sums[p] < least[p]) least[p] = sums[p], nearest[p] = cluster;
        }
        FOR_POINTS(p) if (ROW(p) < count) changed |= relabel(labels, ROW(p), nearest[p]);
    }
    note_change(changed, state, scratch);
}
