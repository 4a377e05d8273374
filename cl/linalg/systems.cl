// Many small systems of one shape, each in a lane of a vreal. An item takes VECTOR systems at a time.
//
// Its `scratch_size` vreals of scratch are interleaved with those of the group's other items, so that a GPU reads them
// together. Flags are reals of 0 or 1, and choices are made by selection, because lanes cannot branch apart.

#include "common/group.cl"

#define SYSTEM_ARGUMENTS const int count, const int scratch_size, __global vreal *scratch, __global uchar *ok
#define BEGIN_SYSTEMS() scratch += get_group_id(0) * scratch_size * GROUP_SIZE + ITEM
#define FOR_SYSTEMS(first) \
    for (int first = get_global_id(0) * VECTOR; first < count; first += get_global_size(0) * VECTOR)
#define FOR_LANES(lane, first) for (int lane = 0; lane < min(VECTOR, count - (first)); lane++)
#define SLOT(i) scratch[(i) * GROUP_SIZE]
#define LANE_OF(i, lane) ((__global const real *)&SLOT(i))[lane]
#define FLAG(condition) ((condition) ? (vreal)1 : (vreal)0)
#define IS_FINITE(x) (fabs(x) < (real)INFINITY)

// Copies each system's `size` values to scratch. Lanes past the last system repeat it.
INLINE void load_systems(__global vreal *scratch, __global const real *values, int size, int first, int count) {
    __global const real *lane_values[VECTOR];
    UNROLL for (int lane = 0; lane < VECTOR; lane++) lane_values[lane] = values + min(first + lane, count - 1) * size;
    for (int i = 0; i < size; i++)
        UNROLL for (int lane = 0; lane < VECTOR; lane++) ((__global real *)&SLOT(i))[lane] = lane_values[lane][i];
}

// The answer of a system that failed is NaN.
INLINE void store_systems(__global real *values, __global uchar *ok, __global const vreal *scratch, int size, int first,
                          int count, vreal sound) {
    for (int i = 0; i < size; i++) sound *= FLAG(IS_FINITE(SLOT(i)));
    FOR_LANES(lane, first) {
        const bool is_sound = ok[first + lane] = ((Lanes){sound}).lane[lane] > 0;
        for (int i = 0; i < size; i++) values[(first + lane) * size + i] = is_sound ? LANE_OF(i, lane) : NAN;
    }
}
