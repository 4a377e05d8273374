// Adds b to a. A CPU's group takes a stretch of the elements, and a GPU's item takes one.
//
// Defines: WORD, the elements' type, which is unsigned for integers because only those may wrap; OPERATOR.

#include "common/group.cl"

GROUP_KERNEL add(const int count, const int share, __global WORD *a, __global const WORD *b) {
    const int first = get_group_id(0) * share, end = min(first + share, count);
    for (int i = first + ITEM; i < end; i += GROUP_SIZE) a[i] = a[i] OPERATOR b[i];
}
