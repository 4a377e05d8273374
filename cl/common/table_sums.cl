// The gradient by an encoder's table, which is 0 but for the entries that the rows of a step have reached.
//
// `cells` has ENTRY_WIDTH sums for each entry, and then whether it is listed. `lists` has those entries, segment by
// segment, with room for all and one more. `counts` has a pair for each segment: the length of its list, and how
// many groups have read that. Whoever takes the gradient leaves all of this at 0.

#include "common/group.cl"
#include "encoders/encoder.cl"
#include "nn/counters.cl"

#define TABLE_SUM_ARGUMENTS \
    const int segments, __global real *restrict cells, __global int *restrict lists, __global int *restrict counts

// `starts` are those of the segments, with the number of all entries last.
#define BEGIN_TABLE_SUMS(starts)                                      \
    const int segment = (int)get_group_id(0) % segments;              \
    const size_t first_entry = MEMBER * (starts)[segments];           \
    __global int *list = lists + first_entry + (starts)[segment]      \
                         + MEMBER * segments + segment;               \
    cells += first_entry * (ENTRY_WIDTH + 1);                         \
    counts += 2 * (MEMBER * segments + segment)

#define SUMS_OF(entry) (cells + (size_t)(entry) * (ENTRY_WIDTH + 1))
#define IS_LISTED(entry) ((__global int *)(SUMS_OF(entry) + ENTRY_WIDTH))

// The groups of a segment share its list.
#define TEAM ((int)get_num_groups(0) / segments)
#define PLACE_IN_TEAM ((int)get_group_id(0) / segments * GROUP_SIZE + ITEM)
#define FOR_LISTED(i, count) KEEP_LOOP for (int i = PLACE_IN_TEAM; i < (count); i += TEAM * GROUP_SIZE)
