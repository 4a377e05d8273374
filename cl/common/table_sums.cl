// The gradient by an encoder's table, which is 0 but for the entries that the rows of a step have reached.
//
// `cells` has ENTRY_WIDTH sums for each entry, and then whether it is listed. `lists` has those entries, segment by
// segment, with room for all and one more. Where the rows reach much of a segment, a GPU lists nothing and sweeps it in
// order instead. Whoever takes the gradient leaves the cells, LISTED and IS_SWEPT at 0.

#include "common/group.cl"
#include "encoders/encoder.cl"
#include "nn/counters.cl"

// A segment's counts. TO_VISIT is its size if it is swept, and else a copy of LISTED that outlasts it.
enum { LISTED, IS_SWEPT, TO_VISIT, COUNTS };

// `starts` are those of the segments, with the number of all entries last.
#define TABLE_SUM_ARGUMENTS                                                                    \
    const int segments, __global const int *restrict starts, __global real *restrict cells,    \
    __global int *restrict lists, __global int *restrict counts

#define BEGIN_TABLE_SUMS()                                 \
    const size_t first_entry = MEMBER * starts[segments];  \
    lists += first_entry + MEMBER * segments;              \
    cells += first_entry * (ENTRY_WIDTH + 1);              \
    counts += MEMBER * segments * COUNTS

#define SIZE_OF(segment) (starts[(segment) + 1] - starts[segment])
#define LIST_OF(segment) (lists + starts[segment] + (segment))
#define COUNT_OF(segment, kind) counts[(segment) * COUNTS + (kind)]
#define SUMS_OF(entry) (cells + (size_t)(entry) * (ENTRY_WIDTH + 1))
#define IS_LISTED(entry) ((__global int *)(SUMS_OF(entry) + ENTRY_WIDTH))
// The i-th of a segment's `visits`.
#define VISITED(segment, i, visits) ((visits) == SIZE_OF(segment) ? starts[segment] + (i) : LIST_OF(segment)[i])

// Counts to each segment's `length`. A CPU has a group for each segment. A GPU's items share all, which differ in size.
#if GROUP_SIZE == 1
#define FOR_VISITS(segment, i, length) \
    KEEP_LOOP for (int segment = get_group_id(0), i = 0, end_ = (length); i < end_; i++)
#else
#define FOR_VISITS(segment, i, length)                                                                   \
    KEEP_LOOP for (int segment = 0, i = get_global_id(0), end_; segment < segments; i -= end_, segment++) \
        KEEP_LOOP for (end_ = (length); i < end_; i += get_global_size(0))
#endif
