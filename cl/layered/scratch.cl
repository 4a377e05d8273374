// The arguments that all kernels of the layer-by-layer engine take, and the scratch through which they hand rows on.

#include "nn/pass.cl"
#include "common/group.cl"
#include "common/stored.cl"
#include "common/half_scale.cl"

// A place in scratch counts columns of `capacity` rows. `matrices` are the weights as the products read them.
#define LAYERED_ARGUMENTS                                                                                 \
    PASS_ARGUMENTS(stored, real, restrict), const int packed_size, const int capacity,                    \
    const int scratch_columns,                                                                            \
    __global stored *all_scratch, __global const stored *matrices, __global uint *largest_delta

typedef struct {
    __global stored *values;
    size_t capacity;
} Scratch;

#define BEGIN_LAYERED()                                                                    \
    const Span span = BEGIN_PASS();                                                        \
    const Scratch scratch = {all_scratch + MEMBER * capacity * scratch_columns, capacity}; \
    weights += MEMBER * packed_size;                                                       \
    matrices += MEMBER * packed_size;                                                      \
    largest_delta += MEMBER

#define PLACE(place) (scratch.values + (place) * scratch.capacity)
#define INPUT_PLACE (-1)

#if HALF
#define DELTA_SCALE scale_for(as_float(*largest_delta))
#else
#define DELTA_SCALE R(1.0)
#endif
