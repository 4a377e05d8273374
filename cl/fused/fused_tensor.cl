// The training kernel for half precision on NVIDIA's tensor cores, with the network's shape compiled in.
//
// Each warp takes SLABS slabs of 16 rows forward and backward through its registers, and leaves the
// layers' outputs and deltas in local memory. The warps then share out patches of the gradient, sum them
// over all the group's slabs, and keep them in float32 registers until the end.
//
// All is in blocks of 16 by 16 (see tensor.cl), stored as their four quarters in turn. Weights are
// [output block][input block] for every layer, and then all the biases, in the order in which lanes read
// them. Local memory holds the weights as halves, the biases, and SLAB_BLOCKS blocks for each slab, of
// which the first are two buffers for x. x lies in blocks too, so that rows in order are one straight copy.
//
// Defines: INPUTS, PACKED_SIZE, WEIGHT_BLOCKS, BIAS_BLOCKS, SLABS, SLAB_BLOCKS, LOCAL_ROWS (of 16 bytes);
// MOST_BLOCKS, HELD_BLOCKS, MOST_PATCH, MOST_SPLITS and LAYER_COUNT, which size arrays and loops; the
// lists of Layers.

#include "nn/pass.cl"
#include "common/tensor.cl"
#include "common/half_scale.cl"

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
        first_warp, kind;
    real4 parameters;
    bool is_last;
} Layer;

#define BLOCKS(width) CEIL_DIV(width, 16)
#define TILE_SLABS (WARPS * SLABS)
#define TILE_ROWS (16 * TILE_SLABS)
#define FOR_SLABS(s) UNROLL for (int s = 0; s < SLABS; s++)
#define FOR_BLOCKS(b, width) FOR_UP_TO(b, BLOCKS(width), MOST_BLOCKS)
#define WEIGHT_BLOCK(layer, o, k) (layer.weights + (o) * BLOCKS(layer.inputs) + (k))

// What a warp works with. The pointers to blocks include the lane.
typedef struct {
    __local uint4 *weights, *tile, *own;
    __local const float4 *biases;
    int x_at;
} WarpContext;

#define OWN(context, s, block) (context.own + ((s) * SLAB_BLOCKS + (block)) * 32)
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
    FOR_SLABS(s) {
        const size_t row = row_at(span, first_row + 16 * s + LANE % 16);
        __global const uint4 *own = x + row / 16 * (32 * BLOCKS(INPUTS)) + row % 16 + LANE / 16 * 16;
        UNROLL for (int k = 0; k < BLOCKS(INPUTS); k++) start_copy(OWN(context, s, x_at + k), own + 32 * k, true);
    }
    end_batch_of_copies();
}

INLINE Sums activation8(const Layer layer, bool derivative, Sums x) {
    Elements values = {x};
    UNROLL for (int e = 0; e < 8; e++)
        values.at[e] = activation(layer.kind, derivative, values.at[e], layer.parameters);
    return values.sums;
}

// Takes a layer's inputs in `values`. Leaves a hidden layer's outputs there, and the last layer's sums in `sums`.
INLINE void forward(const Layer layer, WarpContext context, bool keeps, Block values[SLABS][MOST_BLOCKS],
                    Sums sums[SLABS][MOST_BLOCKS]) {
    if (layer.index == 0)
        FOR_BLOCKS(k, layer.inputs) FOR_SLABS(s) values[s][k] = load_block(OWN(context, s, context.x_at + k));
    // Blocks are finished one by one, so that one's activation overlaps the next one's products.
    FOR_BLOCKS(o, layer.outputs) {
        const float4 bias = context.biases[(layer.biases + o) * 4];
        FOR_SLABS(s) sums[s][o] = (Sums)(bias.xyxy, bias.zwzw);
        FOR_BLOCKS(k, layer.inputs) {
            const Block w = load_block(context.weights - LANE + SWAPPED_LANE + WEIGHT_BLOCK(layer, o, k) * 32);
            FOR_SLABS(s) sums[s][o] = add_product(sums[s][o], values[s][k], w, layer.outputs - 16 * o);
        }
    }
    if (layer.is_last) return;
    FOR_SLABS(s) {
        if (layer.kind == SOFTMAX) softmax_of_slab(layer, sums[s]);
        FOR_BLOCKS(o, layer.outputs) {
            values[s][o] = to_block(activation8(layer, false, sums[s][o]));
            if (keeps) store_block(OWN(context, s, layer.to + o), values[s][o]);
            if (keeps && needs_sum(layer.kind))
                store_block(OWN(context, s, layer.deltas + o), to_block(activation8(layer, true, sums[s][o])));
        }
    }
}

INLINE void keep_deltas(const Layer layer, WarpContext context, float scale, Sums sums[SLABS][MOST_BLOCKS],
                        Block values[SLABS][MOST_BLOCKS]) {
    FOR_SLABS(s) FOR_BLOCKS(o, layer.outputs) {
        values[s][o] = to_block(sums[s][o] * scale);
        store_block(OWN(context, s, layer.deltas + o), values[s][o]);
    }
}

// Takes the deltas of the layer `above` in `values`, and leaves those of `layer` there.
INLINE void backward(const Layer layer, const Layer above, WarpContext context, Block values[SLABS][MOST_BLOCKS]) {
    Sums sums[SLABS][MOST_BLOCKS], stashed[SLABS][MOST_BLOCKS];
    FOR_BLOCKS(k, layer.outputs) {
        FOR_SLABS(s) {
            stashed[s][k] =
                from_block(load_block(OWN(context, s, (needs_sum(layer.kind) ? layer.deltas : layer.to) + k)));
            sums[s][k] = 0;
        }
        FOR_BLOCKS(o, above.outputs) {
            const Block w = load_turned(context.weights + WEIGHT_BLOCK(above, o, k) * 32);
            FOR_SLABS(s) sums[s][k] = add_product(sums[s][k], values[s][o], w, layer.outputs - 16 * k);
        }
        FOR_SLABS(s) sums[s][k] *= needs_sum(layer.kind) ? stashed[s][k] : activation8(layer, true, stashed[s][k]);
    }
    if (layer.kind == SOFTMAX) FOR_SLABS(s) pull_back_slab(layer, stashed[s], sums[s]);
    keep_deltas(layer, context, 1, sums, values);
}

// The largest of the group's values. The barrier also publishes the forward pass's blocks.
INLINE float group_max(float value, __local float *warp_values) {
    UNROLL for (int bits = 16; bits > 0; bits /= 2) value = fmax(value, from_lane(value, bits));
    if (LANE == 0) warp_values[WARP] = value;
    local_barrier();
    UNROLL for (int warp = 0; warp < WARPS; warp++) value = fmax(value, warp_values[warp]);
    return value;
}

INLINE void load_weights(__local uint4 *to, __global const float4 *weights) {
    _Pragma("unroll 8")
    for (int i = ITEM; i < WEIGHT_BLOCKS * 64; i += GROUP_SIZE)
        ((__local uint2 *)to)[i] = (uint2)(to_halves(weights[i].xy), to_halves(weights[i].zw));
    for (int i = ITEM; i < BIAS_BLOCKS * 4; i += GROUP_SIZE)
        to[WEIGHT_BLOCKS * 32 + i] = as_uint4(weights[WEIGHT_BLOCKS * 64 + i]);
    local_barrier();
}

GROUP_KERNEL fused_tensor(PASS_ARGUMENTS(uint4, float4, restrict)) {
    __local uint4 memory[LOCAL_ROWS] __attribute__((aligned(128)));
    __local float warp_values[WARPS] __attribute__((aligned(16)));
    const Span span = BEGIN_PASS();
    const Layer last = LAST_LAYER;
    WarpContext context = {.weights = memory + LANE,
                           .tile = memory + WEIGHT_BLOCKS * 32 + CEIL_DIV(BIAS_BLOCKS, 2) * 8 + LANE};
    context.biases = (__local const float4 *)(memory + WEIGHT_BLOCKS * 32) + LANE % 4;
    context.own = context.tile + WARP * SLABS * SLAB_BLOCKS * 32;

    const int own_row = WARP * SLABS * 16, stride = get_num_groups(0) * TILE_ROWS;
    int start = get_group_id(0) * TILE_ROWS;
    if (start < span.count) start_loading(context, 0, x, span, start + own_row);
    load_weights(memory, weights + MEMBER * (PACKED_SIZE / 4));

    Held held;
    UNROLL for (int i = 0; i < HELD_BLOCKS; i++) held.weights[i] = 0;
    UNROLL for (int i = 0; i < LAYER_COUNT; i++) held.biases[i] = 0;
    float loss = 0, scale = scale_for(0);

    for (; start < span.count; start += stride, context.x_at = BLOCKS(INPUTS) - context.x_at) {
        const int first_row = start + own_row;
        Targets targets;
        if (mode != OUTPUTS) targets = load_targets(last, y, span, first_row);
        await_copies(0);
        warp_barrier();
        if (start + stride < span.count)
            start_loading(context, BLOCKS(INPUTS) - context.x_at, x, span, first_row + stride);

        Block values[SLABS][MOST_BLOCKS];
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
        const float needed = scale_for(group_max(largest, warp_values));
        if (needed < scale) {
            UNROLL for (int i = 0; i < HELD_BLOCKS; i++) held.weights[i] *= needed / scale;
            UNROLL for (int i = 0; i < LAYER_COUNT; i++) held.biases[i] *= needed / scale;
            scale = needed;
        }
        keep_deltas(last, context, scale, sums, values);
#define BACKWARD(layer, above) backward(layer, above, context, values);
        HIDDEN_LAYERS_DOWNWARD(BACKWARD)
        local_barrier();
#define ADD(layer) add_gradient(layer, context, &held);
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
