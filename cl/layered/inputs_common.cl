// What the kernels before the first layer share. layered.cl reads the features from scratch, and leaves the derivatives
// by them there, as reals that are scaled like all deltas.

#include "layered/scratch.cl"
#include "encoders/encoder.cl"

// `stride` is the padded width of the features, and `x_width` that of x. `first_parameter` is a place in the weights,
// unless the parameters are a `table`.
#define INPUT_ARGUMENTS                                                                                  \
    LAYERED_ARGUMENTS, const int inputs, const int x_width, const int width, const int stride,           \
    const int features_place, const int by_features_place, const int first_parameter,                    \
    __global const real *restrict constants, __global const int *restrict indices,                       \
    __global const real *restrict table, const int table_size

#ifdef TERMS
#define PARAMETERS (table + MEMBER * table_size)
#else
#define PARAMETERS (weights + first_parameter)
#endif

#define BEGIN_INPUTS() \
    BEGIN_LAYERED();   \
    const Encoder encoder = {inputs, width, constants, indices, PARAMETERS}

// With an encoder, x holds reals in any precision.
#define X_OF(row) ((Reals)x + row_at(span, row) * x_width)
#define BY_FEATURES_OF(row) ((Reals)PLACE(by_features_place) + (size_t)(row) * stride)
