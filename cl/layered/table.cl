// The two steps of an encoder whose features are sums over a table's entries. Its file comes before this one.
//
// Many rows reach one entry, and their sum must not depend on who comes first. On a CPU, one group takes all the rows
// of a segment in order. On a GPU the terms are added as whole numbers, for which the order does not matter.
//
// Defines: TERMS and ENTRY_WIDTH, and SIDES, which is 2 if that divides TERMS, and else 1.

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

#if GROUP_SIZE == 1
// Returns whether any is not 0.
INLINE bool take_derivatives(Reals by_features, int segment, real scale, real *derivatives) {
    bool counts = false;
    FOR_ENTRY(f) counts |= (derivatives[f] = by_features[segment * ENTRY_WIDTH + f] * scale) != 0;
    return counts;
}

GROUP_KERNEL scatter(INPUT_ARGUMENTS, TABLE_SUM_ARGUMENTS) {
    BEGIN_INPUTS();
    BEGIN_TABLE_SUMS();
    const int segment = get_group_id(0);
    __global int *list = LIST_OF(segment);
    int listed = COUNT_OF(segment, LISTED);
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
    COUNT_OF(segment, LISTED) = COUNT_OF(segment, TO_VISIT) = listed;
}
#else
// `sizes` has `parts` sums of the derivatives' sizes. No entry's sum can pass their total, since no share is above 1.
// `wholes` has a sum in progress for each of the table's values. A segment of up to `most_swept` entries is swept.
#define WHOLE_ARGUMENTS const int parts, __global real *restrict sizes, __global long *wholes, const int most_swept

GROUP_KERNEL measure(INPUT_ARGUMENTS, TABLE_SUM_ARGUMENTS, WHOLE_ARGUMENTS) {
    __local real local_scratch[GROUP_SIZE];
    BEGIN_INPUTS();
    const uint values = span.count * width, apart = get_global_size(0);
    real size = 0;
    for (uint first = get_global_id(0); first < values; first += PART_BATCH * apart) {
        real batch[PART_BATCH];
        UNROLL for (uint b = 0, i = first; b < PART_BATCH; b++, i += apart)
            batch[b] = i < values ? BY_FEATURES_OF(i / width)[i % width] : 0;
        UNROLL for (int b = 0; b < PART_BATCH; b++) size += fabs(batch[b]);
    }
    size = group_sum(size / DELTA_SCALE, local_scratch);
    if (ITEM == 0) sizes[GROUP_SLOT] = size;
}

// The power of two that brings the total to just under 2^62.
#define SHIFT_FOR(size) (isfinite(size) && (size) > 0 ? 61 - ilogb(size) : 0)
#define WHOLE_OF(entry, f) (wholes + (first_entry + (entry)) * ENTRY_WIDTH + (f))

INLINE void add_whole(__global long *whole, long term) {
#if CAPABILITY
    asm volatile("red.global.add.u64 [%0], %1;" : : "l"((size_t)whole), "l"(term));
#else
    __global uint *halves = (__global uint *)whole;
    const uint low = term, before = atomic_add(halves, low);
    atomic_add(halves + 1, (uint)(term >> 32) + (before + low < before));
#endif
}

// An item takes one feature of a row, and every SIDES-th of its terms. Neighbouring items then add to neighbouring
// sums, which memory does in one go.
GROUP_KERNEL scatter(INPUT_ARGUMENTS, TABLE_SUM_ARGUMENTS, WHOLE_ARGUMENTS) {
    __local real local_scratch[GROUP_SIZE];
    BEGIN_INPUTS();
    BEGIN_TABLE_SUMS();
    const real size = sum_of_values(sizes + MEMBER * parts, parts, local_scratch), unscale = 1 / DELTA_SCALE;
    const int shift = SHIFT_FOR(size);
    KEEP_LOOP for (uint i = get_global_id(0); i < (uint)span.count * width * SIDES; i += get_global_size(0)) {
        const uint f = i % ENTRY_WIDTH, side = i / ENTRY_WIDTH % SIDES, pair = i / (ENTRY_WIDTH * SIDES);
        const int row = pair / segments, segment = pair % segments;
        const real derivative = ldexp(BY_FEATURES_OF(row)[segment * ENTRY_WIDTH + f] * unscale, shift);
        int entries[TERMS];
        real shares[TERMS];
        terms_of(encoder, X_OF(row), segment, entries, shares);
        if (derivative != 0) UNROLL for (int t = 0; t < TERMS; t += SIDES) {
            const int near = entries[t], far = entries[t + SIDES - 1];
            const real near_share = shares[t], far_share = shares[t + SIDES - 1], share = side ? far_share : near_share;
            // A sum that is not 0 is all that `collect` needs, to mark it as not finite.
            const long term = isfinite(size) ? convert_long_sat_rte(share * derivative) : 1;
            add_whole(WHOLE_OF(side ? far : near, f), term);
        }
    }
}

// For the segments that are not swept. An item takes one row of one segment.
GROUP_KERNEL list_entries(INPUT_ARGUMENTS, TABLE_SUM_ARGUMENTS, WHOLE_ARGUMENTS) {
    __local int group_listed, group_start;
    BEGIN_INPUTS();
    BEGIN_TABLE_SUMS();
    const int segment = (int)get_group_id(0) % segments, row = (int)get_group_id(0) / segments * GROUP_SIZE + ITEM;
    if (SIZE_OF(segment) <= most_swept) return;
    if (ITEM == 0) group_listed = 0;
    local_barrier();
    int entries[TERMS], is_new = 0;
    real shares[TERMS];
    if (row < span.count) {
        terms_of(encoder, X_OF(row), segment, entries, shares);
        FOR_TERMS(t) is_new |= !atomic_xchg(IS_LISTED(entries[t]), true) << t;
    }
    // The group takes its room in the list at once, because items that all reach for one address would have to queue.
    int place = atomic_add(&group_listed, popcount(is_new));
    local_barrier();
    if (ITEM == 0) group_start = atomic_add(&COUNT_OF(segment, LISTED), group_listed);
    local_barrier();
    FOR_TERMS(t) if (is_new >> t & 1) LIST_OF(segment)[group_start + place++] = entries[t];
}

// Turns the whole numbers back into reals. The rows of the next launch may need another scale.
GROUP_KERNEL collect(INPUT_ARGUMENTS, TABLE_SUM_ARGUMENTS, WHOLE_ARGUMENTS) {
    __local real local_scratch[GROUP_SIZE];
    BEGIN_TABLE_SUMS();
    const real size = sum_of_values(sizes + MEMBER * parts, parts, local_scratch);
#define VISITS(segment) (SIZE_OF(segment) <= most_swept ? SIZE_OF(segment) : COUNT_OF(segment, LISTED))
    FOR_VISITS(segment, i, VISITS(segment) * ENTRY_WIDTH) {
        const int entry = VISITED(segment, i / ENTRY_WIDTH, VISITS(segment)), f = i % ENTRY_WIDTH;
        const long whole = *WHOLE_OF(entry, f);
        const real before = SUMS_OF(entry)[f];
        if (whole) SUMS_OF(entry)[f] = isfinite(size) ? before + ldexp((real)whole, -SHIFT_FOR(size)) : NAN;
        if (whole) *WHOLE_OF(entry, f) = 0;
    }
    if (get_group_id(0) == 0) FOR_SHARE(segment, segments) {
        COUNT_OF(segment, IS_SWEPT) |= SIZE_OF(segment) <= most_swept;
        COUNT_OF(segment, TO_VISIT) = COUNT_OF(segment, IS_SWEPT) ? SIZE_OF(segment) : COUNT_OF(segment, LISTED);
    }
}
#endif
