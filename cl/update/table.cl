// The update of an encoder's table. It follows update.cl's, and moves only the values whose gradient is not 0, so it
// costs what the rows have reached and not what the table holds.
//
// For the same reason no snapshot copies the table. An entry's record keeps what it was before its last move, and before
// its first move in this burst. encogpy/optim/on_table.py has the same layout.
//
// Defines: ENTRY_WIDTH, and those of step.cl, with VECTOR 1.

#include "update/step.cl"
#include "common/table_sums.cl"

// A record has so many rows of ENTRY_WIDTH, and then two whole numbers in the room of a real each.
enum { STATE, PREVIOUS = RULE_STATES, SAVED_WEIGHT, SAVED_STATE, RECORD_ROWS = SAVED_STATE + RULE_STATES };
enum { MOVED_AT = RECORD_ROWS * ENTRY_WIDTH, SAVED_IN, RECORD_SIZE };

#define FIELD(row, f) record[(row) * ENTRY_WIDTH + (f)]
#define STAMP(place) (*(__global int *)(record + (place)))

// It may run again, or after a pass alone: it then only clears the sums.
GROUP_KERNEL update_table(TABLE_SUM_ARGUMENTS, __global const int *starts, __global real *restrict table,
                          __global real *restrict records, const int role, __global const int *burst,
                          __global const Settings *all_settings, __global const Counters *counters,
                          __global real *penalties, const int penalty_shares) {
    __local int listed;
    BEGIN_TABLE_SUMS(starts);
    if (ITEM == 0) {
        listed = atomic_add(counts, 0);
        mem_fence(CLK_GLOBAL_MEM_FENCE);
        if (atomic_inc(counts + 1) == TEAM - 1) atomic_xchg(counts, 0), atomic_xchg(counts + 1, 0);
    }
    local_barrier();
    const Settings settings = all_settings[MEMBER];
    const Counters before = counters[MEMBER * COPIES + SEEN], after = counters[MEMBER * COPIES + LATEST];
    Decision decision = {0};
    plan_step(&decision, before, &settings);
    decision.step.loss_rose = after.last_step_loss > before.last_step_loss;

    bool is_finite = true;
    FOR_LISTED(i, listed) {
        const int entry = list[i];
        __global real *weights = table + (first_entry + entry) * ENTRY_WIDTH;
        __global real *record = records + (first_entry + entry) * RECORD_SIZE;
#if GROUP_SIZE == 1
        const int coming = list[min(i + 16, listed - 1)];
        fetch_early(records + (first_entry + coming) * RECORD_SIZE, RECORD_SIZE);
        fetch_early(records + (first_entry + coming + 1) * RECORD_SIZE - 1, 1);
        fetch_early(table + (first_entry + coming) * ENTRY_WIDTH, 1);
        fetch_early(SUMS_OF(coming), 1);
#endif
        const bool moves = after.steps > before.steps, saves = moves && STAMP(SAVED_IN) != *burst;
        FOR_ENTRY(f) {
            const real weight = weights[f], sum = SUMS_OF(entry)[f];
            real state[RULE_STATES + 1];  // C has no empty arrays
            for (int s = 0; s < RULE_STATES; s++) state[s] = FIELD(STATE + s, f);
            if (saves) FIELD(SAVED_WEIGHT, f) = weight;
            if (saves) for (int s = 0; s < RULE_STATES; s++) FIELD(SAVED_STATE + s, f) = state[s];
            if (moves) FIELD(PREVIOUS, f) = weight;
            if (moves && sum != 0) {
                is_finite &= isfinite(weights[f] = moved_weight(weight, role, sum, state, &decision, &settings)) != 0;
                for (int s = 0; s < RULE_STATES; s++) FIELD(STATE + s, f) = state[s];
            }
            SUMS_OF(entry)[f] = 0;
        }
        if (moves) STAMP(MOVED_AT) = after.steps, STAMP(SAVED_IN) = *burst;
        *IS_LISTED(entry) = false;
    }
    // As for a layer's weight, a penalty of NaN makes the next step report divergence. Its high word alone makes one.
    __global real *penalty = penalties + (MEMBER * 2 + (after.steps & 1)) * penalty_shares;
    if (!is_finite) atomic_or((__global int *)(penalty + 1) - 1, INT_MAX);
}

// Follows update.cl's `validate`, and keeps the table if that has kept the other weights.
GROUP_KERNEL keep_best_table(const int size, __global const real *table, __global real *best,
                             __global const Counters *counters) {
    const Counters before = counters[MEMBER * COPIES + SEEN], after = counters[MEMBER * COPIES + LATEST];
    if (after.best_iteration == before.best_iteration && after.best_loss == before.best_loss) return;
    const int share = GROUP_SIZE == 1 ? CEIL_DIV(size, GROUPS) : 1;
    for (int first = get_global_id(0) * share; first < size; first += get_global_size(0) * share)
        for (int i = first; i < min(first + share, size); i++) best[MEMBER * size + i] = table[MEMBER * size + i];
}
