// The two steps of an encoder whose features are sums over a table's entries. Its file comes before this one.
//
// Many rows reach one entry, and their sum must not depend on who comes first. On a CPU, one group takes all the rows
// of a segment in order. On a GPU the terms are added as whole numbers, for which the order does not matter.
//
// Defines: TERMS and ENTRY_WIDTH.

#include "layered/inputs.cl"
#include "common/table_sums.cl"
#include "update/reduce.cl"

#define FOR_TERMS(t) UNROLL for (int t = 0; t < TERMS; t++)

INLINE void put_features(Encoder encoder, const int *entries, const real *shares, __global stored *features) {
    real sums[ENTRY_WIDTH] = {0};
    FOR_TERMS(t) FOR_ENTRY(f) sums[f] += shares[t] * encoder.parameters[entries[t] * ENTRY_WIDTH + f];
    FOR_ENTRY(f) features[f] = AS_STORED(sums[f]);
}

// A CPU finds the entries of a few rows before it reads any, so that it waits for all of them at once.
#define BLOCK (GROUP_SIZE == 1 ? 16 : 1)
#define FOR_BLOCK(b, top, end) KEEP_LOOP for (int b = 0; b < min(BLOCK, (end) - (top)); b++)

// A group takes `group_rows` rows, and an item one segment of a block of them.
GROUP_KERNEL look_up(INPUT_ARGUMENTS, const int group_rows) {
    BEGIN_INPUTS();
    const int start = get_group_id(0) * group_rows, stop = min(start + group_rows, span.count);
    const int segments = width / ENTRY_WIDTH;
    FOR_SHARE(i, CEIL_DIV(stop - start, BLOCK) * segments) {
        const int top = start + i / segments * BLOCK, segment = i % segments;
        int entries[BLOCK][TERMS];
        real shares[BLOCK][TERMS];
        FOR_BLOCK(b, top, stop) {
            terms_of(encoder, X_OF(top + b), segment, entries[b], shares[b]);
            if (BLOCK > 1) FOR_TERMS(t) fetch_early(encoder.parameters + entries[b][t] * ENTRY_WIDTH, 1);
        }
        FOR_BLOCK(b, top, stop) {
            put_features(encoder, entries[b], shares[b], FEATURES_OF(top + b) + segment * ENTRY_WIDTH);
            for (int k = segment ? stride : width; k < stride; k++) FEATURES_OF(top + b)[k] = 0;
        }
    }
}

// Returns whether any is not 0.
INLINE bool take_derivatives(Reals by_features, int segment, real scale, real *derivatives) {
    bool counts = false;
    FOR_ENTRY(f) counts |= (derivatives[f] = by_features[segment * ENTRY_WIDTH + f] * scale) != 0;
    return counts;
}

#if GROUP_SIZE == 1
GROUP_KERNEL scatter(INPUT_ARGUMENTS, TABLE_SUM_ARGUMENTS) {
    BEGIN_INPUTS();
    BEGIN_TABLE_SUMS(indices);
    int listed = counts[0];
    for (int top = 0; top < span.count; top += BLOCK) {
        int entries[BLOCK][TERMS];
        real shares[BLOCK][TERMS], derivatives[ENTRY_WIDTH];
        FOR_BLOCK(b, top, span.count) {
            terms_of(encoder, X_OF(top + b), segment, entries[b], shares[b]);
            FOR_TERMS(t) fetch_early(SUMS_OF(entries[b][t]), 1);
        }
        FOR_BLOCK(b, top, span.count) {
            if (take_derivatives(BY_FEATURES_OF(top + b), segment, 1 / DELTA_SCALE, derivatives)) FOR_TERMS(t) {
                const int entry = entries[b][t];
                FOR_ENTRY(f) SUMS_OF(entry)[f] += shares[b][t] * derivatives[f];
                // With no branch, since no CPU could foresee it. A list has one place to spare.
                list[listed] = entry, listed += !*IS_LISTED(entry), *IS_LISTED(entry) = true;
            }
        }
    }
    counts[0] = listed;
}
#else
// `sizes` has `parts` sums of the derivatives' sizes. No entry's sum can pass their total, since no share is above 1.
// `wholes` has two words for each of the table's values: the low and the high half of a sum in progress.
#define WHOLE_ARGUMENTS const int parts, __global real *restrict sizes, __global uint *wholes

GROUP_KERNEL measure(INPUT_ARGUMENTS, TABLE_SUM_ARGUMENTS, WHOLE_ARGUMENTS) {
    __local real local_scratch[GROUP_SIZE];
    BEGIN_INPUTS();
    real size = 0;
    for (int i = get_global_id(0); i < span.count * width; i += get_global_size(0))
        size += fabs(BY_FEATURES_OF(i / width)[i % width]);
    size = group_sum(size / DELTA_SCALE, local_scratch);
    if (ITEM == 0) sizes[GROUP_SLOT] = size;
}

// The power of two that brings the total to just under 2^62.
#define SHIFT_FOR(size) (isfinite(size) && (size) > 0 ? 61 - ilogb(size) : 0)
#define WHOLE_OF(entry, f) (wholes + 2 * ((first_entry + (entry)) * ENTRY_WIDTH + (f)))

INLINE void add_whole(__global uint *halves, long term) {
    const uint low = term, before = atomic_add(halves, low);
    atomic_add(halves + 1, (uint)(term >> 32) + (before + low < before));
}

// An item takes one row of one segment.
GROUP_KERNEL scatter(INPUT_ARGUMENTS, TABLE_SUM_ARGUMENTS, WHOLE_ARGUMENTS) {
    __local real local_scratch[GROUP_SIZE];
    __local int group_listed, group_start;
    BEGIN_INPUTS();
    BEGIN_TABLE_SUMS(indices);
    if (ITEM == 0) group_listed = 0;
    const real size = sum_of_values(sizes + MEMBER * parts, parts, local_scratch);
    const int row = PLACE_IN_TEAM, shift = SHIFT_FOR(size);
    int entries[TERMS], is_new = 0;
    real shares[TERMS], derivatives[ENTRY_WIDTH];
    if (row < span.count && take_derivatives(BY_FEATURES_OF(row), segment, 1 / DELTA_SCALE, derivatives)) {
        terms_of(encoder, X_OF(row), segment, entries, shares);
        FOR_TERMS(t) {
            FOR_ENTRY(f) add_whole(WHOLE_OF(entries[t], f), convert_long_sat_rte(ldexp(shares[t] * derivatives[f], shift)));
            is_new |= !atomic_xchg(IS_LISTED(entries[t]), true) << t;
        }
    }
    // The group takes its room in the list at once, because items that all reach for one address would have to queue.
    int place = atomic_add(&group_listed, popcount(is_new));
    local_barrier();
    if (ITEM == 0) group_start = atomic_add(counts, group_listed);
    local_barrier();
    FOR_TERMS(t) if (is_new >> t & 1) list[group_start + place++] = entries[t];
}

// Turns the whole numbers back into reals. The rows of the next launch may need another scale.
GROUP_KERNEL collect(INPUT_ARGUMENTS, TABLE_SUM_ARGUMENTS, WHOLE_ARGUMENTS) {
    __local real local_scratch[GROUP_SIZE];
    BEGIN_TABLE_SUMS(indices);
    const real size = sum_of_values(sizes + MEMBER * parts, parts, local_scratch);
    FOR_LISTED(i, counts[0]) FOR_ENTRY(f) {
        __global uint *halves = WHOLE_OF(list[i], f);
        const real sum = ldexp((real)upsample((int)halves[1], halves[0]), -SHIFT_FOR(size));
        SUMS_OF(list[i])[f] += isfinite(size) ? sum : NAN;
        halves[0] = halves[1] = 0;
    }
}
#endif
