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
    __local const uint4 *first_slab = context.tile + patch.split * SLAB_BLOCKS * 32;
    __local const uint4 *inputs = first_slab + (INPUTS_AT(layer, context) + patch.input) * 32;
    __local const uint4 *deltas = first_slab + (layer.deltas + patch.output) * 32 - LANE + SWAPPED_LANE;
    _Pragma("unroll 4")
    for (int slab = 0; slab < TILE_SLABS; slab += layer.splits) {
        Block delta[MOST_PATCH];
        FOR_PATCH_OUTPUTS(o, layer) delta[o] = load_turned(deltas + (slab * SLAB_BLOCKS + o) * 32);
        FOR_PATCH_INPUTS(k, layer) {
            const Block input = load_turned(inputs + (slab * SLAB_BLOCKS + k) * 32);
            FOR_PATCH_OUTPUTS(o, layer)
                HELD(layer, o, k) = add_product(HELD(layer, o, k), delta[o], input, layer.inputs);
        }
        if (patch.input == 0)
            FOR_PATCH_OUTPUTS(o, layer)
                held->biases[layer.index] =
                    add_half_product(held->biases[layer.index], delta[o], (uint2)(LANE / 4 == o ? HALF_ONES : 0));
    }
}

#define SET_OR_ADD(place, value) (place) = split == 0 ? (value) : (place) + (value)

INLINE void collect_gradient(const Layer layer, const Held *held, int split, __local float *gradient) {
    const Patch patch = patch_of(layer);
    if (patch.split != split || split >= layer.splits) return;
    FOR_PATCH_OUTPUTS(o, layer) if (patch.output + o < BLOCKS(layer.outputs)) {
        FOR_PATCH_INPUTS(k, layer) if (patch.input + k < BLOCKS(layer.inputs)) {
            __local float2 *block =
                (__local float2 *)gradient + WEIGHT_BLOCK(layer, patch.output + o, patch.input + k) * 128;
            SET_OR_ADD(block[LANE], HELD(layer, o, k).s01);
            SET_OR_ADD(block[LANE + 32], HELD(layer, o, k).s23);
            SET_OR_ADD(block[LANE + 64], HELD(layer, o, k).s45);
            SET_OR_ADD(block[LANE + 96], HELD(layer, o, k).s67);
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
