// The mini-batch kernel for GPUs. It reads the network's shape at run time, and a step is two phases:
//
// - ROWS_PHASE: each group takes tiles of a few rows through all layers and back, reading every weight from the cache.
// - WEIGHTS_PHASE: each group takes tiles of the weights, and sums their gradient over the rows. With a RULE it moves
//   them at once, and otherwise it leaves `parts` partial gradients.
//
// Each phase can be a launch. On NVIDIA, or with one group for each member, one launch can also run both for any number
// of steps, with the same bits. Sizes and places are in quads. A layer's weights are [input][output], and then its
// biases. A place in scratch counts columns of `capacity` rows.
//
// Defines: ROWS, a power of two from 4 on; NEAR and TARGET_QUADS, the quads of a row and of its targets that local
// memory holds; MOST_LAYERS; HAS_ENCODER; HALF_WEIGHTS (the products read a copy in halves); TENSOR, and those of the
// products that it selects; and those of step.cl.

#include "minibatch/minibatch_common.cl"
#include "common/grid_barrier.cl"
#include "common/halves.cl"
#define ROW_SPACE __local
#define TARGET_SPACE __local
#include "nn/row_lanes.cl"

#if HALF_WEIGHTS
typedef ushort matrix_real;
#define load_weights(matrix, quad) load_half_quad((__global const uint2 *)(matrix) + (quad))
#else
typedef real matrix_real;
#define load_weights(matrix, quad) ((__global const vreal *)(matrix))[quad]
#endif

#define FOR_ROWS(r) UNROLL for (int r = 0; r < ROWS; r++)

// The first of the layers stands for the inputs. After the output's comes one for the encoder's parameters, as biases whose
// deltas have a row for each tile. Filled by encogpy/engines/minibatch/gpu_layout.py.
typedef struct {
    int neurons, quads, weights, to, deltas, kind, first_unit, first_tile, learns;
} Layer;

// The way down ends at the `lowest` layer that needs deltas. That is the inputs, if the encoder learns.
typedef struct {
    int layers, x_width, y_width, first_target, packed_quads, scratch_quads, tiles, lowest;
} Network;

#include "minibatch/rows_gpu.cl"
#include "minibatch/embedding_gpu.cl"

#ifdef RULE
#include "update/step.cl"
#define UPDATE_ARGUMENTS                                                                                  \
    , __global matrix_real *all_matrices, const int spins, const int vectors,                             \
    __global const Settings *all_settings, __global const Roles *roles, __global real *penalties,         \
    __global real *history, __global vreal *previous, __global vreal *state, __global uint *arrivals, const int steps
#else
#define UPDATE_ARGUMENTS
#endif

#include "minibatch/weights_gpu.cl"
#if TENSOR
#include "minibatch/layers_tensor.cl"
#else
#include "minibatch/layers_plain.cl"
#endif

// Takes a tile of rows forward and, for a gradient, backward. The first ROWS items return the loss of a row each.
INLINE real take_rows(Work work, int mode, Span span, Network net, __local const Layer *layers,
                      __local const real4 *parameters, __global const Encoder *encoder, __global const Feature *features,
                      __global const real *x, __global real *y) {
    __local Tile *tile = work.tile;
    load_tile(work, net, span, layers[0], layers[net.layers].neurons, x, y);
    // A fold of a cross-validation has whole tiles of rows with weight 0.
    bool is_absent = mode == LOSS_ONLY;
    KEEP_LOOP for (int r = 0; r < ROWS && is_absent; r++) is_absent = tile->weights[r] == 0;
#if HAS_ENCODER
#define INPUT_TILE(place) ((__global real *)TILE_AT(place, layers[0].quads))
    __global const real *blocks = (__global const real *)(work.weights + layers[net.layers + 1].weights);
    if (!is_absent)
        expand(*encoder, features, blocks, x, tile->rows, 4 * layers[0].quads, INPUT_TILE(layers[0].to),
               INPUT_TILE(encoder->ungated), (__local real *)tile->near[0]);
    global_barrier();
#endif
    int side = 0;
    KEEP_LOOP for (int l = 1; l <= net.layers && !is_absent; l++, side = !side)
        forward(work, layers[l], layers[l - 1], parameters[l], l == net.layers, side);
    const Layer last = layers[net.layers], extra = layers[net.layers + 1];
    real loss = 0;
    if (ITEM < ROWS && !is_absent)
        loss = finish_row(mode, last, parameters[net.layers], tile->near[side] + ITEM * NEAR_STRIDE,
                          tile->targets + ITEM * TARGET_QUADS, tile->weights[ITEM],
                          y + (size_t)tile->rows[ITEM] * net.y_width,
                          TILE_AT(last.deltas, last.quads) + ITEM * last.quads);
    global_barrier();
    if (mode != GRADIENT) return loss;
    KEEP_LOOP for (int l = net.layers; l > net.lowest; l--, side = !side)
        backward(work, layers[l], layers[l - 1], parameters[l - 1], l == 1, side);
#if HAS_ENCODER
    if (extra.learns)
        encoder_gradient(*encoder, features, blocks, 4 * layers[0].quads, INPUT_TILE(layers[0].deltas),
                         INPUT_TILE(encoder->ungated),
                         (__global real *)(PLACE(extra.deltas) + work.first_row / ROWS * extra.quads));
#endif
    return loss;
}

// With a RULE and no steps, this sets the penalty of weights that the host wrote.
GROUP_KERNEL epoch_gpu(PASS_ARGUMENTS(real, vreal, ), const int phases, const int parts, const int capacity,
                       DROPOUT_ARGUMENTS, __global const Network *network,
                       __global const Layer *all_layers, __global const real4 *all_parameters,
                       __global const Encoder *encoder, __global const Feature *features,
                       __global vreal *scratch UPDATE_ARGUMENTS) {
    __local vreal partial[PARTIAL_QUADS];
    __local Tile tile;
    __local Layer layers[MOST_LAYERS + 2];
    __local real4 parameters[MOST_LAYERS + 1];
    __local Network net;
    __local Counters now;
    __local Dropout dropout;
#ifndef RULE
    const int steps = 1;
#endif
    FOR_SHARE(l, network->layers + 2) layers[l] = all_layers[l];
    FOR_SHARE(l, network->layers + 1) parameters[l] = all_parameters[l];
    counters += MEMBER * COPIES;
    if (ITEM == 0) net = *network, dropout = dropouts[MEMBER], now = counters[phases == WEIGHTS_PHASE && steps ? SEEN : LATEST];
    if (IS_LEADER && phases == ROWS_PHASE) counters[SEEN] = now;
    __global vreal *packed = (__global vreal *)weights + MEMBER * network->packed_quads;
    scratch += MEMBER * network->scratch_quads * capacity;
#if HALF_WEIGHTS
    __global matrix_real *matrices = all_matrices + MEMBER * 4 * vectors;
#else
    __global const matrix_real *matrices = (__global const real *)packed;
#endif
#ifdef RULE
    __local Settings shared_settings;
    __local Decision planned;
    __local real4 shares[16];
    __local int is_late;
    if (ITEM == 0) shared_settings = all_settings[MEMBER], is_late = false;
    previous += MEMBER * vectors, state += MEMBER * RULE_STATES * vectors;
#endif
    local_barrier();

    int step = 0;
    do {
#ifdef RULE
        if (steps && now.stop != RUNNING) break;
#endif
        const Span span = span_at(now.iteration, now.batch, now.stop, first, count, batch_rows, end, shuffled,
                                  weight_sets, order, row_weights);
        Work work = {matrices, packed, scratch, capacity, 0, drops, dropout_at(drops, dropout, now.steps), &tile,
                     partial};
        if (phases & ROWS_PHASE) {
            real loss = 0;
            for (work.first_row = get_group_id(0) * ROWS; work.first_row < span.count;
                 work.first_row += get_num_groups(0) * ROWS)
                loss += take_rows(work, mode, span, net, layers, parameters, encoder, features, x, y);
            if (ITEM < ROWS) ((__local real *)partial)[ITEM] = loss;
            local_barrier();
            if (ITEM == 0) {
                for (int r = 1; r < ROWS; r++) loss += ((__local real *)partial)[r];
                losses[GROUP_SLOT] = loss;
            }
        }
        if (!(phases & WEIGHTS_PHASE)) return;

#ifdef RULE
        // This item has nothing else to do while the first waits for the other groups.
        if (ITEM == GROUP_SIZE - 1) {
            const Settings settings = shared_settings;
            Decision decision = {0};
            plan_step(&decision, now, &settings);
            planned = decision;
        }
        if (phases == BOTH_PHASES && !all_arrive(arrivals + MEMBER, true, spins, &is_late)) break;
        if (ITEM < 32) {
            JOIN(REAL, 2) share = 0;
            for (int i = ITEM; i < GROUPS && steps; i += 32) share += (JOIN(REAL, 2))(losses[MEMBER * GROUPS + i], PENALTIES(now.steps)[i]);
            ((__local JOIN(REAL, 2) *)shares)[ITEM] = share;
        }
        Mover mover = {packed, previous, state, (__global matrix_real *)matrices, roles, vectors, steps, &shared_settings,
                       &planned, &now, shares, 0};
#else
        Mover mover = {(__global vreal *)gradients + MEMBER * parts * net.packed_quads, net.packed_quads};
#endif
        sum_gradients(work, &mover, net, layers, parts, steps ? span.count : 0);
#ifdef RULE
        const real share = group_sum(sum_of_lanes(mover.penalty), (__local real *)partial);
        if (ITEM == 0) {
            const Settings settings = shared_settings;
            const Decision decision = decision_of(&mover, &settings);
            if (steps) now = after_step(now, &settings, &decision, IS_LEADER, history);
            if (!steps || decision.stop == RUNNING) PENALTIES(now.steps)[THIS_GROUP] = share;
        }
        if (phases == BOTH_PHASES && !all_arrive(arrivals + MEMBER, false, spins, &is_late)) break;
#endif
    } while (++step < steps);
#ifdef RULE
    if (IS_LEADER && steps && phases & WEIGHTS_PHASE) {
        if (is_late) now.stop = STALLED;
        counters[LATEST] = now;
    }
#endif
}
