// The products of minibatch_gpu.cl, which includes this file, in plain OpenCL. Everything is counted in quads.
//
// Both kinds share the depth out among slices of the group. That keeps all items loading at once, which is what counts
// when a product is as small as these. An item sums one quad of all the tile's rows, or of BLOCK inputs.
//
// Defines: BLOCK, a multiple of 4.

#define MOST_SLICES 16
// The steps of a product whose loads are in flight together. Tall tiles leave no registers for that.
#define DEPTH_BATCH (ROWS > 8 || HAS_FEW_REGISTERS ? 1 : DOUBLE || !CAPABILITY ? 2 : 4)
#define ROW_BATCH (ROWS > 8 || HAS_FEW_REGISTERS ? 1 : BLOCK > 4 ? 2 : 4)
#if ROWS > 8
#define BATCH_LOOP _Pragma("unroll 2")
#else
#define BATCH_LOOP KEEP_LOOP
#endif

// A block is `lanes` output quads. Both counts are powers of two, and are given by their logarithms.
typedef struct {
    int outputs, depth, lane_bits, slice_bits;
} Shape;

INLINE Shape shape_of(int outputs, int depth) {
    const int lane_bits = min(bits_for(outputs), bits_for(GROUP_SIZE / 8));
    const int slice_bits = min(bits_for(GROUP_SIZE) - lane_bits, bits_for(MOST_SLICES));
    return (Shape){outputs, depth, lane_bits, min(slice_bits, bits_for(depth))};
}

#define PARTIAL_STRIDE(shape) ((ROWS << (shape).lane_bits) + 1)
#define PARTIAL_QUADS (GROUP_SIZE * (ROWS > BLOCK ? ROWS : BLOCK + 1) + MOST_SLICES)

// All loads come first, which a compiler cannot arrange across the tests of a loop.
INLINE void add_depths(const int count, const bool backward, int depth, int step, __global const matrix_real *matrix,
                       uint at, int stride, __local const vreal *near, vreal *sums) {
    vreal w[DEPTH_BATCH][4];
    FOR_UP_TO(n, count, DEPTH_BATCH) UNROLL for (int i = 0; i < 4; i++)
        w[n][i] = load_weights(matrix, at + (depth + n * step) * (backward ? 1 : 4 * stride) + i * stride);
    FOR_UP_TO(n, count, DEPTH_BATCH) FOR_ROWS(r) {
        const vreal value = near[r * NEAR_STRIDE + depth + n * step], *quads = w[n];
#define ADD(c, i) \
    sums[r] = fma((vreal)value.c, backward ? (vreal)(quads[0].c, quads[1].c, quads[2].c, quads[3].c) : quads[i], sums[r]);
        ADD(x, 0) ADD(y, 1) ADD(z, 2) ADD(w, 3)
#undef ADD
    }
}

// A block of a tile's rows times the weights, or going `backward` times their transpose.
INLINE void multiply_rows(const bool backward, Shape shape, int first_output, __global const matrix_real *matrix,
                          __global const vreal *far, __local vreal *near, __local vreal *partial) {
    // Neighbouring items read neighbouring weights.
    const int lane = backward ? ITEM >> shape.slice_bits : ITEM & ((1 << shape.lane_bits) - 1);
    const int slice = backward ? ITEM & ((1 << shape.slice_bits) - 1) : ITEM >> shape.lane_bits;
    const int output = first_output + lane, stride = backward ? shape.depth : shape.outputs;
    const bool works = lane >> shape.lane_bits == 0 && slice >> shape.slice_bits == 0 && output < shape.outputs;
    vreal sums[ROWS];
    FOR_ROWS(r) sums[r] = 0;
    KEEP_LOOP for (int first = 0; first < shape.depth; first += NEAR) {
        const int count = min(NEAR, shape.depth - first);
        if (shape.depth > NEAR) bring_near(near, far + first, shape.depth, count);
        const int step = 1 << shape.slice_bits;
        const uint at = backward ? 4 * output * stride + first : 4 * first * stride + output;
        int d = works ? slice : count;
        BATCH_LOOP for (; d + (DEPTH_BATCH - 1) * step < count; d += DEPTH_BATCH * step)
            add_depths(DEPTH_BATCH, backward, d, step, matrix, at, stride, near, sums);
        KEEP_LOOP for (; d < count; d += step) add_depths(1, backward, d, step, matrix, at, stride, near, sums);
    }
    if (works) FOR_ROWS(r) partial[slice * PARTIAL_STRIDE(shape) + (r << shape.lane_bits) + lane] = sums[r];
    local_barrier();
}

INLINE vreal sum_of_slices(__local const vreal *partial, int slices, int stride) {
    vreal sum = 0;
    _Pragma("unroll 4")
    for (int slice = 0; slice < slices; slice++) sum += partial[slice * stride];
    return sum;
}

#define FOR_BLOCKS(first) KEEP_LOOP for (int first = 0; first < shape.outputs; first += 1 << shape.lane_bits)

INLINE Results results_of(Shape shape, int first) {
    return (Results){first + (ITEM & ((1 << shape.lane_bits) - 1)), ITEM >> shape.lane_bits,
                     GROUP_SIZE >> shape.lane_bits};
}

INLINE void collect(Shape shape, __local const vreal *partial, int first, Results at, vreal start, vreal *sums) {
    UNROLL for (int i = 0; i < RESULTS; i++) sums[i] = start;
    FOR_RESULTS(i, r)
        sums[i] += sum_of_slices(partial + (r << shape.lane_bits) + at.quad - first, 1 << shape.slice_bits,
                                 PARTIAL_STRIDE(shape));
}

INLINE void forward(Work work, Layer layer, Layer below, real4 p, bool is_last, int side) {
    const Shape shape = shape_of(layer.quads, below.quads);
    FOR_BLOCKS(first) {
        const Results at = results_of(shape, first);
        vreal sums[RESULTS], bias = bias_of(work, layer, below, at.quad);
        multiply_rows(false, shape, first, work.matrices + 4 * layer.weights, TILE_AT(below.to, below.quads),
                      work.tile->near[side], work.partial);
        if (at.row < ROWS && at.quad < layer.quads) {
            collect(shape, work.partial, first, at, bias, sums);
            finish_forward(work, layer, p, is_last, side, at, sums);
        }
        global_barrier();
    }
}

INLINE void backward(Work work, Layer layer, Layer below, real4 p, bool is_first, int side) {
    const Shape shape = shape_of(below.quads, layer.quads);
    FOR_BLOCKS(first) {
        const Results at = results_of(shape, first);
        vreal sums[RESULTS], kept[RESULTS];
        load_kept(work, below, is_first, at, kept);
        multiply_rows(true, shape, first, work.matrices + 4 * layer.weights, TILE_AT(layer.deltas, layer.quads),
                      work.tile->near[side], work.partial);
        if (at.row < ROWS && at.quad < below.quads) {
            collect(shape, work.partial, first, at, 0, sums);
            finish_backward(work, below, p, is_first, side, at, kept, sums);
        }
        global_barrier();
    }
}

// A slice of a tile of the gradient is 32 items, and each of those sums BLOCK inputs of one quad, and the quad itself for
// the biases. They leave [slice][input][quad].
#define TILE_SLICES (GROUP_SIZE / 32)
#define TILE_SIZE ((4 * BLOCK + 1) * TILE_QUADS)

INLINE void add_rows(const int count, uint row, __global const vreal *from, int inputs, int input,
                     __global const vreal *deltas, int outputs, vreal *sums) {
    vreal row_deltas[ROW_BATCH], values[ROW_BATCH][BLOCK / 4];
    FOR_UP_TO(n, count, ROW_BATCH) {
        row_deltas[n] = deltas[(row + n * TILE_SLICES) * outputs];
        UNROLL for (int i = 0; i < BLOCK / 4; i++)
            values[n][i] = from[(row + n * TILE_SLICES) * inputs + max(0, min(input + i, inputs - 1))];
    }
    FOR_UP_TO(n, count, ROW_BATCH) {
        const vreal delta = row_deltas[n];
        UNROLL for (int i = 0; i < BLOCK; i += 4) {
            const vreal value = values[n][i / 4];
            sums[i] = fma((vreal)value.x, delta, sums[i]), sums[i + 1] = fma((vreal)value.y, delta, sums[i + 1]);
            sums[i + 2] = fma((vreal)value.z, delta, sums[i + 2]), sums[i + 3] = fma((vreal)value.w, delta, sums[i + 3]);
        }
        sums[BLOCK] += delta;
    }
}

INLINE void multiply_columns(Work work, Unit unit) {
    const int lane = ITEM % 32, input = unit.corner.y + lane / TILE_QUADS * (BLOCK / 4), outputs = unit.layer.quads;
    __global const vreal *from = PLACE(unit.from);
    __global const vreal *deltas = PLACE(unit.layer.deltas) + min(unit.corner.x + lane % TILE_QUADS, outputs - 1);
    vreal sums[BLOCK + 1];
    UNROLL for (int i = 0; i <= BLOCK; i++) sums[i] = 0;
    int row = unit.start + ITEM / 32;
    BATCH_LOOP for (; row + (ROW_BATCH - 1) * TILE_SLICES < unit.stop; row += ROW_BATCH * TILE_SLICES)
        add_rows(ROW_BATCH, row, from, unit.inputs, input, deltas, outputs, sums);
    KEEP_LOOP for (; row < unit.stop; row += TILE_SLICES)
        add_rows(1, row, from, unit.inputs, input, deltas, outputs, sums);
    __local vreal *partial = work.partial + ITEM / 32 * TILE_SIZE + lane % TILE_QUADS;
    UNROLL for (int i = 0; i < BLOCK; i++) partial[(lane / TILE_QUADS * BLOCK + i) * TILE_QUADS] = sums[i];
    if (lane < TILE_QUADS) partial[4 * BLOCK * TILE_QUADS] = sums[BLOCK];
    local_barrier();
}

// Each group takes whole units.
INLINE void sum_gradients(Work work, Mover *mover, Network net, __local const Layer *layers, int parts, int rows) {
    KEEP_LOOP for (int number = get_group_id(0); number < net.tiles * max(parts, 1); number += get_num_groups(0)) {
        const Unit unit = unit_at(number, net, layers, parts, rows);
        FOR_SHARE(n, TILE_SIZE) expect(mover, place_in(unit, n / TILE_QUADS, n % TILE_QUADS));
        multiply_columns(work, unit);
        FOR_SHARE(n, TILE_SIZE) {
            const int place = place_in(unit, n / TILE_QUADS, n % TILE_QUADS);
            if (place < 0) continue;
            const vreal sum = sum_of_slices(work.partial + n, TILE_SLICES, TILE_SIZE);
            settle(mover, unit.part, &place, &sum, 1);
        }
        local_barrier();
    }
}
