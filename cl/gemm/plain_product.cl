// Matrix products in any type, for what the tiled product does not serve: integers, bits and small matrices.
//
// Matrices are row-major, one after the other, and the rows of b and c are whole vectors. An item sums BLOCK_ROWS rows
// by STRIP vectors in registers. On a CPU it goes on down the rows, while that strip of b stays in the cache.
//
// Defines: WORD, the elements' type, which is unsigned for integers because only those may wrap; LANES, the elements in
// a vector; STRIP; RUN, the blocks of rows for an item; COUNTS_BITS (a product is the count of common bits).

#include "common/group.cl"

typedef WORD word;
typedef JOIN(WORD, LANES) vword;

#if COUNTS_BITS && GROUP_SIZE == 1
// PoCL's popcount takes one lane at a time. This counts in pairs, nibbles and bytes, and the product adds the bytes.
INLINE vword bits_in(vword x) {
    x -= x >> 1 & 0x5555555555555555ul;
    x = (x & 0x3333333333333333ul) + (x >> 2 & 0x3333333333333333ul);
    return ((x + (x >> 4)) & 0x0f0f0f0f0f0f0f0ful) * 0x0101010101010101ul >> 56;
}
#define TIMES(a, b) bits_in((a) & (b))
#elif COUNTS_BITS
#define TIMES(a, b) popcount((a) & (b))
#else
#define TIMES(a, b) ((a) * (b))
#endif

#define BLOCK_ROWS 4
#define FOR_BLOCK(i, v) UNROLL for (int i = 0; i < BLOCK_ROWS; i++) UNROLL for (int v = 0; v < STRIP; v++)

GROUP_KERNEL plain_product(const int count, const int rows, const int depth, const int vectors, __global const word *a,
                           __global const vword *b, __global vword *c) {
    const int across = CEIL_DIV(vectors, STRIP), down = CEIL_DIV(rows, RUN * BLOCK_ROWS), unit = get_global_id(0);
    const int matrix = unit / across / down, top = unit / across % down * RUN * BLOCK_ROWS;
    const int left = unit % across * STRIP;
    if (matrix >= count) return;
    a += matrix * rows * depth, b += matrix * depth * vectors + left, c += matrix * rows * vectors + left;
    for (int m = top; m < min(top + RUN * BLOCK_ROWS, rows); m += BLOCK_ROWS) {
        vword sums[BLOCK_ROWS][STRIP];
        FOR_BLOCK(i, v) sums[i][v] = 0;
        for (int k = 0; k < depth; k++) FOR_BLOCK(i, v) {
            const vword from_a = a[min(m + i, rows - 1) * depth + k];
            sums[i][v] += TIMES(from_a, b[k * vectors + min(v, vectors - 1 - left)]);
        }
        FOR_BLOCK(i, v) if (m + i < rows && left + v < vectors) c[(m + i) * vectors + v] = sums[i][v];
    }
}
