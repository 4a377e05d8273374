// The training kernel for NVIDIA's tensor cores, in half or float32, with the network's shape compiled in.
//
// Each warp takes SLABS slabs of 16 rows forward and backward through its registers, and leaves the
// layers' outputs and deltas in local memory. The warps then share out patches of the gradient, sum them
// over all the group's slabs, and keep them in float32 registers until the end. IN_TURN, they do so after each
// layer on the way down. That takes more barriers, but lets a layer's deltas replace its outputs.
//
// All is in blocks of 16 by 16 (see tensor_operands.cl). Weights are [output block][input block] for every layer,
// and then all the biases, in the order in which lanes read them. Local memory holds SLAB_BLOCKS blocks for
// each slab, of which the first are two buffers for x, and then the weights and the biases.
//
// Defines: HALF, IN_TURN, DROPOUT, FIRST_TARGET, INPUTS, PACKED_SIZE, WEIGHT_BLOCKS, BIAS_BLOCKS, SLABS, SLAB_BLOCKS,
// LOCAL_CHUNKS; MOST_BLOCKS, HELD_BLOCKS, MOST_PATCH, MOST_SPLITS and LAYER_COUNT, which size arrays and loops; the
// lists of Layers.

#include "nn/pass.cl"
#include "common/tensor.cl"
#include "common/half_scale.cl"
#include "nn/dropout.cl"

// Four neighbouring lanes share a row.
#define ROW_SPACE
#define TARGET_SPACE
#define ROW_LOOP UNROLL
#define ROW_IS_SHARED
INLINE float row_max(float x) { x = fmax(x, from_lane(x, 1)); return fmax(x, from_lane(x, 2)); }
INLINE float row_sum(float x) { x += from_lane(x, 1); return x + from_lane(x, 2); }
#include "nn/row_ops.cl"

// `weights`, `biases` and the places in a slab count blocks. `deltas` first holds the derivatives, if those need
// the sums. A patch is `patch_outputs` by `patch_inputs` blocks, summed over one of `splits` shares of the
// slabs and held from `held` on. Warps take a layer's patches in turn, from `first_warp`.
typedef struct {
    int inputs, outputs, index, weights, biases, from, to, deltas, patch_outputs, patch_inputs, splits, held,
        first_warp, in_pairs, kind, first_unit;
    real4 parameters;
    bool is_last, learns;
} Layer;

#define BLOCKS(width) CEIL_DIV(width, 16)
#define TILE_SLABS (WARPS * SLABS)
#define TILE_ROWS (16 * TILE_SLABS)
#define FOR_SLABS(s) UNROLL for (int s = 0; s < SLABS; s++)
#define FOR_BLOCKS(b, width) FOR_UP_TO(b, BLOCKS(width), MOST_BLOCKS)
#define WEIGHT_BLOCK(layer, o, k) (layer.weights + (o) * BLOCKS(layer.inputs) + (k))

#include "fused/tensor_operands.cl"

// What a warp works with.
typedef struct {
    __local uint4 *weights, *tile, *warp_slabs;
    __local const float4 *biases;
    int x_at;
    Dropout dropout;
    // Those of the lane's upper and lower row in each slab.
    uint keys[SLABS][2];
} WarpContext;

#define SLAB(context, s, block) (context.warp_slabs + ((s) * SLAB_BLOCKS + (block)) * BLOCK_CHUNKS)
#define WEIGHTS(context, layer, o, k) (context.weights + WEIGHT_BLOCK(layer, o, k) * BLOCK_CHUNKS)
#define INPUTS_AT(layer, context) (layer.index == 0 ? context.x_at : layer.from)

typedef union {
    Sums sums;
    float at[8];
} Elements;

// Element e of a block stands in this row and column.
#define ROW_OF(e) (LANE / 4 + (e) / 2 % 2 * 8)
#define LEAST_COLUMN_OF(e) ((e) / 4 * 8 + (e) % 2)
#define COLUMN_OF(e) (LEAST_COLUMN_OF(e) + LANE % 4 * 2)

#include "fused/tensor_rows.cl"
#include "fused/tensor_patches.cl"

INLINE void start_loading(WarpContext context, int x_at, __global const uint4 *x, Span span, int first_row) {
    FOR_SLABS(s) start_loading_slab(SLAB(context, s, x_at), x, span, first_row + 16 * s);
    end_batch_of_copies();
}

INLINE Sums activation8(const Layer layer, bool derivative, Sums x) {
    Elements values = {x};
    UNROLL for (int e = 0; e < 8; e++)
        values.at[e] = activation(layer.kind, derivative, values.at[e], layer.parameters);
    return values.sums;
}

// Takes a layer's inputs in `values`. Leaves a hidden layer's outputs there, and the last layer's sums in `sums`.
INLINE void forward(const Layer layer, WarpContext context, bool keeps, Values values[SLABS][MOST_BLOCKS],
                    Sums sums[SLABS][MOST_BLOCKS]) {
    if (layer.index == 0)
        FOR_BLOCKS(k, layer.inputs) FOR_SLABS(s) values[s][k] = load_left(SLAB(context, s, context.x_at + k));
    // Blocks are finished one by one, so that one's activation overlaps the next one's products.
    FOR_BLOCKS(o, layer.outputs) {
        const float4 bias = context.biases[(layer.biases + o) * 4];
        Running running[SLABS];
        FOR_SLABS(s) running[s] = start_from((Sums)(bias.xyxy, bias.zwzw));
        FOR_BLOCKS(k, layer.inputs) {
            const Values w = load_right(WEIGHTS(context, layer, o, k));
            FOR_SLABS(s)
                running[s] = add_block_product(running[s], values[s][k], w, layer.outputs - 16 * o, layer.inputs - 16 * k, FORWARD_PASS);
        }
        FOR_SLABS(s) sums[s][o] = total_of(running[s]);
    }
    if (layer.is_last) return;
    FOR_SLABS(s) {
        if (layer.kind == SOFTMAX) softmax_of_slab(layer, sums[s]);
        FOR_BLOCKS(o, layer.outputs) {
            Elements outputs = {activation8(layer, false, sums[s][o])}, masks = {(Sums)1};
            if (DROPOUT) UNROLL for (int e = 0; e < 8; e++) {
                masks.at[e] = mask_of(context.dropout, context.keys[s][e / 2 % 2],
                                      layer.first_unit + 16 * o + COLUMN_OF(e));
                outputs.at[e] = masked(context.dropout, outputs.at[e], masks.at[e]);
            }
            values[s][o] = to_values(outputs.sums);
            if (keeps) store_values(SLAB(context, s, layer.to + o), values[s][o]);
            if (keeps && needs_sum(layer.kind))
                store_values(SLAB(context, s, layer.deltas + o),
                             to_values(masks.sums * activation8(layer, true, sums[s][o])));
        }
    }
}

INLINE void keep_deltas(const Layer layer, WarpContext context, Values values[SLABS][MOST_BLOCKS]) {
    FOR_SLABS(s) FOR_BLOCKS(o, layer.outputs) store_values(SLAB(context, s, layer.deltas + o), values[s][o]);
}

// `kept` is the layer's outputs, or its derivatives if they need the sums.
INLINE Values deltas_of(const Layer layer, Dropout dropout, Sums by_output, Values kept) {
#if HALF
    if (layer.in_pairs == BY_RELU || (layer.in_pairs && !DROPOUT))
        return in_pairs(layer.in_pairs, to_values(DROPOUT ? by_output * dropout.scale : by_output), kept);
#endif
    Elements derivatives = {from_values(kept)};
    if (!needs_sum(layer.kind)) UNROLL for (int e = 0; e < 8; e++)
        derivatives.at[e] = DROPOUT ? masked_derivative(dropout, layer.kind, derivatives.at[e], layer.parameters)
                                    : derivative_at(layer.kind, derivatives.at[e], layer.parameters);
    return to_values(by_output * derivatives.sums);
}

// Takes the deltas of the layer `above` in `values`, and leaves those of `layer` there.
INLINE void backward(const Layer layer, const Layer above, WarpContext context, Values values[SLABS][MOST_BLOCKS]) {
    Sums sums[SLABS][MOST_BLOCKS], stashed[SLABS][MOST_BLOCKS];
    Values deltas[SLABS][MOST_BLOCKS];
    FOR_BLOCKS(k, layer.outputs) {
        Values kept[SLABS];
        Running running[SLABS];
        FOR_SLABS(s) {
            kept[s] = load_left(SLAB(context, s, (needs_sum(layer.kind) ? layer.deltas : layer.to) + k));
            running[s] = start_from(NOTHING);
        }
        FOR_BLOCKS(o, above.outputs) {
            const Values w = load_right_turned(WEIGHTS(context, above, o, k));
            FOR_SLABS(s)
                running[s] = add_block_product(running[s], values[s][o], w, layer.outputs - 16 * k, above.outputs - 16 * o, BACKWARD_PASS);
        }
        FOR_SLABS(s) {
            stashed[s][k] = from_values(kept[s]), sums[s][k] = total_of(running[s]);
            deltas[s][k] = deltas_of(layer, context.dropout, sums[s][k], kept[s]);
        }
    }
    if (layer.kind == SOFTMAX) FOR_SLABS(s) pull_back_slab(layer, stashed[s], sums[s]);
    FOR_SLABS(s) FOR_BLOCKS(k, layer.outputs) values[s][k] = layer.kind == SOFTMAX ? to_values(sums[s][k]) : deltas[s][k];
}

INLINE void step_down(const Layer layer, const Layer above, WarpContext context, Values values[SLABS][MOST_BLOCKS],
                      Held *held) {
    if (IN_TURN) {
        local_barrier();
        if (above.learns) add_gradient(above, context, held);
    }
    backward(layer, above, context, values);
    if (IN_TURN) local_barrier();
    keep_deltas(layer, context, values);
}

INLINE void load_weights(__local uint4 *to, __global const float4 *weights) {
    _Pragma("unroll 8")
    for (int i = ITEM; i < WEIGHT_BLOCKS * 64; i += GROUP_SIZE) store_weight_quad(to, i, weights[i]);
    for (int i = ITEM; i < BIAS_BLOCKS * 4; i += GROUP_SIZE)
        to[WEIGHT_BLOCKS * BLOCK_CHUNKS + i] = as_uint4(weights[WEIGHT_BLOCKS * 64 + i]);
    local_barrier();
}

#define ENGINE_ARGUMENTS(alone) PASS_ARGUMENTS(uint4, float4, alone), DROPOUT_ARGUMENTS
#define ENGINE_LOCALS                                                 \
    __local uint4 memory[LOCAL_CHUNKS] __attribute__((aligned(128))); \
    __local float warp_values[WARPS] __attribute__((aligned(16)))
#define SPARE_LOCALS memory
#define RUN_PASS() run_pass(PASS_NAMES, drops, dropouts, memory, warp_values)

INLINE void run_pass(ENGINE_ARGUMENTS(), __local uint4 *memory, __local float *warp_values) {
    const Span span = BEGIN_PASS();
    const Layer last = LAST_LAYER;
    WarpContext context = {.weights = memory + TILE_SLABS * SLAB_BLOCKS * BLOCK_CHUNKS, .tile = memory,
                           .dropout = DROPOUT_NOW()};
    context.biases = (__local const float4 *)(context.weights + WEIGHT_BLOCKS * BLOCK_CHUNKS) + LANE % 4;
    context.warp_slabs = memory + WARP * SLABS * SLAB_BLOCKS * BLOCK_CHUNKS;

    const int warp_row = WARP * SLABS * 16, stride = get_num_groups(0) * TILE_ROWS;
    int start = get_group_id(0) * TILE_ROWS;
    if (start < span.count) start_loading(context, 0, x, span, start + warp_row);
    load_weights(context.weights, weights + MEMBER * (PACKED_SIZE / 4));

    Held held;
    UNROLL for (int i = 0; i < HELD_BLOCKS; i++) held.weights[i] = 0;
    UNROLL for (int i = 0; i < LAYER_COUNT; i++) held.biases[i] = 0;
    float loss = 0, scale = HALF ? scale_for(0) : 1;

    for (; start < span.count; start += stride, context.x_at = BLOCKS(INPUTS) - context.x_at) {
        const int first_row = start + warp_row;
        Targets targets;
        if (mode != OUTPUTS) targets = load_targets(last, y, span, first_row);
        if (DROPOUT) FOR_SLABS(s) FOR_BOTH_ROWS(lower)
            context.keys[s][lower] = row_key(context.dropout,
                                             *row_of_y(last, y, span, first_row + 16 * s + ROW_OF(2 * lower)));
        await_copies(0);
        warp_barrier();
        if (start + stride < span.count)
            start_loading(context, BLOCKS(INPUTS) - context.x_at, x, span, first_row + stride);

        Values values[SLABS][MOST_BLOCKS];
        Sums sums[SLABS][MOST_BLOCKS];
#define FORWARD(layer) forward(layer, context, mode == GRADIENT, values, sums);
        LAYERS(FORWARD)
        if (mode == OUTPUTS) {
            FOR_SLABS(s) write_outputs(last, sums[s], y, span, first_row + 16 * s);
            continue;
        }
        float largest = 0;
        FOR_SLABS(s) loss += slab_loss(last, sums[s], targets.values[s], targets.row_weights[s], &largest);
        if (mode != GRADIENT) continue;

        // The scale follows the largest delta so far, and what is already summed is rescaled with it.
        const float needed = HALF ? scale_for(group_max(largest, warp_values)) : 1;
        if (needed < scale) {
            UNROLL for (int i = 0; i < HELD_BLOCKS; i++) held.weights[i] *= needed / scale;
            UNROLL for (int i = 0; i < LAYER_COUNT; i++) held.biases[i] *= needed / scale;
            scale = needed;
        }
        FOR_SLABS(s) FOR_BLOCKS(o, last.outputs) values[s][o] = to_values(sums[s][o] * scale);
        keep_deltas(last, context, values);
#define STEP_DOWN(layer, above) step_down(layer, above, context, values, &held);
        HIDDEN_LAYERS_DOWNWARD(STEP_DOWN)
        local_barrier();
#define ADD(layer) if (layer.learns && (!IN_TURN || layer.index == LOWEST_LAYER)) add_gradient(layer, context, &held);
        LAYERS(ADD)
        local_barrier();
    }

    local_barrier();
    loss = group_sum(loss, (__local float *)memory);
    if (ITEM == 0) losses[GROUP_SLOT] = loss;
    if (mode != GRADIENT) return;

    // The splits of a patch are added up in local memory, one after the other.
    for (int split = 0; split < MOST_SPLITS; split++) {
#define COLLECT(layer) collect_gradient(layer, &held, split, (__local float *)memory);
        LAYERS(COLLECT)
        local_barrier();
    }
    __global float4 *gradient = (__global float4 *)gradients + GROUP_SLOT * (PACKED_SIZE / 4);
    for (int i = ITEM; i < PACKED_SIZE / 4; i += GROUP_SIZE) gradient[i] = ((__local float4 *)memory)[i] * (1 / scale);
}

#ifndef PERSISTENT
GROUP_KERNEL fused_tensor(ENGINE_ARGUMENTS(restrict)) {
    ENGINE_LOCALS;
    RUN_PASS();
}
#endif
