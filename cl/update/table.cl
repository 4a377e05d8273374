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

// A CPU keeps each record together. A GPU keeps each field together, which neighbouring items then read at once.
#define RECORD_OF(entry) (records + first_entry * RECORD_SIZE + (size_t)(entry) * (GROUP_SIZE == 1 ? RECORD_SIZE : 1))
#define AT(place) record[(size_t)(place) * (GROUP_SIZE == 1 ? 1 : starts[segments])]
#define FIELD(row, f) AT((row) * ENTRY_WIDTH + (f))
#define STAMP(place) (*(__global int *)&AT(place))
#define FOR_STATES(s) UNROLL for (int s = 0; s < RULE_STATES; s++)

// It may run again, or after a pass alone: it then only clears the sums.
GROUP_KERNEL update_table(TABLE_SUM_ARGUMENTS, __global real *restrict table,
                          __global real *restrict records, const int role, __global const int *burst,
                          __global const Settings *all_settings, __global const Counters *counters,
                          __global real *penalties, const int penalty_shares) {
    BEGIN_TABLE_SUMS();
    const Settings settings = all_settings[MEMBER];
    const Counters before = counters[MEMBER * COPIES + SEEN], after = counters[MEMBER * COPIES + LATEST];
    Decision decision = {0};
    plan_step(&decision, before, &settings);
    decision.step.loss_rose = after.last_step_loss > before.last_step_loss;

    bool is_finite = true;
    const bool moves = after.steps > before.steps;
    FOR_VISITS(segment, i, COUNT_OF(segment, TO_VISIT)) {
        const int visits = COUNT_OF(segment, TO_VISIT), entry = VISITED(segment, i, visits);
        __global real *weights = table + (first_entry + entry) * ENTRY_WIDTH, *record = RECORD_OF(entry);
#if GROUP_SIZE == 1
        const int coming = VISITED(segment, min(i + 16, visits - 1), visits);
        fetch_early(RECORD_OF(coming), RECORD_SIZE);
        fetch_early(RECORD_OF(coming + 1) - 1, 1);
        fetch_early(table + (first_entry + coming) * ENTRY_WIDTH, 1);
        fetch_early(SUMS_OF(coming), 1);
#endif
        real sums[ENTRY_WIDTH], values[ENTRY_WIDTH], states[ENTRY_WIDTH][RULE_STATES + 1];  // C has no empty arrays
        bool is_reached = false;
        FOR_ENTRY(f) is_reached |= (sums[f] = SUMS_OF(entry)[f]) != 0;
        if (*IS_LISTED(entry)) *IS_LISTED(entry) = false;
        if (is_reached) FOR_ENTRY(f) SUMS_OF(entry)[f] = 0;
        if (!is_reached || !moves) continue;

        FOR_ENTRY(f) values[f] = weights[f];
        FOR_ENTRY(f) FOR_STATES(s) states[f][s] = FIELD(STATE + s, f);
        if (STAMP(SAVED_IN) != *burst) {
            FOR_ENTRY(f) FIELD(SAVED_WEIGHT, f) = values[f];
            FOR_ENTRY(f) FOR_STATES(s) FIELD(SAVED_STATE + s, f) = states[f][s];
            STAMP(SAVED_IN) = *burst;
        }
        STAMP(MOVED_AT) = after.steps;
        FOR_ENTRY(f) {
            FIELD(PREVIOUS, f) = values[f];
            if (sums[f] == 0) continue;
            weights[f] = moved_weight(values[f], role, sums[f], states[f], &decision, &settings);
            is_finite &= isfinite(weights[f]) != 0;
            FOR_STATES(s) FIELD(STATE + s, f) = states[f][s];
        }
    }
    for (int segment = get_global_id(0); segment < segments; segment += get_global_size(0))
        COUNT_OF(segment, LISTED) = COUNT_OF(segment, IS_SWEPT) = 0;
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
