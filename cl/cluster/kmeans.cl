// What the kernels of k-means share.
//
// Points are rows of `stride` values. Centres are rows of `width`, a whole number of vreals, padded with zeros.
// On a GPU the two are equal. `norms` are half the centres' squared lengths, so the nearest centre is the one with
// the largest x·c - norm. A tie goes to the lowest index, and indices are held in reals while they are compared.
//
// Defines: HALF (points are stored as halves).

#include "common/group.cl"
#include "common/stored.cl"

// The codes are LloydStop's, in encogpy/cluster/lloyd.py. Once a run has stopped, the launches still queued do nothing.
enum { RUNNING, CONVERGED, EMPTY_CLUSTER };
typedef struct {
    int stop, iterations, changed;
} State;

#define POINT_ARGUMENTS                                                                                 \
    __global const stored *points, __global const real *weights, __global int *labels, const int count, \
    const int stride, const int is_weighted, __global const real *centres, const int clusters, const int width
#define ASSIGN_ARGUMENTS POINT_ARGUMENTS, __global State *state, __global const real *norms

#define POINT(row) (points + (size_t)min(row, count - 1) * stride)
#define CENTRE(cluster) (centres + (size_t)(cluster) * width)
#define WEIGHT(row) (is_weighted ? weights[row] : R(1.0))

// A CPU's points are not padded, so their last vector runs on into the next row.
#if HALF || (GROUP_SIZE > 1 && VECTOR == 4)
#define load_part(pointer) load_stored(pointer)
#else
#define load_part(pointer) JOIN(vload, VECTOR)(0, pointer)
#endif

// Returns whether the label is a new one. A store that did not wait for the load would stall a GPU far longer.
INLINE bool relabel(__global int *labels, int row, int label) {
    const bool is_new = labels[row] != label;
    if (is_new) labels[row] = label;
    return is_new;
}

INLINE void note_change(bool changed, __global State *state, __local real *scratch) {
    if (group_sum(changed, scratch) > 0 && ITEM == 0) atomic_or(&state->changed, 1);
}
