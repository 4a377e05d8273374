// The products of minibatch_gpu.cl, which includes this file. Everything is counted in quads.
//
// Both share the depth out among slices of the group, whose sums meet in `partial`. That keeps all items loading at
// once, which is what counts when a product is as small as these.

#define MOST_SLICES 16

// A block is `lanes` output quads. Both counts are powers of two, and are given by their logarithms.
typedef struct {
    int outputs, depth, lane_bits, slice_bits;
} Shape;

INLINE int bits_for(int count) { return 32 - clz(count - 1); }

INLINE Shape shape_of(int outputs, int depth) {
    const int lane_bits = min(bits_for(outputs), bits_for(GROUP_SIZE / 8));
    return (Shape){outputs, depth, lane_bits, min(min(bits_for(GROUP_SIZE) - lane_bits, bits_for(MOST_SLICES)), bits_for(depth))};
}

#define PARTIAL_STRIDE(shape) ((ROWS << (shape).lane_bits) + 1)

// All loads come first, which a compiler cannot arrange across the tests of a loop.
INLINE void add_depths(const int count, const bool backward, int depth, int step, __global const matrix_real *matrix,
                       uint at, int stride, __local const vreal *near, vreal *sums) {
    vreal w[DEPTH_BATCH][4];
    FOR_UP_TO(n, count, DEPTH_BATCH) UNROLL for (int i = 0; i < 4; i++)
        w[n][i] = load_weights(matrix, at + (depth + n * step) * (backward ? 1 : 4 * stride) + i * stride);
    FOR_UP_TO(n, count, DEPTH_BATCH) FOR_ROWS(r) {
        const vreal value = near[r * NEAR + depth + n * step], *quads = w[n];
#define ADD(c, i) \
    sums[r] = fma((vreal)value.c, backward ? (vreal)(quads[0].c, quads[1].c, quads[2].c, quads[3].c) : quads[i], sums[r]);
        ADD(x, 0) ADD(y, 1) ADD(z, 2) ADD(w, 3)
#undef ADD
    }
}

// A block of a tile's rows times the weights, or going `backward` times their transpose. The rows are in `near`, or if
// they are too long for it, pass through it from `far`.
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
        if (shape.depth > NEAR) {
            local_barrier();
            for (int i = ITEM; i < ROWS * NEAR; i += GROUP_SIZE)
                if (i % NEAR < count) near[i] = far[i / NEAR * shape.depth + first + i % NEAR];
            local_barrier();
        }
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

// A tile of the gradient is 4 · BLOCK inputs by 8 quads of outputs. A slice is 32 items, and each of those sums BLOCK
// inputs of one quad, and the quad itself for the biases. They leave [slice][BLOCK + 1][32].
#define TILE_QUADS 8
#define TILE_SLICES (GROUP_SIZE / 32)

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

INLINE void multiply_columns(__global const vreal *from, int inputs, __global const vreal *deltas, int outputs,
                             int2 corner, int start, int stop, __local vreal *partial) {
    const int lane = ITEM % 32, input = corner.y + lane / TILE_QUADS * (BLOCK / 4);
    deltas += min(corner.x + lane % TILE_QUADS, outputs - 1);
    vreal sums[BLOCK + 1];
    UNROLL for (int i = 0; i <= BLOCK; i++) sums[i] = 0;
    int row = start + ITEM / 32;
    BATCH_LOOP for (; row + (ROW_BATCH - 1) * TILE_SLICES < stop; row += ROW_BATCH * TILE_SLICES)
        add_rows(ROW_BATCH, row, from, inputs, input, deltas, outputs, sums);
    KEEP_LOOP for (; row < stop; row += TILE_SLICES) add_rows(1, row, from, inputs, input, deltas, outputs, sums);
    UNROLL for (int i = 0; i <= BLOCK; i++) partial[(ITEM / 32 * (BLOCK + 1) + i) * 32 + lane] = sums[i];
    local_barrier();
}
