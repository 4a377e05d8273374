// What needs a whole row of a layer: softmax, and the step from the output layer's sums to its deltas.
//
// A row is `width` values, `stride` apart. Where a vreal is a vector, its lanes are separate rows.
// The including file defines ROW_SPACE, the address space of rows, and TARGET_SPACE, that of targets.

#include "losses.cl"

typedef struct {
    ROW_SPACE vreal *values;
    int width, stride;
} Row;

#define AT(row, j) (row).values[(j) * (row).stride]

// The largest value, and the sum of exp(value - largest) over all the others. Leaving the largest's own
// 1 out keeps the digits that a confident and right answer needs.
INLINE vreal largest_and_rest(Row row, vreal *rest) {
    vreal largest = AT(row, 0), ties = -1, sum = 0;
    for (int j = 1; j < row.width; j++) largest = fmax(largest, AT(row, j));
    for (int j = 0; j < row.width; j++) {
        const vreal shifted = AT(row, j) - largest;
        ties += shifted == R(0.0) ? (vreal)1 : (vreal)0;
        sum += shifted == R(0.0) ? (vreal)0 : exp(shifted);
    }
    *rest = sum + ties;
    return largest;
}

INLINE void softmax(Row row) {
    vreal rest;
    const vreal largest = largest_and_rest(row, &rest), scale = R(1.0) / (R(1.0) + rest);
    for (int j = 0; j < row.width; j++) AT(row, j) = exp(AT(row, j) - largest) * scale;
}

// Replaces a softmax's outputs with the derivatives by its sums, given those by its outputs.
INLINE void softmax_pull_back(Row outputs, Row by_output) {
    vreal mean = 0;
    for (int j = 0; j < outputs.width; j++) mean += AT(outputs, j) * AT(by_output, j);
    for (int j = 0; j < outputs.width; j++) AT(outputs, j) *= AT(by_output, j) - mean;
}

INLINE vreal loss_categorical_cross_entropy(Row row, TARGET_SPACE const vreal *targets, vreal row_weight) {
    vreal rest, target_sum = 0, loss = 0;
    const vreal largest = largest_and_rest(row, &rest), scale = R(1.0) / (R(1.0) + rest);
    for (int j = 0; j < row.width; j++) target_sum += targets[j * row.stride];
    for (int j = 0; j < row.width; j++) {
        const vreal shifted = AT(row, j) - largest, target = targets[j * row.stride];
        loss -= target * shifted;
        AT(row, j) = weighted((exp(shifted) * target_sum - target - target * rest) * scale, row_weight);
    }
    return weighted(loss + target_sum * log1p(rest), row_weight);
}

// Replaces the output layer's sums with its deltas, and returns the weighted loss. Targets have the row's stride.
INLINE vreal row_loss(int kind, real4 p, Row row, TARGET_SPACE const vreal *targets, vreal row_weight) {
#if LOSS_NEEDS_ROW
    return JOIN(loss_, LOSS)(row, targets, row_weight);
#else
    vreal loss = 0, mean = 0;
    if (kind == SOFTMAX) {
        softmax(row);
        for (int j = 0; j < row.width; j++) {
            vreal by_output = AT(row, j);
            element_loss(kind, p, &by_output, targets[j * row.stride], row_weight);
            mean += AT(row, j) * by_output;
        }
    }
    for (int j = 0; j < row.width; j++) {
        vreal delta = AT(row, j);
        loss += element_loss(kind, p, &delta, targets[j * row.stride], row_weight);
        AT(row, j) = kind == SOFTMAX ? AT(row, j) * (delta - mean) : delta;
    }
    return loss;
#endif
}
