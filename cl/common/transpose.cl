// Transposes VECTOR vectors in a CPU's registers.

#include "common/real.cl"

#ifdef __clang__

#define LANES_2(F, ...) F(0, __VA_ARGS__), F(1, __VA_ARGS__)
#define LANES_4(F, ...) LANES_2(F, __VA_ARGS__), F(2, __VA_ARGS__), F(3, __VA_ARGS__)
#define LANES_8(F, ...) \
    LANES_4(F, __VA_ARGS__), F(4, __VA_ARGS__), F(5, __VA_ARGS__), F(6, __VA_ARGS__), F(7, __VA_ARGS__)
#define LANES_16(F, ...)                                                                                    \
    LANES_8(F, __VA_ARGS__), F(8, __VA_ARGS__), F(9, __VA_ARGS__), F(10, __VA_ARGS__), F(11, __VA_ARGS__), \
    F(12, __VA_ARGS__), F(13, __VA_ARGS__), F(14, __VA_ARGS__), F(15, __VA_ARGS__)

// Lanes count as units of `unit`, in groups of 2 · `pairs` units. A group of the result takes the even
// (or odd) units of that group in one vector, and then those in the other.
#define PLACE_IN_GROUP(i, unit, pairs) ((i) / (unit) % (2 * (pairs)))
#define PAIR_START(i, unit, pairs) \
    ((i) + (PLACE_IN_GROUP(i, unit, pairs) % (pairs) * 2 - PLACE_IN_GROUP(i, unit, pairs)) * (unit))
#define IS_SECOND(i, unit, pairs) (PLACE_IN_GROUP(i, unit, pairs) / (pairs))
#define SOURCE(lane, unit, pairs, odd) \
    (IS_SECOND(lane, unit, pairs) * VECTOR + PAIR_START(lane, unit, pairs) + (odd) * (unit))
#define PICK(a, b, ...) __builtin_shufflevector(a, b, JOIN(LANES_, VECTOR)(SOURCE, __VA_ARGS__))

#define UNSHUFFLE(square, unit, pairs)                                                                       \
    {                                                                                                        \
        vreal before[VECTOR];                                                                                \
        UNROLL for (int i = 0; i < VECTOR; i++) before[i] = square[i];                                       \
        UNROLL for (int i = 0; i < VECTOR; i++) {                                                            \
            const vreal a = before[PAIR_START(i, unit, pairs)], b = before[PAIR_START(i, unit, pairs) + unit]; \
            square[i] = IS_SECOND(i, unit, pairs) ? PICK(a, b, unit, pairs, 1) : PICK(a, b, unit, pairs, 0); \
        }                                                                                                    \
    }

// Within blocks of 16 bytes first, and then the blocks themselves: each round is one instruction a vector.
#define BLOCK_LANES (DOUBLE ? 2 : 4)
INLINE void transpose(vreal *square) {
    UNROLL for (int lanes = 1; lanes < BLOCK_LANES; lanes *= 2) UNSHUFFLE(square, 1, BLOCK_LANES / 2)
#if VECTOR > BLOCK_LANES
    UNROLL for (int lanes = BLOCK_LANES; lanes < VECTOR; lanes *= 2)
        UNSHUFFLE(square, BLOCK_LANES, VECTOR / BLOCK_LANES / 2)
#endif
}

#else

INLINE void transpose(vreal *square) {
    Lanes turned[VECTOR];
    UNROLL for (int i = 0; i < VECTOR; i++)
        UNROLL for (int j = 0; j < VECTOR; j++) turned[j].lane[i] = ((Lanes){square[i]}).lane[j];
    UNROLL for (int i = 0; i < VECTOR; i++) square[i] = turned[i].vector;
}

#endif
