// What differs between the two precisions of fused_tensor.cl, which includes this file.
//
// Values are 16 by 16 numbers in a warp's registers. In local memory they take BLOCK_CHUNKS chunks of 16 bytes,
// and every function here is given the first. The host's side is `_place_in_block` in
// encogpy/engines/fused/tensor.py.

enum { FORWARD_PASS, BACKWARD_PASS, GRADIENT_PASS };

#if HALF
// A block is stored as its four quarters in turn. x lies in blocks too, so that rows in order are one straight copy.
#define BLOCK_CHUNKS 32
typedef Block Values;
#define to_values to_block
#define from_values from_block
#define store_values(block, values) store_block((block) + LANE, values)
#define load_left(block) load_block((block) + LANE)
#define load_right(block) load_block((block) + SWAPPED_LANE)
#define load_left_turned(block) load_turned((block) + SWAPPED_LANE)
#define load_right_turned(block) load_turned((block) + LANE)

// A sum of products of blocks, on its way.
typedef Sums Running;
#define start_from(sums) (sums)
#define total_of(running) (running)
#define add_block_product(running, left, right, width, depth, pass) add_product(running, left, right, width)
#define NOTHING 0

// The commonest derivatives are taken two at a time. The host lists them in encogpy/engines/fused/tensor.py.
enum { BY_TANH = 1, BY_RELU };

INLINE uint pair_of_deltas(int function, uint by_output, uint outputs) {
    if (function == BY_RELU) asm("set.gt.f16x2.f16x2 %0, %0, %1;" : "+r"(outputs) : "r"(0));
    else asm("{ .reg .b32 minus; neg.f16x2 minus, %0; fma.rn.f16x2 %0, minus, %0, %1; }" : "+r"(outputs) : "r"(HALF_ONES));
    asm("mul.f16x2 %0, %0, %1;" : "+r"(by_output) : "r"(outputs));
    return by_output;
}

INLINE Block in_pairs(int function, Block by_output, Block outputs) {
#define PAIR(i) pair_of_deltas(function, by_output.i, outputs.i)
    return (Block)(PAIR(x), PAIR(y), PAIR(z), PAIR(w));
}

// Adds the sum of each row to one column of `sums`.
INLINE float4 add_row_sums(float4 sums, Values left, int column) {
    return add_half_product(sums, left, (uint2)(LANE / 4 == column ? HALF_ONES : 0));
}

INLINE void start_loading_slab(__local uint4 *to, __global const uint4 *x, Span span, int first_row) {
    const size_t row = row_at(span, first_row + LANE % 16);
    __global const uint4 *source = x + row / 16 * (32 * BLOCKS(INPUTS)) + row % 16 + LANE / 16 * 16;
    UNROLL for (int k = 0; k < BLOCKS(INPUTS); k++) start_copy(to + 32 * k + LANE, source + 32 * k, true);
}

INLINE void store_weight_quad(__local uint4 *blocks, int i, float4 quad) {
    ((__local uint2 *)blocks)[i] = (uint2)(to_halves(quad.xy), to_halves(quad.zw));
}

// A gradient's block has the order of the weights', in floats.
INLINE Sums load_sums(__local const float *block) {
    __local const float2 *lane_sums = (__local const float2 *)block + LANE;
    return (Sums)(lane_sums[0], lane_sums[32], lane_sums[64], lane_sums[96]);
}

INLINE void store_sums(__local float *block, Sums sums) {
    __local float2 *lane_sums = (__local float2 *)block + LANE;
    lane_sums[0] = sums.s01, lane_sums[32] = sums.s23, lane_sums[64] = sums.s45, lane_sums[96] = sums.s67;
}
#else
// A block is stored by rows, with column c + 8 after column c. A lane's share of a row is then one chunk, and its
// share of a column is in pairs. Chunks are shuffled within two rows, so that those pairs lie in different banks.
// x is copied as it is, and the first layer's weights are ordered to suit.
#define BLOCK_CHUNKS 64
#define LANE_CHUNK (LANE ^ LANE / 8 * 2)
typedef Sums Values;
#define to_values(sums) (sums)
#define from_values(values) (values)

INLINE Sums load_sums(__local const void *block) {
    __local const float4 *lane_sums = (__local const float4 *)block + LANE_CHUNK;
    return ((Sums)(lane_sums[0], lane_sums[32])).s02461357;
}

INLINE void store_sums(__local void *block, Sums sums) {
    __local float4 *lane_sums = (__local float4 *)block + LANE_CHUNK;
    lane_sums[0] = sums.s0415, lane_sums[32] = sums.s2637;
}

INLINE Sums load_sums_turned(__local const uint4 *block) {
    __local const float2 *pairs = (__local const float2 *)block;
    const int pair_at = (LANE % 4 * 16 + LANE / 4) ^ LANE % 4 * 4;
    return ((Sums)(pairs[pair_at], pairs[pair_at ^ 8], pairs[pair_at + 64], pairs[(pair_at ^ 8) + 64])).s02134657;
}

#define store_values store_sums
#define load_left load_sums
#define load_right load_sums
#define load_left_turned load_sums_turned
#define load_right_turned load_sums_turned

// Tensor cores round their sums towards zero, by a share of the sum so far, and that adds up. So the small terms are
// kept apart, and what a sum starts from is added outside them.
typedef struct {
    Sums start, large, small;
} Running;

// Adding this zero, unlike the other, changes no number, so the compiler leaves the addition out.
#define NOTHING (-0.0f)

INLINE Running start_from(Sums sums) { return (Running){sums, 0, 0}; }
INLINE Sums total_of(Running running) { return running.large + running.small + running.start; }

// Adds left·rightᵀ. Columns from `width` on, and k from `depth` on, may be left out. The order of k is free, so a lane's
// own columns serve as its places of k. Where it can, they are paired as an operand's loads left them.
INLINE Running add_block_product(Running running, Values left, Values right, int width, int depth, int pass) {
    FOR_UP_TO(step, CEIL_DIV(depth, 8), 2) {
        const bool as_loaded = pass == FORWARD_PASS && depth > 8;
        const Block operand = as_uint4(as_loaded ? (step ? left.s1357 : left.s0246) : step ? left.s4657 : left.s0213);
        const Block other = as_uint4(as_loaded ? (step ? right.s1537 : right.s0426) : step ? right.hi : right.lo);
        const Parts a = pass == GRADIENT_PASS ? cut_parts_of(operand) : parts_of(operand);
        const Parts b = as_loaded ? cut_parts_of(other) : parts_of(other);
        running.small = add_parts(running.small, a.low, b.high);
        running.large = add_parts(running.large, a.high, b.high);
        running.small = add_parts(running.small, a.high, b.low);
    }
    if (width <= 8) running.large.hi = running.small.hi = 0;
    return running;
}

INLINE float4 add_row_sums(float4 sums, Values left, int column) {
    const float2 folded = (left.s02 + left.s13) + (left.s46 + left.s57);
    const Parts parts = parts_of(as_uint4(folded.xyxy));
    const uint2 ones = as_uint(LANE / 4 == column ? 1.0f : 0.0f);
    return sums + add_tf32_product(0, (Block)(parts.high.xy, parts.low.xy), ones);
}

INLINE void start_loading_slab(__local uint4 *to, __global const uint4 *x, Span span, int first_row) {
    UNROLL for (int lower = 0; lower < 2; lower++) {
        __global const uint4 *row_x =
            x + row_at(span, first_row + 8 * lower + LANE / 4) * (4 * BLOCKS(INPUTS)) + LANE % 4;
        UNROLL for (int k = 0; k < BLOCKS(INPUTS); k++)
            start_copy(to + 64 * k + 32 * lower + LANE_CHUNK, row_x + 4 * k, true);
    }
}

INLINE void store_weight_quad(__local uint4 *blocks, int i, float4 quad) { blocks[i] = as_uint4(quad); }
#endif
