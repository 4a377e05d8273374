// The gradient of fused_tensor.cl, which includes this file: how a warp sums and stores its patches.

// Column o of a layer's `biases` is the gradient of the biases of the patch's output block o.
typedef struct {
    Sums weights[HELD_BLOCKS];
    float4 biases[LAYER_COUNT];
} Held;

// The first output and input block of a warp's patch. A warp with no patch has a split past the last.
typedef struct {
    int output, input, split;
} Patch;

#define FOR_PATCH_OUTPUTS(o, layer) FOR_UP_TO(o, layer.patch_outputs, MOST_PATCH)
#define FOR_PATCH_INPUTS(k, layer) FOR_UP_TO(k, layer.patch_inputs, MOST_PATCH)
#if HALF
#define UNROLL_SLABS _Pragma("unroll 4")
#else
#define UNROLL_SLABS _Pragma("unroll 2")
#endif
#define HELD(layer, o, k) held->weights[layer.held + (o) * layer.patch_inputs + (k)]

INLINE Patch patch_of(const Layer layer) {
    const uint across = CEIL_DIV(BLOCKS(layer.inputs), layer.patch_inputs);
    const uint down = CEIL_DIV(BLOCKS(layer.outputs), layer.patch_outputs);
    const uint unit = (uint)(WARP + WARPS - layer.first_warp) % WARPS;
    return (Patch){unit / across % down * layer.patch_outputs, unit % across * layer.patch_inputs,
                   unit / (across * down)};
}

// A patch that reaches past the layer's edge sums whatever blocks lie there, and those are never stored.
INLINE void add_gradient(const Layer layer, WarpContext context, Held *held) {
    const Patch patch = patch_of(layer);
    if (patch.split >= layer.splits) return;
    __local const uint4 *first_slab = context.tile + patch.split * SLAB_BLOCKS * BLOCK_CHUNKS;
    __local const uint4 *inputs = first_slab + (INPUTS_AT(layer, context) + patch.input) * BLOCK_CHUNKS;
    __local const uint4 *deltas = first_slab + (layer.deltas + patch.output) * BLOCK_CHUNKS;
    Running running[MOST_PATCH][MOST_PATCH];
    FOR_PATCH_OUTPUTS(o, layer) FOR_PATCH_INPUTS(k, layer) running[o][k] = start_from(HELD(layer, o, k));
    UNROLL_SLABS for (int slab = 0; slab < TILE_SLABS; slab += layer.splits) {
        Values delta[MOST_PATCH];
        FOR_PATCH_OUTPUTS(o, layer) delta[o] = load_left_turned(deltas + (slab * SLAB_BLOCKS + o) * BLOCK_CHUNKS);
        FOR_PATCH_INPUTS(k, layer) {
            const Values input = load_right_turned(inputs + (slab * SLAB_BLOCKS + k) * BLOCK_CHUNKS);
            FOR_PATCH_OUTPUTS(o, layer) running[o][k] = add_block_product(running[o][k], delta[o], input, layer.inputs, 16, GRADIENT_PASS);
        }
        if (patch.input == 0)
            FOR_PATCH_OUTPUTS(o, layer) held->biases[layer.index] = add_row_sums(held->biases[layer.index], delta[o], o);
    }
    FOR_PATCH_OUTPUTS(o, layer) FOR_PATCH_INPUTS(k, layer) HELD(layer, o, k) = total_of(running[o][k]);
}

#define SET_OR_ADD(place, value) (place) = split == 0 ? (value) : (place) + (value)

INLINE void collect_gradient(const Layer layer, const Held *held, int split, __local float *gradient) {
    const Patch patch = patch_of(layer);
    if (patch.split != split || split >= layer.splits) return;
    FOR_PATCH_OUTPUTS(o, layer) if (patch.output + o < BLOCKS(layer.outputs)) {
        FOR_PATCH_INPUTS(k, layer) if (patch.input + k < BLOCKS(layer.inputs)) {
            __local float *block = gradient + WEIGHT_BLOCK(layer, patch.output + o, patch.input + k) * 256;
            store_sums(block, split == 0 ? HELD(layer, o, k) : load_sums(block) + HELD(layer, o, k));
        }
        if (patch.input == 0 && LANE % 4 == o / 2) {
            const float4 sums = held->biases[layer.index];
            __local float *biases = gradient + WEIGHT_BLOCKS * 256 + (layer.biases + patch.output + o) * 16;
            biases += LANE / 8 * 4 + LANE / 4 % 2;
            SET_OR_ADD(biases[0], o % 2 ? sums.y : sums.x);
            SET_OR_ADD(biases[2], o % 2 ? sums.w : sums.z);
        }
    }
}
