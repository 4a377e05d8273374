// What needs a whole row of a layer: softmax, and the step from the output layer's sums to its deltas.
//
// A Row is `width` vreals, `stride` apart. Their lanes are separate rows, unless the including file
// defines ROW_IS_SHARED and the functions row_max and row_sum, which combine the parts of one row that lie
// in other lanes or items. It also defines the address spaces ROW_SPACE and TARGET_SPACE.

#include "nn/losses.cl"

#ifndef ROW_IS_SHARED
#define row_max(x) (x)
#define row_sum(x) (x)
#define column_of(j) ((vreal)(j))
#endif
#ifndef ROW_LOOP
#define ROW_LOOP KEEP_LOOP
#endif

// A sum that gets no share of a softmax. Minus infinity would give NaN when multiplied by its target, 0.
#define SOFTMAX_PADDING R(-1e38)

typedef struct {
    ROW_SPACE vreal *values;
    int width, stride;
} Row;

#define AT(row, j) (row).values[(j) * (row).stride]
#define ALONG(j, row) ROW_LOOP for (int j = 0; j < (row).width; j++)

// The largest value, and the sum of exp(value - largest) over all the others. Leaving the largest's own
// 1 out keeps the digits that a confident and right answer needs.
INLINE vreal largest_and_rest(Row row, vreal *rest) {
    vreal largest = AT(row, 0), ties = 0, sum = 0;
    ALONG(j, row) largest = fmax(largest, AT(row, j));
    largest = row_max(largest);
    ALONG(j, row) {
        const vreal shifted = AT(row, j) - largest;
        ties += shifted == R(0.0) ? (vreal)1 : (vreal)0;
        sum += shifted == R(0.0) ? (vreal)0 : exp(shifted);
    }
    *rest = row_sum(sum) + (row_sum(ties) - R(1.0));
    return largest;
}

INLINE void softmax(Row row) {
    vreal rest;
    const vreal largest = largest_and_rest(row, &rest), scale = R(1.0) / (R(1.0) + rest);
    ALONG(j, row) AT(row, j) = exp(AT(row, j) - largest) * scale;
}

// The derivatives by a softmax's sums, given those by its outputs. `by_sum` may be either of the others.
INLINE void softmax_pull_back(Row outputs, Row by_output, Row by_sum) {
    vreal mean = 0;
    ALONG(j, outputs) mean += AT(outputs, j) * AT(by_output, j);
    mean = row_sum(mean);
    ALONG(j, outputs) AT(by_sum, j) = AT(outputs, j) * (AT(by_output, j) - mean);
}

INLINE vreal loss_categorical_cross_entropy(int kind, real4 p, Row row, TARGET_SPACE const vreal *targets,
                                            vreal row_weight) {
    vreal rest, lane_targets = 0, loss = 0;
    const vreal largest = largest_and_rest(row, &rest), scale = R(1.0) / (R(1.0) + rest);
    ALONG(j, row) lane_targets += targets[j * row.stride];
    const vreal all_targets = row_sum(lane_targets);
    ALONG(j, row) {
        const vreal shifted = AT(row, j) - largest, target = targets[j * row.stride];
        loss -= target * shifted;
        AT(row, j) = weighted((exp(shifted) * all_targets - target - target * rest) * scale, row_weight);
    }
    return weighted(loss + lane_targets * log1p(rest), row_weight);
}

#ifdef SCALES
#include "nn/image_loss.cl"
#endif

#if LOSS_OUTPUTS
// Where lanes share a row, each takes all of it.
#ifdef ROW_IS_SHARED
#define ELEMENT(space, values, j) (*((space real *)values + j))
#define PUT(j, value) { const Lanes put = {value}; ELEMENT(ROW_SPACE, row.values, j) = put.lane[0]; }
#else
#define ELEMENT(space, values, j) values[(j) * row.stride]  // clang 14 and 15 crash on `(values)[j]`
#define PUT(j, value) AT(row, j) = (value)
#endif

// Hands a loss of whole rows plain arrays, so that it need not know any engine's layout or the activation.
INLINE vreal whole_row_loss(int kind, real4 p, Row row, TARGET_SPACE const vreal *targets, vreal row_weight) {
    kind = LOSS_FROM_SUMS ? COMPETITIVE : kind;  // which passes through
    if (kind == SOFTMAX) softmax(row);
    vreal x[LOSS_OUTPUTS], row_targets[LOSS_TARGETS], derivatives[LOSS_OUTPUTS], mean = 0;
    for (int j = 0; j < LOSS_OUTPUTS; j++) x[j] = activate(kind, ELEMENT(ROW_SPACE, row.values, j), p);
    for (int j = 0; j < LOSS_TARGETS; j++) row_targets[j] = ELEMENT(TARGET_SPACE const, targets, j);
    const vreal loss = JOIN(loss_, LOSS)(x, row_targets, LOSS_PARAMETERS, derivatives);
    for (int j = 0; j < LOSS_OUTPUTS; j++) {
        derivatives[j] *= derivative_at(kind, needs_sum(kind) ? (vreal)ELEMENT(ROW_SPACE, row.values, j) : x[j], p);
        mean += x[j] * derivatives[j];
    }
    ALONG(j, row) AT(row, j) = 0;
    for (int j = 0; j < LOSS_OUTPUTS; j++)
        PUT(j, weighted(kind == SOFTMAX ? x[j] * (derivatives[j] - mean) : derivatives[j], row_weight));
    return weighted(loss / row_sum((vreal)1), row_weight);
}
#endif

// Replaces the output layer's sums with its deltas, and returns the weighted loss. Targets have the row's stride.
INLINE vreal row_loss(int kind, real4 p, Row row, TARGET_SPACE const vreal *targets, vreal row_weight) {
#if LOSS_OUTPUTS
    return whole_row_loss(kind, p, row, targets, row_weight);
#elif LOSS_NEEDS_ROW
    return JOIN(loss_, LOSS)(kind, p, row, targets, row_weight);
#else
    vreal loss = 0, mean = 0;
#ifdef LOSS_BY_KIND
    if (kind == SOFTMAX) return loss_categorical_cross_entropy(kind, p, row, targets, row_weight);
#endif
    if (kind == SOFTMAX) {
        softmax(row);
        ALONG(j, row) {
            vreal by_output = AT(row, j);
            element_loss(kind, p, &by_output, targets[j * row.stride], row_weight);
            mean += AT(row, j) * by_output;
        }
        mean = row_sum(mean);
    }
    ALONG(j, row) {
        vreal delta = AT(row, j);
        loss += element_loss(kind, p, &delta, targets[j * row.stride], row_weight);
        AT(row, j) = kind == SOFTMAX ? AT(row, j) * (delta - mean) : delta;
    }
    return loss;
#endif
}
