// Activations whose kind is known only at run time, on up to 16 values. Choosing the function once lets them overlap.

#include "nn/dropout.cl"

#define FOR_VALUES(i) FOR_UP_TO(i, count, 16)

INLINE void activate_batch(int kind, real4 p, vreal *values, const int count) {
#define CASE(number, name, needs_sum) \
    if (kind == number) FOR_VALUES(i) values[i] = activation_##name(false, values[i], p);
    ACTIVATIONS(CASE)
#undef CASE
}

// Multiplies `factors` by the derivatives, for a function that needs its sums.
INLINE void derive_from_sums(int kind, real4 p, const vreal *sums, vreal *factors, const int count) {
#define CASE(number, name, needs_sum) \
    if (kind == number && needs_sum) FOR_VALUES(i) factors[i] *= activation_##name(true, sums[i], p);
    ACTIVATIONS(CASE)
#undef CASE
}

// Replaces outputs with their derivatives, dropout included. It leaves the values of a function that needs its sums.
INLINE void derive_from_outputs(int kind, real4 p, bool drops, Dropout dropout, vreal *values, const int count) {
#define CASE(number, name, needs_sum)                                                                            \
    if (kind == number && !needs_sum && !drops) FOR_VALUES(i) values[i] = activation_##name(true, values[i], p); \
    if (kind == number && !needs_sum && drops) FOR_VALUES(i) values[i] = masked_derivative(dropout, number, values[i], p);
    ACTIVATIONS(CASE)
#undef CASE
}
