// The gradient of fused_gpu.cl, which includes this file: how patches are summed, held and stored.

#define PATCH_ROWS(layer) CEIL_DIV(QUADS(layer.inputs), layer.patch_quads)
#define PATCHES(layer) (PATCH_ROWS(layer) * QUADS(layer.outputs))
#define PATCH_SIZE(layer) (4 * layer.patch_quads)
#define FOR_PATCH(i, layer) FOR_UP_TO(i, PATCH_SIZE(layer), 8)
#define FOR_ROUNDS(round, layer) \
    FOR_UP_TO(round, CEIL_DIV(PATCHES(layer) * layer.splits, GROUP_SIZE), MOST_ROUNDS)
// The biases are shared out by output quad and row. A layer with more quads than items holds none.
#define BIAS_SPLITS(layer) min(max(GROUP_SIZE / QUADS(layer.outputs), 1), min(TILE_ROWS, 32))

INLINE int2 patch_of(const Layer layer, int patch) { return cell_of(patch, QUADS(layer.outputs), PATCH_ROWS(layer)); }

// Where quad i of a patch belongs in the gradient, or -1 if it lies past the inputs.
INLINE int place_of(const Layer layer, int2 patch, int i) {
    const int block = patch.y * layer.patch_quads + i / 4;
    if (block >= QUADS(layer.inputs)) return -1;
    return layer.weights + block * BLOCK_STRIDE(layer) + i % 4 * QUADS(layer.outputs) + patch.x;
}

INLINE void sum_patch(const Layer layer, int2 patch, int split, real4 *sums, __local const real4 *tile) {
    __local const real4 *from = tile + layer.from + split * STRIDE(layer.inputs) + patch.y * layer.patch_quads;
    __local const real4 *deltas = tile + layer.to + split * STRIDE(layer.outputs) + patch.x;
    ROWS_LOOP for (int row = 0; row < TILE_ROWS; row += layer.splits) {
        const real4 delta = deltas[row * STRIDE(layer.outputs)];
        FOR_UP_TO(q, layer.patch_quads, 2) {
            const real4 value = from[row * STRIDE(layer.inputs) + q];
            sums[4 * q] = mad(value.x, delta, sums[4 * q]);
            sums[4 * q + 1] = mad(value.y, delta, sums[4 * q + 1]);
            sums[4 * q + 2] = mad(value.z, delta, sums[4 * q + 2]);
            sums[4 * q + 3] = mad(value.w, delta, sums[4 * q + 3]);
        }
    }
}

INLINE real4 sum_deltas(const Layer layer, int quad, int first_row, int step, __local const real4 *tile) {
    real4 sum = 0;
    _Pragma("unroll 4")
    for (int i = 0; i < CEIL_DIV(TILE_ROWS, step); i++) {
        const int row = first_row + i * step;
        if (TILE_ROWS % step == 0 || row < TILE_ROWS) sum += tile[layer.to + row * STRIDE(layer.outputs) + quad];
    }
    return sum;
}

INLINE void clear_unheld(const Layer layer, __global real4 *gradient) {
    FOR_SHARE(i, layer.held < 0 ? BIASES(layer) : 0) gradient[layer.weights + i] = 0;
    FOR_SHARE(i, layer.held_bias < 0 ? QUADS(layer.outputs) : 0) gradient[layer.weights + BIASES(layer) + i] = 0;
}

INLINE void add_gradient(const Layer layer, real4 *held, __global real4 *gradient, __local const real4 *tile) {
    const uint patches = PATCHES(layer), quads = QUADS(layer.outputs);
    if (layer.held >= 0) {
        FOR_ROUNDS(round, layer) {
            const int unit = round * GROUP_SIZE + ITEM;
            if (unit < patches * layer.splits) {
                // A tile's sum is added once, so that rounding does not build up row by row.
                real4 sums[8];
                FOR_PATCH(i, layer) sums[i] = 0;
                sum_patch(layer, patch_of(layer, unit % patches), unit / patches, sums, tile);
                FOR_PATCH(i, layer) held[layer.held + round * PATCH_SIZE(layer) + i] += sums[i];
            }
        }
    } else {
        FOR_SHARE(unit, patches) {
            const int2 patch = patch_of(layer, unit);
            real4 sums[8];
            FOR_PATCH(i, layer) sums[i] = 0;
            sum_patch(layer, patch, 0, sums, tile);
            FOR_PATCH(i, layer) if (place_of(layer, patch, i) >= 0) gradient[place_of(layer, patch, i)] += sums[i];
        }
    }
    if (layer.held_bias >= 0) {
        if (ITEM < quads * BIAS_SPLITS(layer))
            held[layer.held_bias] += sum_deltas(layer, ITEM % quads, ITEM / quads, BIAS_SPLITS(layer), tile);
    } else {
        FOR_SHARE(quad, quads) gradient[layer.weights + BIASES(layer) + quad] += sum_deltas(layer, quad, 0, 1, tile);
    }
}

INLINE real4 sum_of_splits(__local const real4 *first, int splits, int step) {
    real4 sum = 0;
    for (int split = 0; split < splits; split++) sum += first[split * step];
    return sum;
}

// `scratch` is the tile, which is free by now and has 4 · GROUP_SIZE quads if a layer's rows are split.
INLINE void store_held(const Layer layer, const real4 *held, __global real4 *gradient, __local real4 *scratch) {
    const uint patches = PATCHES(layer), quads = QUADS(layer.outputs);
    if (layer.held_bias >= 0) {
        scratch[ITEM] = held[layer.held_bias];
        local_barrier();
        if (ITEM < quads)
            gradient[layer.weights + BIASES(layer) + ITEM] = sum_of_splits(scratch + ITEM, BIAS_SPLITS(layer), quads);
        local_barrier();
    }
    if (layer.held < 0) return;
    if (layer.splits == 1) {
        FOR_ROUNDS(round, layer) FOR_PATCH(i, layer) {
            const int unit = round * GROUP_SIZE + ITEM, place = place_of(layer, patch_of(layer, unit), i);
            if (unit < patches && place >= 0) gradient[place] = held[layer.held + round * PATCH_SIZE(layer) + i];
        }
        return;
    }
    FOR_UP_TO(q, layer.patch_quads, 2) {
        UNROLL for (int i = 0; i < 4; i++) scratch[i * GROUP_SIZE + ITEM] = held[layer.held + 4 * q + i];
        local_barrier();
        FOR_SHARE(unit, 4 * patches) {
            const int i = unit / patches, patch = unit - i * patches;
            const int place = place_of(layer, patch_of(layer, patch), 4 * q + i);
            if (place >= 0) gradient[place] = sum_of_splits(scratch + i * GROUP_SIZE + patch, layer.splits, patches);
        }
        local_barrier();
    }
}
