// NVIDIA's tensor cores and asynchronous copies, through inline PTX. They need compute capability 8.0.
//
// A Block is a warp's 16 rows by 32 bytes: 16 halves or 8 floats wide. Its four registers are the
// quarters (upper left, lower left, upper right, lower right), and lane l holds bytes 4·(l % 4) on of
// row l / 4 in each. Sums are a warp's 16 by 16 floats, two to a quarter, in the same order. So Sums
// rounded to halves are a Block, ready for the next product. The right operand of a product is wanted
// with its two middle quarters swapped, and is loaded so, since swapping registers costs instructions.

#include "common/group.cl"
#include "common/halves.cl"

typedef uint4 Block;
typedef float8 Sums;

#define LANE (ITEM & 31)
#define WARP (ITEM >> 5)
#define WARPS (GROUP_SIZE / 32)
// The lane whose address gives this one a block with the middle quarters swapped.
#define SWAPPED_LANE ((ITEM & 7) | (ITEM & 8) << 1 | (ITEM & 16) >> 1)
#define HALF_ONES 0x3c003c00u

#define local_address(pointer) ((uint)(size_t)(pointer))
#define BLOCK_OUT(b) "=r"(b.x), "=r"(b.y), "=r"(b.z), "=r"(b.w)
#define BLOCK_IN(b) "r"(b.x), "r"(b.y), "r"(b.z), "r"(b.w)

// Lane l passes the address of row l % 8 of quarter l / 8.
INLINE Block load_block(__local const uint4 *row) {
    Block b;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : BLOCK_OUT(b) : "r"(local_address(row)) : "memory");
    return b;
}

// The same for halves, with each quarter transposed. That is the transposed block, its middle quarters swapped.
INLINE Block load_turned(__local const uint4 *row) {
    Block b;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : BLOCK_OUT(b) : "r"(local_address(row)) : "memory");
    return b;
}

// The rows must lie in order: `row` is the block's start plus the lane.
INLINE void store_block(__local uint4 *row, Block b) {
#if CAPABILITY >= 90
    asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%4], {%0, %1, %2, %3};"
                 : : BLOCK_IN(b), "r"(local_address(row)) : "memory");
#else
    __local uint *words = (__local uint *)(row - LANE) + LANE;
    words[0] = b.x, words[32] = b.y, words[64] = b.z, words[96] = b.w;
#endif
}

// With its result apart from `sums`, one set of biases can start several products without being copied.
#define MMA(instruction, sums, a, b_left, b_right)                                                          \
    asm("mma.sync.aligned." instruction " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%10, %11, %12, %13};" \
        : "=f"(sums.x), "=f"(sums.y), "=f"(sums.z), "=f"(sums.w)                                            \
        : BLOCK_IN(a), "r"(b_left), "r"(b_right), "f"(sums.x), "f"(sums.y), "f"(sums.z), "f"(sums.w))

// sums + a·bᵀ, for eight rows of b.
INLINE float4 add_half_product(float4 sums, Block a, uint2 b) {
    MMA("m16n8k16.row.col.f32.f16.f16.f32", sums, a, b.x, b.y);
    return sums;
}

INLINE float4 add_tf32_product(float4 sums, Block a, uint2 b) {
    MMA("m16n8k8.row.col.f32.tf32.tf32.f32", sums, a, b.x, b.y);
    return sums;
}

// sums + a·bᵀ in halves, with b swapped. Columns from `width` on may be left out.
INLINE Sums add_product(Sums sums, Block a, Block b, int width) {
    return (Sums)(add_half_product(sums.lo, a, b.xy), width > 8 ? add_half_product(sums.hi, a, b.zw) : sums.hi);
}

// Tensor cores keep 11 bits of a float. So each float is split into a high and a low part, and three
// products (all but low by low) give float32's accuracy, over all its range.
typedef struct {
    Block high, low;
} Parts;

INLINE Parts parts_from(Block high, Block block) { return (Parts){high, as_uint4(as_float4(block) - as_float4(high))}; }
INLINE Parts parts_of(Block block) { return parts_from((block + 0x1000u) & 0xffffe000u, block); }
// Tensor cores drop a float's last bits themselves, so this takes one instruction less, if the block already lies in
// neighbouring registers. It serves for one operand. With both, the products that are left out would have one sign.
INLINE Parts cut_parts_of(Block block) { return (Parts){block, parts_from(block & 0xffffe000u, block).low}; }

// sums + a·bᵀ for one part of each, with b swapped.
INLINE Sums add_parts(Sums sums, Block a, Block b) {
    return (Sums)(add_tf32_product(sums.lo, a, b.xy), add_tf32_product(sums.hi, a, b.zw));
}

INLINE Block to_block(Sums s) {
    return (Block)(to_halves(s.s01), to_halves(s.s23), to_halves(s.s45), to_halves(s.s67));
}

INLINE Sums from_block(Block b) {
    return (Sums)(from_halves(b.x), from_halves(b.y), from_halves(b.z), from_halves(b.w));
}

// The value held by the lane whose number differs from this one's in `bits`.
INLINE float from_lane(float value, int bits) {
    asm volatile("shfl.sync.bfly.b32 %0, %0, %1, 31, 0xffffffff;" : "+f"(value) : "r"(bits));
    return value;
}

// The largest of the group's values.
INLINE float group_max(float value, __local float *warp_values) {
    UNROLL for (int bits = 16; bits > 0; bits /= 2) value = fmax(value, from_lane(value, bits));
    if (LANE == 0) warp_values[WARP] = value;
    local_barrier();
    UNROLL for (int warp = 0; warp < WARPS; warp++) value = fmax(value, warp_values[warp]);
    return value;
}

#define warp_barrier() asm volatile("bar.warp.sync 0xffffffff;" ::: "memory")

// Starts copying 16 bytes, or if they are not `present` filling in zeros.
INLINE void start_copy(__local uint4 *to, __global const void *from, bool present) {
    asm volatile("cp.async.cg.shared.global.L2::256B [%0], [%1], 16, %2;"
                 : : "r"(local_address(to)), "l"((size_t)from), "r"(present ? 16 : 0) : "memory");
}

#define end_batch_of_copies() asm volatile("cp.async.commit_group;" ::: "memory")
#define await_copies(batches_left) asm volatile("cp.async.wait_group %0;" : : "n"(batches_left) : "memory")
