// row_ops.cl for engines in which a vreal's lanes are neighbouring columns of one row.

#include "common/real.cl"

#define ROW_IS_SHARED
INLINE vreal row_sum(vreal x) { return sum_of_lanes(x); }
INLINE vreal row_max(vreal x) {
    const Lanes values = {x};
    real largest = values.lane[0];
    UNROLL for (int i = 1; i < VECTOR; i++) largest = fmax(largest, values.lane[i]);
    return largest;
}
INLINE vreal column_of(int v) {
    Lanes columns;
    UNROLL for (int i = 0; i < VECTOR; i++) columns.lane[i] = i;
    return columns.vector + (real)(v * VECTOR);
}
#include "nn/row_ops.cl"

// For each lane of vector v of a row: `inside` if it is one of the neurons, `outside` if it is padding.
INLINE vreal by_lane(int neurons, int v, vreal inside, real outside) {
    return column_of(0) < (real)(neurons - v * VECTOR) ? inside : (vreal)outside;
}
