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
// Defines: ROWS, a multiple of 4; BLOCK, the same; NEAR and TARGET_QUADS, the quads of a row and of its targets that
// local memory holds; MOST_LAYERS; HAS_ENCODER; HALF_WEIGHTS (the products read a copy in halves); and those of step.cl.

#include "minibatch/minibatch_common.cl"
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
// The steps of a product whose loads are in flight together. Tall tiles leave no registers for that.
#define DEPTH_BATCH (ROWS > 8 ? 1 : DOUBLE ? 2 : 4)
#define ROW_BATCH (ROWS > 8 ? 1 : BLOCK > 4 ? 2 : 4)
#if ROWS > 8
#define BATCH_LOOP _Pragma("unroll 2")
#else
#define BATCH_LOOP KEEP_LOOP
#endif

enum { ROWS_PHASE = 1, WEIGHTS_PHASE = 2, BOTH_PHASES = 3 };

// The first of the layers stands for the inputs. After the output's comes one for the encoder's parameters, as biases whose
// deltas have a row for each tile. Filled by encogpy/engines/minibatch/gpu_layout.py.
typedef struct {
    int neurons, quads, weights, to, deltas, kind, first_unit, first_tile;
} Layer;

typedef struct {
    int layers, x_width, y_width, first_target, packed_quads, scratch_quads, tiles;
} Network;

#include "minibatch/quad_product.cl"
#include "minibatch/embedding_gpu.cl"
#include "minibatch/rows_gpu.cl"

#ifdef RULE
#include "update/step.cl"
#include "minibatch/grid_barrier.cl"
#define UPDATE_ARGUMENTS                                                                                  \
    , __global matrix_real *all_matrices, const int spins, const int vectors,                             \
    __global const Settings *all_settings, __global const Roles *roles, __global real *penalties,         \
    __global real *history, __global vreal *previous, __global vreal *state, __global uint *arrivals, const int steps

// `shares` has 32 partial sums of the loss and the penalty, in turn.
INLINE void decide_by(Decision *decision, real last_loss, const Settings *settings, __local const real4 *shares) {
    real4 sums = 0;
    UNROLL for (int i = 0; i < 16; i++) sums += shares[i];
    decide(decision, last_loss, settings, sums.x + sums.z, sums.y + sums.w);
}

#if CAPABILITY
INLINE void fetch_near(__global const void *value) { asm volatile("prefetch.global.L1 [%0];" : : "l"((size_t)value)); }
#else
INLINE void fetch_near(__global const void *value) {}
#endif
#else
#define UPDATE_ARGUMENTS
#endif

#define PARTIAL_QUADS (GROUP_SIZE * (ROWS > BLOCK ? ROWS : BLOCK + 1) + MOST_SLICES)

// With a RULE and no steps, this sets the penalty of weights that the host wrote.
GROUP_KERNEL epoch_gpu(PASS_ARGUMENTS(real, vreal, ), const int phases, const int parts, const int capacity,
                       const int drops, __global const Dropout *dropouts, __global const Network *network,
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
        if (phases & ROWS_PHASE) {
            real loss = 0;
            for (int first_row = get_group_id(0) * ROWS; first_row < span.count; first_row += get_num_groups(0) * ROWS) {
                const Layer input = layers[0];
                load_tile(net, span, first_row, input.quads, layers[net.layers].neurons, drops, dropout, now.steps, x, y,
                          TILE_AT(input.to, input.quads), &tile);
                bool is_absent = mode == LOSS_ONLY;
                FOR_ROWS(r) is_absent = is_absent && tile.weights[r] == 0;
#if HAS_ENCODER
                __global const real *blocks = (__global const real *)(packed + layers[net.layers + 1].weights);
                __global real *ungated = (__global real *)TILE_AT(encoder->ungated, input.quads);
                if (!is_absent)
                    expand(*encoder, features, blocks, x, tile.rows, 4 * input.quads,
                           (__global real *)TILE_AT(input.to, input.quads), ungated, (__local real *)tile.near[0]);
                global_barrier();
#endif
                int side = 0;
                KEEP_LOOP for (int l = 1; l <= net.layers && !is_absent; l++, side = !side)
                    forward(layers[l], layers[l - 1], parameters[l], l == net.layers, drops, dropout, side, matrices,
                            packed, scratch, capacity, first_row, &tile, partial);
                const Layer last = layers[net.layers];
                if (ITEM < ROWS && !is_absent)
                    loss += finish_row(mode, last, parameters[net.layers], tile.near[side] + ITEM * NEAR,
                                       tile.targets + ITEM * TARGET_QUADS, tile.weights[ITEM],
                                       y + (size_t)tile.rows[ITEM] * net.y_width,
                                       TILE_AT(last.deltas, last.quads) + ITEM * last.quads);
                global_barrier();
                if (mode != GRADIENT) continue;
                const Layer extra = layers[net.layers + 1];
                KEEP_LOOP for (int l = net.layers; l > (HAS_ENCODER && extra.quads ? 0 : 1); l--, side = !side)
                    backward(layers[l], layers[l - 1], l == 1, side, matrices, scratch, capacity, first_row, &tile, partial);
#if HAS_ENCODER
                if (extra.quads)
                    encoder_gradient(*encoder, features, blocks, 4 * input.quads,
                                   (__global real *)TILE_AT(input.deltas, input.quads), ungated,
                                   (__global real *)(scratch + extra.deltas * (size_t)capacity + first_row / ROWS * extra.quads));
#endif
            }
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
        vreal penalty = 0;
#endif
        KEEP_LOOP for (int unit = get_group_id(0); unit < net.tiles * max(parts, 1); unit += get_num_groups(0)) {
            const int part = parts > 1 ? unit / net.tiles : 0, index = unit - part * net.tiles;
            int l = 1;
            while (l <= net.layers && index >= layers[l + 1].first_tile) l++;
            const Layer layer = layers[l];
            const int inputs = l > net.layers ? 0 : layers[l - 1].quads, across = CEIL_DIV(layer.quads, TILE_QUADS);
            const int down = (index - layer.first_tile) / across;
            const int2 corner = (int2)((index - layer.first_tile - down * across) * TILE_QUADS, down * BLOCK);
            const int rows = !steps ? 0 : inputs ? span.count : CEIL_DIV(span.count, ROWS);
            const int length = parts > 1 ? CEIL_DIV(rows, parts) : rows;
#define FOR_ITEM_QUADS(n, at)                                                                                        \
    for (int n = ITEM, input, quad, at; n < 32 * BLOCK + (down ? 0 : TILE_QUADS); n += GROUP_SIZE)                  \
        if (input = n < 32 * BLOCK ? 4 * corner.y + n % 32 / TILE_QUADS * BLOCK + n / 32 : 4 * inputs,              \
            quad = corner.x + n % TILE_QUADS, at = layer.weights + input * layer.quads + quad,                      \
            quad < layer.quads && (input < 4 * inputs || n >= 32 * BLOCK))
#ifdef RULE
            FOR_ITEM_QUADS(n, at) {
                fetch_near(packed + at), fetch_near(roles + at);
                UNROLL for (int s = 0; s < RULE_STATES; s++) fetch_near(state + s * vectors + at);
            }
#endif
            multiply_columns(scratch + layers[l - 1].to * (size_t)capacity, inputs, scratch + layer.deltas * (size_t)capacity,
                             layer.quads, corner, part * length, min(rows, (part + 1) * length), partial);
            FOR_ITEM_QUADS(n, at) {
                const vreal sum = sum_of_slices(partial + n, TILE_SLICES, 32 * (BLOCK + 1));
#ifdef RULE
                const Settings settings = shared_settings;
                Decision decision = planned;
                decide_by(&decision, now.last_step_loss, &settings, shares);
                const vreal role = roles_as_reals(roles[at]);
                vreal weight = packed[at], element_state[RULE_STATES + 1];
                if (steps && decision.stop == RUNNING) {
                    UNROLL for (int s = 0; s < RULE_STATES; s++) element_state[s] = state[s * (size_t)vectors + at];
                    previous[at] = weight;
                    packed[at] = weight = moved_weight(weight, role, sum, element_state, &decision, &settings);
                    UNROLL for (int s = 0; s < RULE_STATES; s++) state[s * (size_t)vectors + at] = element_state[s];
                }
                penalty += penalty_of(weight, role, &settings);
#if HALF_WEIGHTS
                store_half_quad((__global uint2 *)matrices + at, weight);
#endif
#else
                ((__global vreal *)gradients)[(MEMBER * parts + part) * net.packed_quads + at] = sum;
#endif
            }
            local_barrier();
        }
#ifdef RULE
        const real share = group_sum(sum_of_lanes(penalty), (__local real *)partial);
        if (ITEM == 0) {
            const Settings settings = shared_settings;
            Decision decision = planned;
            decide_by(&decision, now.last_step_loss, &settings, shares);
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
