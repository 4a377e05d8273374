// What an encoder's file includes first. The `layered` engines build that file with VECTOR 1, and call these from it:
//
//     real feature_of(Encoder encoder, Reals x, int feature)
//         One feature of the row x.
//     real by_input(Encoder encoder, Reals x, Reals by_features, int input)
//         The derivative by one input of the row, given those by its features.
//
// A file with parameters also has the kernel `encoder_gradient`. It gets one by including layered/encoder_gradient.cl
// last, which suits parameters that most rows reach. The reference is encogpy/nn/encoders/encoder.py.
//
// An encoder with a table gets the defines TERMS and ENTRY_WIDTH. Its indices begin with the table's starts. It needs no
// kernel, and has this in place of `feature_of`:
//
//     void terms_of(Encoder encoder, Reals x, int segment, int *entries, real *shares)
//         The TERMS entries that the row reaches in a segment, and its share of each.

#include "common/real.cl"

typedef __global const real *Reals;

#define FOR_ENTRY(f) UNROLL for (int f = 0; f < ENTRY_WIDTH; f++)

// `constants` and `indices` are those of its KernelCode. `parameters` are one member's blocks, one after the other.
typedef struct {
    int inputs, width;
    Reals constants;
    __global const int *indices;
    Reals parameters;
} Encoder;
