// The steps between a row's inputs and the first layer. A group takes `group_rows` rows, and an item one value at a time.
//
// With HAS_ENCODER, the encoder's file comes before this one.

#include "layered/inputs_common.cl"

#define FOR_VALUES(row, column, columns)                                                                            \
    for (int i = ITEM, top = get_group_id(0) * group_rows, row, column;                                             \
         row = top + i / (columns), column = i % (columns), row < min(top + group_rows, span.count); i += GROUP_SIZE)

#define FEATURES_OF(row) (PLACE(features_place) + (size_t)(row) * stride)
#if HALF
#define AS_STORED(feature) to_halves((float2)(feature, 0))
#else
#define AS_STORED(feature) (feature)
#endif

#if !HAS_ENCODER
#define by_input(encoder, x, by_features, input) (by_features)[input]
#elif !defined(TERMS)
// Here an item keeps to one feature for `item_rows` rows, so that it loads that feature's constants once.
GROUP_KERNEL encode(INPUT_ARGUMENTS, const int group_rows, const int item_rows) {
    BEGIN_INPUTS();
    const int start = get_group_id(0) * group_rows, stop = min(start + group_rows, span.count);
    FOR_SHARE(i, CEIL_DIV(stop - start, item_rows) * stride) {
        const int k = i % stride, top = start + i / stride * item_rows, end_row = min(top + item_rows, stop);
        _Pragma("unroll 2")
        for (int row = top; row < end_row; row++) {
            const real feature = feature_of(encoder, X_OF(row), min(k, width - 1));
            FEATURES_OF(row)[k] = AS_STORED(k < width ? feature : 0);
        }
    }
}
#endif

// `by_inputs` is [members][count][inputs].
GROUP_KERNEL input_gradient(INPUT_ARGUMENTS, const int group_rows, __global real *by_inputs) {
    BEGIN_INPUTS();
    FOR_VALUES(row, input, inputs)
        by_inputs[(MEMBER * count + row) * inputs + input] =
            by_input(encoder, X_OF(row), BY_FEATURES_OF(row), input) / DELTA_SCALE;
}
