// The portable training kernel for GPUs, with the network's shape compiled in.
//
// A group takes tiles of TILE_ROWS rows from input to gradient in local memory. Everything is counted in
// quads of four numbers. A tile is [row][quad], with an odd stride so that neighbouring rows lie in
// different banks. A layer's weights are blocks of four inputs, [input][output quad] and one quad of
// padding, and then the biases. Deltas replace the outputs they belong to. Each item keeps its patches of
// the gradient in registers until the end, where they fit, and otherwise adds them to memory each tile.
//
// Defines: INPUTS, PACKED_SIZE, TILE_ROWS, GROUP_SIZE, DROPOUT, FIRST_TARGET, Y_COLUMNS; LOCAL_QUADS, and in them
// KEYS_AT and WEIGHTS_AT, which is -1 to leave the weights in global memory; HELD_QUADS and MOST_ROUNDS, the size of the
// largest loops over registers; and the lists of Layers.

#include "nn/pass.cl"
#include "common/group.cl"
#include "nn/dropout.cl"
#define ROW_SPACE __local
#define TARGET_SPACE __global
#include "nn/row_ops.cl"

#if WEIGHTS_AT >= 0
#define WEIGHT_SPACE __local
#else
#define WEIGHT_SPACE __global
#endif

// `spare` holds the sums if the derivative needs them, or a softmax's incoming derivatives. In a product, an item
// takes one quad of `rows_each` rows. A patch of the gradient is `patch_quads` quads of inputs by one of
// outputs, over one of `splits` shares of the rows. It lies at `held` among the registers, or that is -1.
typedef struct {
    int inputs, outputs, weights, from, to, spare, rows_each, patch_quads, splits, held, held_bias, kind, first_unit;
    real4 parameters;
    bool is_last, learns;
} Layer;

#define QUADS(width) CEIL_DIV(width, 4)
#define STRIDE(width) (QUADS(width) | 1)
#define BLOCK_STRIDE(layer) (4 * QUADS(layer.outputs) + 1)
#define BIASES(layer) (QUADS(layer.inputs) * BLOCK_STRIDE(layer))
#define MOST_ROWS 8
// Unrolled further, a kernel of several layers outgrows the instruction cache.
#if HAS_FEW_REGISTERS
#define DEPTH_LOOP KEEP_LOOP
#define ROWS_LOOP KEEP_LOOP
#elif ITEM_REGISTERS < 255
#define DEPTH_LOOP _Pragma("unroll 2")
#define ROWS_LOOP _Pragma("unroll 4")
#else
#define DEPTH_LOOP _Pragma("unroll 2")
#define ROWS_LOOP _Pragma("unroll 8")
#endif
#define ROW(place, width, row) ((Row){(__local real *)(tile + (place) + (row) * STRIDE(width)), width, 1})

#define Y_ROW(row) (y + row_at(span, row) * (FIRST_TARGET + Y_COLUMNS))
#define KEYS ((__local uint *)(tile + KEYS_AT))

INLINE real4 activation4(const Layer layer, bool derivative, real4 x) {
    return (real4)(activation(layer.kind, derivative, x.x, layer.parameters),
                   activation(layer.kind, derivative, x.y, layer.parameters),
                   activation(layer.kind, derivative, x.z, layer.parameters),
                   activation(layer.kind, derivative, x.w, layer.parameters));
}

INLINE real4 masked4(Dropout dropout, real4 outputs, uint key, int unit) {
#define LANE(c, i) masked(dropout, outputs.c, mask_of(dropout, key, unit + i))
    return (real4)(LANE(x, 0), LANE(y, 1), LANE(z, 2), LANE(w, 3));
#undef LANE
}

// `at` is where a quad lies among the layer's outputs.
INLINE real4 derivatives4(const Layer layer, Dropout dropout, __local const real4 *tile, int at) {
    const real4 outputs = tile[layer.to + at], plain = DROPOUT ? outputs * dropout.kept_share : outputs;
    const real4 derivatives = activation4(layer, true, needs_sum(layer.kind) ? tile[layer.spare + at] : plain);
#define LANE(c) masked_as(dropout, derivatives.c, outputs.c)
    return DROPOUT ? (real4)(LANE(x), LANE(y), LANE(z), LANE(w)) : derivatives;
#undef LANE
}

INLINE void load_tile(__local real4 *tile, __global const real4 *x, Span span, int start) {
    // All loads of a batch are issued before the first is awaited.
    const int total = TILE_ROWS * QUADS(INPUTS), batch = min(CEIL_DIV(total, GROUP_SIZE), 8);
    KEEP_LOOP for (uint first = ITEM; first < total; first += batch * GROUP_SIZE) {
        real4 loaded[8];
        FOR_UP_TO(n, batch, 8) {
            const uint i = min(first + n * GROUP_SIZE, (uint)total - 1);
            loaded[n] = x[row_at(span, start + i / QUADS(INPUTS)) * QUADS(INPUTS) + i % QUADS(INPUTS)];
        }
        FOR_UP_TO(n, batch, 8) {
            const uint i = first + n * GROUP_SIZE;
            if (i < total) tile[i / QUADS(INPUTS) * STRIDE(INPUTS) + i % QUADS(INPUTS)] = loaded[n];
        }
    }
    local_barrier();
}

// Adds the first `count` inputs of quad k to an item's sums.
INLINE void add_inputs(const Layer layer, real4 *sums, WEIGHT_SPACE const real4 *column, __local const real4 *from,
                       int k, int count) {
    real4 w[4];
    FOR_UP_TO(i, count, 4) w[i] = column[k * BLOCK_STRIDE(layer) + i * QUADS(layer.outputs)];
    FOR_UP_TO(r, layer.rows_each, MOST_ROWS) {
        const real4 value = from[r * (TILE_ROWS / layer.rows_each) * STRIDE(layer.inputs) + k];
        sums[r] = mad(value.x, w[0], sums[r]);
        if (count > 1) sums[r] = mad(value.y, w[1], sums[r]);
        if (count > 2) sums[r] = mad(value.z, w[2], sums[r]);
        if (count > 3) sums[r] = mad(value.w, w[3], sums[r]);
    }
}

// Hidden layers are activated here, and the last is left as sums.
INLINE void forward(const Layer layer, Dropout dropout, WEIGHT_SPACE const real4 *weights, __local real4 *tile) {
    const int quads = QUADS(layer.outputs), row_groups = TILE_ROWS / layer.rows_each;
    FOR_SHARE(unit, quads * row_groups) {
        const int2 item_cell = cell_of(unit, quads, row_groups);
        WEIGHT_SPACE const real4 *column = weights + layer.weights + item_cell.x;
        __local const real4 *from = tile + layer.from + item_cell.y * STRIDE(layer.inputs);
        real4 sums[MOST_ROWS];
        FOR_UP_TO(r, layer.rows_each, MOST_ROWS) sums[r] = column[BIASES(layer)];
        DEPTH_LOOP for (int k = 0; k < layer.inputs / 4; k++) add_inputs(layer, sums, column, from, k, 4);
        if (layer.inputs % 4) add_inputs(layer, sums, column, from, layer.inputs / 4, layer.inputs % 4);
        FOR_UP_TO(r, layer.rows_each, MOST_ROWS) {
            const int row = item_cell.y + r * row_groups, i = row * STRIDE(layer.outputs) + item_cell.x;
            if (!layer.is_last && needs_sum(layer.kind)) tile[layer.spare + i] = sums[r];
            if (!layer.is_last) sums[r] = activation4(layer, false, sums[r]);
            if (!layer.is_last && DROPOUT)
                sums[r] = masked4(dropout, sums[r], KEYS[row], layer.first_unit + 4 * item_cell.x);
            tile[layer.to + i] = sums[r];
        }
    }
    local_barrier();
    if (layer.kind == SOFTMAX && !layer.is_last) {
        FOR_SHARE(row, TILE_ROWS) softmax(ROW(layer.to, layer.outputs, row));
        local_barrier();
    }
}

INLINE void write_outputs(const Layer last, __local real4 *tile, __global real *y, Span span, int start) {
    FOR_SHARE(row, last.kind == SOFTMAX ? TILE_ROWS : 0) softmax(ROW(last.to, last.outputs, row));
    local_barrier();
    FOR_SHARE(i, min(TILE_ROWS, span.count - start) * last.outputs) {
        const int row = i / last.outputs, j = i - row * last.outputs;
        Y_ROW(start + row)[j] = activate(last.kind, AT(ROW(last.to, last.outputs, row), j), last.parameters);
    }
}

// Replaces the last layer's sums with its deltas. A row is shared between items unless it is needed whole.
INLINE real tile_loss(const Layer last, __local real4 *tile, __global const real *y, Span span, int start) {
    const int piece = LOSS_NEEDS_ROW || last.kind == SOFTMAX ? last.outputs : min(last.outputs, 4);
    const int pieces = CEIL_DIV(last.outputs, piece);
    real loss = 0;
    FOR_SHARE(i, TILE_ROWS * pieces) {
        const int row = i / pieces, first = (i - row * pieces) * piece;
        Row part = ROW(last.to, last.outputs, row);
        part.values += first;
        part.width = last.outputs % piece ? min(piece, last.outputs - first) : piece;
        loss += row_loss(last.kind, last.parameters, part, Y_ROW(start + row) + FIRST_TARGET + first,
                         weight_at(span, start + row));
    }
    return loss;
}

// Turns the outputs of `layer` into its deltas, given those of the layer `above`.
INLINE void backward(const Layer layer, const Layer above, Dropout dropout, WEIGHT_SPACE const real4 *weights,
                     __local real4 *tile) {
    const int quads = QUADS(layer.outputs), row_groups = TILE_ROWS / layer.rows_each;
    local_barrier();
    FOR_SHARE(unit, quads * row_groups) {
        const int2 item_cell = cell_of(unit, quads, row_groups);
        WEIGHT_SPACE const real4 *block = weights + above.weights + item_cell.x * BLOCK_STRIDE(above);
        __local const real4 *deltas = tile + above.to + item_cell.y * STRIDE(above.outputs);
        real4 sums[MOST_ROWS];
        FOR_UP_TO(r, layer.rows_each, MOST_ROWS) sums[r] = 0;
        DEPTH_LOOP for (int j = 0; j < QUADS(above.outputs); j++) {
            real4 w[4];
            UNROLL for (int i = 0; i < 4; i++) w[i] = block[i * QUADS(above.outputs) + j];
            FOR_UP_TO(r, layer.rows_each, MOST_ROWS) {
                const real4 delta = deltas[r * row_groups * STRIDE(above.outputs) + j];
#define ADD(c) sums[r] = mad(delta.c, (real4)(w[0].c, w[1].c, w[2].c, w[3].c), sums[r]);
                ADD(x)
                if (above.outputs > 1) ADD(y)
                if (above.outputs > 2) ADD(z)
                if (above.outputs > 3) ADD(w)
#undef ADD
            }
        }
        FOR_UP_TO(r, layer.rows_each, MOST_ROWS) {
            const int i = (item_cell.y + r * row_groups) * STRIDE(layer.outputs) + item_cell.x;
            if (layer.kind == SOFTMAX) tile[layer.spare + i] = sums[r];
            else tile[layer.to + i] = sums[r] * derivatives4(layer, dropout, tile, i);
        }
    }
    local_barrier();
    if (layer.kind == SOFTMAX) {
        FOR_SHARE(row, TILE_ROWS)
            softmax_pull_back(ROW(layer.to, layer.outputs, row), ROW(layer.spare, layer.outputs, row),
                              ROW(layer.to, layer.outputs, row));
        local_barrier();
    }
}

#include "fused/gradient_patches.cl"

#define ENGINE_ARGUMENTS(alone) PASS_ARGUMENTS(real4, real4, alone), DROPOUT_ARGUMENTS
#define ENGINE_LOCALS __local real4 tile[LOCAL_QUADS]
#define SPARE_LOCALS tile
#define RUN_PASS() run_pass(PASS_NAMES, drops, dropouts, tile)

INLINE void run_pass(ENGINE_ARGUMENTS(), __local real4 *tile) {
    const Span span = BEGIN_PASS();
    const Layer last = LAST_LAYER;
    const Dropout dropout = DROPOUT_NOW();
    __global real4 *gradient = (__global real4 *)gradients + GROUP_SLOT * (PACKED_SIZE / 4);
    weights += MEMBER * (PACKED_SIZE / 4);
#if WEIGHTS_AT >= 0
    __local real4 *near_weights = tile + WEIGHTS_AT;
    _Pragma("unroll 4")
    for (int i = ITEM; i < PACKED_SIZE / 4; i += GROUP_SIZE) near_weights[i] = weights[i];
#else
    __global const real4 *near_weights = weights;
#endif

    real4 held[HELD_QUADS];
    UNROLL for (int i = 0; i < HELD_QUADS; i++) held[i] = 0;
#define CLEAR(layer) if (mode == GRADIENT) clear_unheld(layer, gradient);
    LAYERS(CLEAR)
    global_barrier();

    real loss = 0;
    for (int start = get_group_id(0) * TILE_ROWS; start < span.count; start += get_num_groups(0) * TILE_ROWS) {
        FOR_SHARE(row, DROPOUT ? TILE_ROWS : 0) KEYS[row] = row_key(dropout, *Y_ROW(start + row));
        load_tile(tile, x, span, start);
        // With several members, the others have brought the rows into the cache already.
        FOR_SHARE(row, get_num_groups(1) == 1 ? TILE_ROWS : 0) {
            const size_t next = row_at(span, start + get_num_groups(0) * TILE_ROWS + row);
            fetch_early((__global const real *)(x + next * QUADS(INPUTS)), min(INPUTS, 128));
            fetch_early(y + next * (FIRST_TARGET + Y_COLUMNS), min(Y_COLUMNS, 32));
        }
#define FORWARD(layer) forward(layer, dropout, near_weights, tile);
        LAYERS(FORWARD)
        if (mode == OUTPUTS) write_outputs(last, tile, y, span, start);
        else loss += tile_loss(last, tile, y, span, start);
        local_barrier();
        if (mode == GRADIENT) {
            if (last.learns) add_gradient(last, held, gradient, tile);
#define BACKWARD(layer, above) \
    backward(layer, above, dropout, near_weights, tile); if (layer.learns) add_gradient(layer, held, gradient, tile);
            HIDDEN_LAYERS_DOWNWARD(BACKWARD)
        }
        local_barrier();
    }

    loss = group_sum(loss, (__local real *)tile);
    if (ITEM == 0) losses[GROUP_SLOT] = loss;
    if (mode == GRADIENT) {
#define STORE(layer) store_held(layer, held, gradient, tile);
        LAYERS(STORE)
    }
}

#ifndef PERSISTENT
GROUP_KERNEL fused_gpu(ENGINE_ARGUMENTS(restrict)) {
    ENGINE_LOCALS;
    RUN_PASS();
}
#endif
