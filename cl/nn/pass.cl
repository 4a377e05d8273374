// What all engines' training kernels share: their arguments, and which rows a launch covers.
//
// Group g of member m overwrites losses[m][g], and in GRADIENT mode gradients[m][g], with plain sums
// over its rows. Weights and gradients are in the engine's own layout.

#include "nn/counters.cl"

enum { OUTPUTS, LOSS_ONLY, GRADIENT };

// A launch covers up to `count` positions from first + batch · batch_rows, and none from `end` on. `order` is a ring
// of `shuffled` epochs, a power of two or 0, and gives the row at each position. row_weights is [weight_sets][end],
// with no set, one that all members share, or one for each. OUTPUTS mode writes y, and takes one member. `alone` is
// `restrict`, or nothing where others reach the same buffers.
#define PASS_ARGUMENTS(input_type, weight_type, alone)                                            \
    const int mode, const int first, const int count, const int batch_rows, const int end,        \
    const int shuffled, const int weight_sets, __global Counters *counters,                       \
    __global const int *alone order, __global const input_type *alone x, __global real *alone y,  \
    __global const real *alone row_weights, __global const weight_type *alone weights,            \
    __global real *alone losses, __global real *alone gradients
#define PASS_NAMES                                                                                \
    mode, first, count, batch_rows, end, shuffled, weight_sets, counters, order, x, y, row_weights, \
    weights, losses, gradients

typedef struct {
    int first, count;
    __global const int *order;
    __global const real *row_weights;
    int shuffled, weighted;
} Span;

#define BEGIN_PASS() BEGIN_PASS_AS(IS_LEADER)
#define BEGIN_PASS_AS(leads) \
    begin_pass(leads, counters, first, count, batch_rows, end, shuffled, weight_sets, order, row_weights)

INLINE Span span_at(long iteration, int batch, int stop, int first, int count, int batch_rows, int end, int shuffled,
                    int weight_sets, __global const int *order, __global const real *row_weights) {
    first += batch * batch_rows;
    count = stop == RUNNING ? clamp(end - first, 0, count) : 0;
    if (shuffled > 1) order += (iteration & (shuffled - 1)) * end;
    return (Span){first, count, order, row_weights + (weight_sets > 1 ? MEMBER * end : 0), shuffled, weight_sets != 0};
}

INLINE Span begin_pass(bool leads, __global Counters *counters, int first, int count, int batch_rows, int end,
                       int shuffled, int weight_sets, __global const int *order, __global const real *row_weights) {
    counters += MEMBER * COPIES;
    if (leads) counters[SEEN] = counters[LATEST];
    return span_at(counters[LATEST].iteration, counters[LATEST].batch, counters[LATEST].stop, first, count, batch_rows,
                   end, shuffled, weight_sets, order, row_weights);
}

// A tile that reaches past the span repeats the last row, with weight 0.
INLINE size_t row_at(Span span, int index) {
    const int position = span.first + min(index, span.count - 1);
    return span.shuffled ? span.order[position] : position;
}

INLINE real weight_at(Span span, int index) {
    if (index >= span.count) return 0;
    return span.weighted ? span.row_weights[row_at(span, index)] : 1;
}

#define SLOT_OF(group) (MEMBER * get_num_groups(0) + (group))
#define GROUP_SLOT SLOT_OF(get_group_id(0))
