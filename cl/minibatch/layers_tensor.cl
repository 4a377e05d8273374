// The products of minibatch_gpu.cl, which includes this file, on NVIDIA's tensor cores. Floats are split into parts
// (see tensor.cl), and everything is counted in quads.
//
// A warp sums blocks of 16 rows by 8 quads. Its lanes load their operands as whole quads, mostly straight from memory.
// That works because the order of a product's depth is free, and so is that of its rows and columns. A lane ends with
// two quads of each of its rows: number LANE % 4 on the left side, and the same on the right.
//
// Defines: WARP_ROWS, 16 or 32. BLOCK must be 8.

#include "common/tensor.cl"

#define WARP_BLOCKS (WARP_ROWS / 16)
#define ROW_WARPS (ROWS / WARP_ROWS)
#define PARTIAL_QUADS (2 * RESULTS * GROUP_SIZE)
#define FOR_FOUR(i) UNROLL for (int i = 0; i < 4; i++)
// The quad of a warp's eight that a lane loads of the right operand.
#define RIGHT_QUAD (LANE / 8 + LANE / 4 % 2 * 4)

// Zeros, unless it is `present`. Written so, it takes no branch, and stays well ahead of its first use.
INLINE float4 load_if(bool present, __global const float4 *quad) {
    float4 v = 0;
    asm volatile("{ .reg .pred p; setp.ne.s32 p, %5, 0; @p ld.global.v4.f32 {%0, %1, %2, %3}, [%4]; }"
                 : "+f"(v.x), "+f"(v.y), "+f"(v.z), "+f"(v.w) : "l"((size_t)quad), "r"((int)present) : "memory");
    return v;
}

#if HALF_WEIGHTS
#define load_weights_if(present, matrix, quad) ((present) ? load_weights(matrix, quad) : (float4)0)
#else
#define load_weights_if(present, matrix, quad) load_if(present, (__global const float4 *)(matrix) + (quad))
#endif

INLINE float4 across(const float4 *quads, const int i) {
    return (float4)(((Lanes){quads[0]}).lane[i], ((Lanes){quads[1]}).lane[i], ((Lanes){quads[2]}).lane[i],
                    ((Lanes){quads[3]}).lane[i]);
}

// Adds 16 of the depth to a block, of which a lane has an `upper` and a `lower` row. Tensor cores round towards zero, by
// a share of the sum so far. So these sums start from 0, with their small terms, and are added outside them.
INLINE void add_block(float4 *sums, float4 upper, float4 lower, const Parts *right, const bool is_right_short) {
    const Parts first = parts_of(as_uint4((float4)(upper.x, lower.x, upper.y, lower.y)));
    const Parts second = parts_of(as_uint4((float4)(upper.z, lower.z, upper.w, lower.w)));
    float4 fresh[4] = {0, 0, 0, 0};
#define ADD(left_part, right_part)                                                              \
    FOR_FOUR(i) fresh[i] = add_tf32_product(fresh[i], first.left_part, right[i].right_part.xy); \
    FOR_FOUR(i) fresh[i] = add_tf32_product(fresh[i], second.left_part, right[i].right_part.zw);
    ADD(low, high)
    if (!is_right_short) { ADD(high, low) }
    ADD(high, high)
#undef ADD
    FOR_FOUR(i) sums[i] += fresh[i];
}

// Turns blocks as the tensor cores leave them into a lane's quads, as [side][row].
INLINE void to_quads(vreal *quads, const float4 sums[][4], const int blocks) {
    FOR_UP_TO(b, blocks, 2) FOR_FOUR(e) quads[e % 2 * 2 * blocks + 2 * b + e / 2] = across(sums[b], e);
}

// Registers have no addresses, so a loop that is not unrolled moves the right side to the left after its first turn.
#define FOR_SIDES(side_of_warp, next) KEEP_LOOP for (int side_of_warp = 0; side_of_warp < 2; side_of_warp++, next)
INLINE void to_right_side(vreal *quads, const int count) { FOR_UP_TO(i, count, 4) quads[i] = quads[count + i]; }

// The group's warps take a block of 2^lane_bits quads of outputs. Those that are left over share its depth, in slices.
typedef struct {
    int outputs, depth, lane_bits, slice_bits, lane, slice;
} Shape;

INLINE Shape shape_of(int outputs, int depth) {
    const int most_bits = bits_for(8 * WARPS / ROW_WARPS), lane_bits = clamp(bits_for(outputs), 3, most_bits);
    const int slice_bits = min(most_bits - lane_bits, bits_for(CEIL_DIV(depth, 8))), place = WARP / ROW_WARPS * 8;
    return (Shape){outputs, depth, lane_bits, slice_bits, place & ((1 << lane_bits) - 1), place >> lane_bits};
}

#define FOR_BLOCKS(first) KEEP_LOOP for (int first = 0; first < shape.outputs; first += 1 << shape.lane_bits)

// Only the first slice has results.
INLINE Results results_of(Shape shape, int first, int side_of_warp) {
    const int quad = shape.slice ? shape.outputs : first + shape.lane + 4 * side_of_warp + LANE % 4;
    return (Results){quad, WARP % ROW_WARPS * WARP_ROWS + LANE / 4, 8};
}

// A block of a tile's rows times the weights, or going `backward` times their transpose.
INLINE void multiply_rows(const bool backward, Shape shape, int first_output, __global const matrix_real *matrix,
                          __global const vreal *far, __local vreal *near, __local vreal *partial, vreal *quads) {
    const int output = min(first_output + shape.lane + RIGHT_QUAD, shape.outputs - 1);
    const uint stride = backward ? shape.depth : shape.outputs, depth_stride = backward ? 1 : 4 * stride;
    const int step = 4 << shape.slice_bits;
    const bool works = shape.slice >> shape.slice_bits == 0 && first_output + shape.lane < shape.outputs;
    __local const vreal *rows = near + results_of(shape, 0, 0).row * NEAR_STRIDE;
    float4 sums[WARP_BLOCKS][4];
    UNROLL for (int b = 0; b < WARP_BLOCKS; b++) FOR_FOUR(i) sums[b][i] = 0;
    KEEP_LOOP for (int first = 0; first < shape.depth; first += NEAR) {
        const int count = min(NEAR, shape.depth - first);
        if (shape.depth > NEAR) bring_near(near, far + first, shape.depth, count);
        if (!works) continue;
        int depth = 4 * shape.slice + LANE % 4;
        uint at = (backward ? 4 * output * stride : output) + (first + depth) * depth_stride;
        float4 coming[4];
        FOR_FOUR(i) coming[i] = load_weights_if(depth < count, matrix, at + i * stride);
        KEEP_LOOP for (int left = count - 4 * shape.slice; left > 0; left -= step) {
            // Past the end, a lane's weights are zeros.
            float4 values[2 * WARP_BLOCKS];
            UNROLL for (int i = 0; i < 2 * WARP_BLOCKS; i++)
                values[i] = rows[8 * i * NEAR_STRIDE + min(depth, count - 1)];
            Parts right[4];
            FOR_FOUR(i) right[i] = parts_of(as_uint4(backward ? coming[i] : across(coming, i)));
            depth += step, at += step * depth_stride;
            FOR_FOUR(i) coming[i] = load_weights_if(depth < count, matrix, at + i * stride);
            UNROLL for (int b = 0; b < WARP_BLOCKS; b++)
                add_block(sums[b], values[2 * b], values[2 * b + 1], right, HALF_WEIGHTS);
        }
    }
    to_quads(quads, sums, WARP_BLOCKS);
    if (!shape.slice_bits) return;
    if (works && shape.slice) UNROLL for (int i = 0; i < 2 * RESULTS; i++) partial[i * GROUP_SIZE + ITEM] = quads[i];
    local_barrier();
    KEEP_LOOP for (int slice = 1; slice < 1 << shape.slice_bits && works && !shape.slice; slice++)
        UNROLL for (int i = 0; i < 2 * RESULTS; i++)
            quads[i] += partial[i * GROUP_SIZE + ITEM + (slice * 4 * ROW_WARPS << shape.lane_bits)];
}

INLINE void forward(Work work, Layer layer, Layer below, real4 p, bool is_last, int side) {
    const Shape shape = shape_of(layer.quads, below.quads);
    FOR_BLOCKS(first) {
        vreal sums[2 * RESULTS], biases[2];
        UNROLL for (int i = 0; i < 2; i++) biases[i] = bias_of(work, layer, below, results_of(shape, first, i).quad);
        multiply_rows(false, shape, first, work.matrices + 4 * layer.weights, TILE_AT(below.to, below.quads),
                      work.tile->near[side], work.partial, sums);
        UNROLL for (int i = 0; i < 2 * RESULTS; i++) sums[i] += biases[i / RESULTS];
        FOR_SIDES(side_of_warp, to_right_side(sums, RESULTS)) {
            const Results at = results_of(shape, first, side_of_warp);
            if (at.quad < layer.quads) finish_forward(work, layer, p, is_last, side, at, sums);
        }
        global_barrier();
    }
}

INLINE void backward(Work work, Layer layer, Layer below, real4 p, bool is_first, int side) {
    const Shape shape = shape_of(below.quads, layer.quads);
    FOR_BLOCKS(first) {
        vreal sums[2 * RESULTS], kept[2 * RESULTS];
        UNROLL for (int i = 0; i < 2; i++)
            load_kept(work, below, is_first, results_of(shape, first, i), kept + i * RESULTS);
        multiply_rows(true, shape, first, work.matrices + 4 * layer.weights, TILE_AT(layer.deltas, layer.quads),
                      work.tile->near[side], work.partial, sums);
        UNROLL for (int i = 0; i < 2; i++) {
            const Results at = results_of(shape, first, i);
            if (at.quad < below.quads)
                finish_backward(work, below, p, is_first, side, at, kept + i * RESULTS, sums + i * RESULTS);
        }
        global_barrier();
    }
}

// A warp sums a whole unit. A lane ends with the four inputs of quad LANE / 4, and with the biases of its RIGHT_QUAD.
INLINE void multiply_columns(Work work, Unit unit, vreal *quads, vreal *biases) {
    const uint inputs = unit.inputs, outputs = unit.layer.quads;
    int row = unit.start + LANE % 4;
    __global const vreal *from = PLACE(unit.from) + row * inputs + max(0, min(unit.corner.y + LANE / 4, unit.inputs - 1));
    __global const vreal *deltas = PLACE(unit.layer.deltas) + row * outputs;
    deltas += min(unit.corner.x + RIGHT_QUAD, unit.layer.quads - 1);
    float4 sums[2][4], bias = 0, left[4], right[4];
    FOR_FOUR(i) sums[0][i] = sums[1][i] = 0;
#define LOAD()                                                            \
    FOR_FOUR(i) {                                                         \
        left[i] = load_if(row + 4 * i < unit.stop, from + 4 * i * inputs); \
        right[i] = load_if(row + 4 * i < unit.stop, deltas + 4 * i * outputs); \
    }
    LOAD()
    KEEP_LOOP for (int first = unit.start; first < unit.stop; first += 16) {
        if (unit.corner.y == 0) bias += (right[0] + right[1]) + (right[2] + right[3]);
        Parts parts[4];
        float4 columns[4];
        FOR_FOUR(i) parts[i] = parts_of(as_uint4(across(right, i))), columns[i] = across(left, i);
        row += 16, from += 16 * inputs, deltas += 16 * outputs;
        LOAD()
        UNROLL for (int b = 0; b < 2; b++) add_block(sums[b], columns[2 * b], columns[2 * b + 1], parts, false);
    }
#undef LOAD
    to_quads(quads, sums, 2);
    UNROLL for (int bits = 1; bits < 4; bits *= 2)
        bias += (float4)(from_lane(bias.x, bits), from_lane(bias.y, bits), from_lane(bias.z, bits),
                         from_lane(bias.w, bits));
    *biases = bias;
}

// Each group takes a run of units, so that its warps find each other's operands in the cache.
INLINE void sum_gradients(Work work, Mover *mover, Network net, __local const Layer *layers, int parts, int rows) {
    const long units = net.tiles * max(parts, 1);
    const int stop = units * (get_group_id(0) + 1) / get_num_groups(0);
    int number = units * get_group_id(0) / get_num_groups(0) + WARP;
    // The loss must be known before any weight moves.
    local_barrier();
    KEEP_LOOP for (; number < stop; number += WARPS) {
        const Unit unit = unit_at(number, net, layers, parts, rows);
        vreal quads[8], sums[5];
        multiply_columns(work, unit, quads, sums + 4);
        FOR_SIDES(side_of_warp, to_right_side(quads, 4)) {
            int places[5];
            FOR_FOUR(i) sums[i] = quads[i], places[i] = place_in(unit, LANE / 4 * 4 + i, 4 * side_of_warp + LANE % 4);
            places[4] = side_of_warp || LANE % 4 ? -1 : place_in(unit, 4 * BLOCK, RIGHT_QUAD);
            settle(mover, unit.part, places, sums, 5);
        }
    }
}
