// The forward and backward pass for networks too wide to fuse, as stages on tiled products.
//
// Each layer's outputs and deltas are row-major matrices in `scratch`, with padded widths. A layer's weights
// are [input][output], and then its biases. A group takes TILE_M rows through a run of stages. In a run
// of one product, `spread` groups share those rows and take a tile of columns each. Each run is a launch, or with
// RELAYS one launch takes them all. layered_gradient.cl then sums the gradients.
//
// Defines: DROPOUT (0 or 1), and those of product.cl, row_ops.cl and relay.cl.

#include "layered/layered_common.cl"
#include "common/relay.cl"
#include "nn/batches.cl"

#define ROW_SPACE __global
#define TARGET_SPACE __global
#include "nn/row_lanes.cl"

// encogpy/engines/layered/stages.py lists these too. Products ending in _SUMS leave reals, for a step on rows.
enum { FORWARD, FORWARD_SUMS, BACKWARD, BACKWARD_SUMS, SOFTMAX_ROWS, PULL_BACK_ROWS, LOSS_ROWS, ROUND, ROUND_SCALED };

// `width` is the padded count of `neurons`, and `depth` the padded width of `from`. `other` is where a forward
// stage leaves the derivatives if they need the sums, and what a backward stage takes its derivatives from.
// A stage that applies dropout's mask has the number of its `first_unit` among all hidden ones, and the others -1.
typedef struct {
    int step, kind, neurons, width, depth, weights, from, to, other, first_unit;
} Stage;

// The stages from `first` to `end`.
typedef struct {
    int first, end, spread;
} Run;

// `keys` are those of the group's rows.
typedef struct {
    Dropout dropout;
    __local const uint *keys;
} Masks;

INLINE vreal mask_at(Masks masks, Stage stage, int row, int column) {
    if (!DROPOUT || stage.first_unit < 0) return 1;
    return mask_of(masks.dropout, masks.keys[row], stage.first_unit + column);
}

#define REALS(place) ((__global vreal *)PLACE(place))

// Scratch is bounded, so 32 bits reach all of one matrix.
#define OFFSET(row, v) ((uint)(tile.m + (row)) * stage.width + tile.n + (v) * VECTOR)

#define MASK(row, v) mask_at(masks, stage, row, tile.n + (v) * VECTOR)

#define FORWARD_BATCH BATCH_OF(HALF ? 8 : 4)
#define BACKWARD_BATCH BATCH_OF(DOUBLE ? 4 : 16)

INLINE void finish_forward(Stage stage, real4 p, Scratch scratch, Masks masks, Tile tile, int rows, int vectors,
                           Results results, __global const vreal *biases) {
    FOR_RESULTS(results, first, v, rows, vectors, FORWARD_BATCH) {
        vreal sums[FORWARD_BATCH];
        FOR_BATCH(i, m, first, FORWARD_BATCH) sums[i] = RESULT(results, i, m, v) + biases[v];
        if (stage.step == FORWARD_SUMS) {
            const real padding = stage.kind == SOFTMAX ? SOFTMAX_PADDING : 0;
            FOR_BATCH(i, m, first, FORWARD_BATCH)
                if (m < rows)
                    REALS(stage.to)[OFFSET(m, v) / VECTOR] =
                        by_lane(stage.neurons, tile.n / VECTOR + v, sums[i], padding);
            continue;
        }
        vreal factors[FORWARD_BATCH];
        const int unit = stage.first_unit + tile.n + v * VECTOR;
        FOR_BATCH(i, m, first, FORWARD_BATCH) factors[i] = DROPOUT ? mask_of(masks.dropout, masks.keys[m], unit) : (vreal)1;
        if (needs_sum(stage.kind)) {
            vreal derivatives[FORWARD_BATCH];
            FOR_BATCH(i, m, first, FORWARD_BATCH) derivatives[i] = factors[i];
            derive_from_sums(stage.kind, p, sums, derivatives, FORWARD_BATCH);
            FOR_BATCH(i, m, first, FORWARD_BATCH)
                if (m < rows) store_stored(PLACE(stage.other) + OFFSET(m, v), derivatives[i]);
        }
        activate_batch(stage.kind, p, sums, FORWARD_BATCH);
        if (DROPOUT) FOR_BATCH(i, m, first, FORWARD_BATCH) sums[i] = masked(masks.dropout, sums[i], factors[i]);
        FOR_BATCH(i, m, first, FORWARD_BATCH) if (m < rows) store_stored(PLACE(stage.to) + OFFSET(m, v), sums[i]);
    }
}

INLINE void finish_backward(Stage stage, real4 p, Scratch scratch, Masks masks, Tile tile, int rows, int vectors,
                            Results results) {
    FOR_RESULTS(results, first, v, rows, vectors, BACKWARD_BATCH) {
        if (stage.step == BACKWARD_SUMS) {
            FOR_BATCH(i, m, first, BACKWARD_BATCH)
                if (m < rows) REALS(stage.to)[OFFSET(m, v) / VECTOR] = RESULT(results, i, m, v) * MASK(m, v);
            continue;
        }
        // Rows past the end repeat the batch's first, so that no branch stands between the loads.
        vreal derivatives[BACKWARD_BATCH];
        FOR_BATCH(i, m, first, BACKWARD_BATCH)
            derivatives[i] = load_stored(PLACE(stage.other) + OFFSET(m < rows ? m : first, v));
        derive_from_outputs(stage.kind, p, DROPOUT, masks.dropout, derivatives, BACKWARD_BATCH);
        FOR_BATCH(i, m, first, BACKWARD_BATCH) derivatives[i] *= RESULT(results, i, m, v);
        FOR_BATCH(i, m, first, BACKWARD_BATCH)
            if (m < rows) store_stored(PLACE(stage.to) + OFFSET(m, v), derivatives[i]);
    }
}

#define ROW(place, row) ((Row){REALS(place) + (size_t)(row) * vectors, vectors, 1})

// Turns the output layer's sums into outputs in y, or into deltas. An item takes a vector, or a whole row.
INLINE real finish_rows(Stage stage, real4 p, Scratch scratch, int mode, Span span, int first_row, int rows,
                        __global vreal *y, int y_vectors, real *largest) {
    const bool is_whole = LOSS_NEEDS_ROW || stage.kind == SOFTMAX;
    const int vectors = stage.width / VECTOR, pieces = is_whole ? 1 : vectors;
    vreal loss = 0, largest_deltas = 0;
    FOR_SHARE(i, rows * pieces) {
        const int row = first_row + i / pieces, v = i % pieces;
        const Row piece = {ROW(stage.from, row).values + v, is_whole ? vectors : 1, 1};
        __global vreal *targets = y + row_at(span, row) * y_vectors + (DROPOUT && mode != OUTPUTS) + v;
        if (mode == OUTPUTS) {
            if (stage.kind == SOFTMAX) softmax(piece);
            ALONG(j, piece) targets[j] = activate(stage.kind, AT(piece, j), p);
        } else {
            // A whole row's padding has no share in a softmax and no weight in a window, so it needs no mask.
            const vreal row_weight = weight_at(span, row);
            loss += row_loss(stage.kind, p, piece, targets,
                             is_whole ? row_weight : by_lane(stage.neurons, v, row_weight, 0));
            if (HALF) ALONG(j, piece) largest_deltas = fmax(largest_deltas, fabs(AT(piece, j)));
        }
    }
    *largest = ((Lanes){row_max(largest_deltas)}).lane[0];
    return sum_of_lanes(loss);
}

INLINE void work_on_rows(Stage stage, Scratch scratch, Masks masks, int first_row, int rows, real scale) {
    const int vectors = stage.width / VECTOR;
    if (stage.step == SOFTMAX_ROWS) {
        FOR_SHARE(i, rows) softmax(ROW(stage.to, first_row + i));
    } else if (stage.step == PULL_BACK_ROWS) {
        FOR_SHARE(i, rows)
            softmax_pull_back(ROW(stage.other, first_row + i), ROW(stage.to, first_row + i),
                              ROW(stage.to, first_row + i));
    } else {
        FOR_SHARE(i, rows * vectors) {
            const vreal mask = mask_at(masks, stage, i / vectors, i % vectors * VECTOR);
            store_stored(PLACE(stage.to) + (size_t)first_row * stage.width + i * VECTOR,
                         AT(ROW(stage.from, first_row), i) * scale * mask);
        }
    }
}

// A member's counters: the tickets drawn, the groups that have finished, and then those for each tile of rows.
enum { TICKETS, FINISHED, FINISHED_IN_TILE };

// The last group to finish leaves the counters at 0, for the next launch.
INLINE void finish_relay(__global int *progress, int row_tile, int row_tiles, __local int *told) {
    announce(COUNTER(progress, FINISHED_IN_TILE + row_tile), 1);
    if (count_in(COUNTER(progress, FINISHED), told) == get_num_groups(0))
        FOR_SHARE(i, FINISHED_IN_TILE + row_tiles) *COUNTER(progress, i) = 0;
}

GROUP_KERNEL layered(LAYERED_ARGUMENTS, __global const Stage *stages, __global const real4 *parameters,
                     __global const Run *runs, const int first_run, const int end_stage, __global int *progress,
                     DROPOUT_ARGUMENTS, const int y_width) {
    DECLARE_RESULTS(results);
    __local real local_scratch[GROUP_SIZE];
    __local uint keys[DROPOUT ? TILE_M : 1];
    __local int told;
    BEGIN_LAYERED();
    const int row_tiles = CEIL_DIV(count, TILE_M);
    progress = COUNTER(progress, RELAYS * MEMBER * (FINISHED_IN_TILE + row_tiles));
    // The tasks go run by run. `earlier` counts those of one tile of rows in the runs before.
    int task = take_ticket(COUNTER(progress, TICKETS), &told), earlier = 0;
    for (runs += first_run; RELAYS && task >= (earlier + runs->spread) * row_tiles; runs++) earlier += runs->spread;
    task -= earlier * row_tiles;
    const int spread = runs->spread, row_tile = task / spread;
    const int first_row = row_tile * TILE_M, rows = clamp(span.count - first_row, 0, TILE_M);
    const Masks masks = {DROPOUT_NOW(), keys};
#if DROPOUT
    // A row of y starts with a vector that holds the row's number.
    FOR_SHARE(m, rows > 0 ? TILE_M : 0) keys[m] = row_key(masks.dropout, y[row_at(span, first_row + m) * y_width]);
    local_barrier();
#endif

    if (earlier) {
        // The deltas' scale comes from all rows.
        const bool needs_all = stages[runs->first].step == ROUND_SCALED;
        __global int *finished = COUNTER(progress, needs_all ? FINISHED : FINISHED_IN_TILE + row_tile);
        await_both(finished, finished, needs_all ? earlier * row_tiles : earlier, &told);
    }

    KEEP_LOOP for (int s = runs->first; s < min(runs->end, end_stage); s++) {
        const Stage stage = stages[s];
        if (stage.step <= BACKWARD_SUMS) {
            const Matrix from = rows_at(stage.from, stage.depth, false, scratch, x, span);
            __global const stored *matrix = matrices + stage.weights;
            const int first_n = task % spread * TILE_N;
            KEEP_LOOP for (int n = first_n; n < stage.width && rows > 0; n += spread * TILE_N) {
                const Tile tile = {first_row, n, 0, stage.depth};
                const int vectors = min(TILE_N, stage.width - n) / VECTOR;
                if (stage.step <= FORWARD_SUMS) {
                    product(results, from, (Matrix){matrix, stage.depth, stage.width, true}, tile, false);
                    __global const real *biases = weights + stage.weights + stage.depth * stage.width + n;
                    finish_forward(stage, parameters[s], scratch, masks, tile, rows, vectors, results,
                                   (__global const vreal *)biases);
                } else {
                    product(results, from, (Matrix){matrix, stage.width, stage.depth, false}, tile, false);
                    finish_backward(stage, parameters[s], scratch, masks, tile, rows, vectors, results);
                }
            }
        } else if (stage.step == LOSS_ROWS) {
            real largest;
            real loss = finish_rows(stage, parameters[s], scratch, mode, span, first_row, rows, (__global vreal *)y,
                                    y_width / VECTOR, &largest);
            loss = group_sum(loss, local_scratch);
            if (ITEM == 0) losses[MEMBER * row_tiles + row_tile] = loss;
#if HALF
            // A maximum is the same in any order. Items that all reach for one address would have to queue.
            largest = group_max(largest, local_scratch);
            if (ITEM == 0) atomic_max(largest_delta, as_uint(largest));
#endif
        } else {
            work_on_rows(stage, scratch, masks, first_row, rows, stage.step == ROUND_SCALED ? DELTA_SCALE : 1);
        }
        global_barrier();
    }
    if (RELAYS) finish_relay(progress, row_tile, row_tiles, &told);
}

#if HALF
// Starts a pass in half precision. An item takes one quad of the weights.
GROUP_KERNEL round_weights(const int packed_size, __global const real4 *weights, __global stored *matrices,
                           __global uint *largest_delta) {
    const size_t i = MEMBER * packed_size + 4 * get_global_id(0);
    if (4 * get_global_id(0) < packed_size) store_stored(matrices + i, weights[i / 4]);
    if (IS_LEADER) largest_delta[MEMBER] = 0;
}
#endif
