// The one product of minibatch_cpu.cl, with its shape given at run time.
//
// A layer's outputs are `strips` strips of `strip` vectors. Its weights are a panel for each, as [input][strip].
//
// Defines: STRIP, the widest strip that the registers hold.

#include "common/transpose.cl"

#define BLOCK_ROWS 6
#define LOW_ROWS 4

typedef struct {
    __global vreal *values;
    int row_step, strip_step;
} Vectors;

typedef struct {
    __global const real *values;
    int row_step, depth_step;
} Numbers;

// With more steps, the compiler for Arm loads so far ahead that sums spill.
#define UNROLLED (VECTOR * (1 + DOUBLE) > 4 ? 4 : 2)

#define FOR_BLOCK_ROWS(i) FOR_UP_TO(i, height, BLOCK_ROWS)

INLINE void add_products(vreal sums[BLOCK_ROWS][STRIP], __global const real **left, long at, __global const vreal *right,
                         const int height, const int strip) {
    FOR_BLOCK_ROWS(i) { FOR_UP_TO(v, strip, STRIP) sums[i][v] += left[i][at] * right[v]; }
}

// What the cache is asked for, a `step` of bytes at a time.
typedef struct {
    __global const char *next;
    long step;
} Asking;

// The `height` rows from `m` on. Those past the end repeat the last.
INLINE void multiply_block(Vectors c, Vectors start, bool scales, Numbers a, Vectors b, int m, int rows, int depth,
                           Asking *asking, const int height, const int strip) {
    vreal sums[BLOCK_ROWS][STRIP];
    __global const real *left[BLOCK_ROWS];
    FOR_BLOCK_ROWS(i) {
        left[i] = a.values + (long)min(m + i, rows - 1) * a.row_step;
        FOR_UP_TO(v, strip, STRIP) sums[i][v] = 0;
    }
    __global const vreal *right = b.values;
    long at = 0;
    KEEP_LOOP for (int k = depth / UNROLLED; k > 0; k--, asking->next += asking->step) {
        fetch_early((__global const real *)asking->next, 1);
        UNROLL for (int i = 0; i < UNROLLED; i++, at += a.depth_step, right += b.row_step)
            add_products(sums, left, at, right, height, strip);
    }
    KEEP_LOOP for (int k = depth % UNROLLED; k > 0; k--, at += a.depth_step, right += b.row_step)
        add_products(sums, left, at, right, height, strip);
    // The start is added last, so that a large one rounds the sum only once.
    FOR_BLOCK_ROWS(i) if (i < rows - m) {
        __global vreal *result = c.values + (m + i) * c.row_step;
        __global const vreal *first = start.values + (m + i) * start.row_step;
        FOR_UP_TO(v, strip, STRIP) result[v] = scales ? sums[i][v] * result[v] : sums[i][v] + first[v];
    }
}

// Meanwhile it asks for `coming_count` vectors to be brought into the cache, a little at a time.
INLINE void multiply_strip(Vectors c, Vectors start, bool scales, Numbers a, Vectors b, int rows, int depth,
                           __global const vreal *coming, int coming_count, const int strip) {
    const int turns = CEIL_DIV(rows, BLOCK_ROWS) * (depth / UNROLLED) + 1;
    Asking asking = {(__global const char *)coming, min(64, CEIL_DIV(coming_count * (int)sizeof(vreal), turns))};
    // One or two low blocks take the last rows, if a whole one would be much padding. That counts in a small batch.
    const int low_blocks = strip < STRIP ? 0 : (3 - CEIL_DIV(rows, 2) % 3) % 3;
    int m = 0;
    KEEP_LOOP for (; m < rows - LOW_ROWS * low_blocks; m += BLOCK_ROWS)
        multiply_block(c, start, scales, a, b, m, rows, depth, &asking, BLOCK_ROWS, strip);
    KEEP_LOOP for (; strip == STRIP && m < rows; m += LOW_ROWS)
        multiply_block(c, start, scales, a, b, m, rows, depth, &asking, LOW_ROWS, strip);
}

// c = start + a·b, or if it `scales`, a·b times what c held. One copy of this code serves every call. Each strip has the
// cache fetch one strip of what is `coming`, since the weights and their gradient may not fit in a core's own.
OUT_OF_LINE void multiply(Vectors c, Vectors start, bool scales, Numbers a, Vectors b, int rows, int depth, int strip,
                          int strips, Vectors coming) {
    KEEP_LOOP for (int s = 0; s < strips; s++, coming.values += coming.strip_step) {
#define MULTIPLY(strip) multiply_strip(c, start, scales, a, b, rows, depth, coming.values, coming.strip_step, strip)
        if (STRIP > 2 && strip == STRIP) MULTIPLY(STRIP);
        else if (strip == 2) MULTIPLY(2);
        else MULTIPLY(1);
#undef MULTIPLY
        c.values += c.strip_step, start.values += start.strip_step, b.values += b.strip_step;
    }
}

// The same vectors, from strip `s` on.
INLINE Vectors from_strip(Vectors vectors, int s) {
    return (Vectors){vectors.values + s * (long)vectors.strip_step, vectors.row_step, vectors.strip_step};
}

// Writes a panel of the weights' transpose: that of `turned_strip` vectors of their inputs, from vector `first` on.
INLINE void turn(__global vreal *turned, int turned_strip, int first, Vectors panels, int strip, int strips) {
    KEEP_LOOP for (int s = 0; s < strips; s++) {
        __global const vreal *from = from_strip(panels, s).values + first * VECTOR * strip;
        KEEP_LOOP for (int u = 0; u < turned_strip; u++, from += VECTOR * strip) {
            __global vreal *to = turned + s * strip * VECTOR * turned_strip + u;
            KEEP_LOOP for (int v = 0; v < strip; v++, to += VECTOR * turned_strip) {
                vreal square[VECTOR];
                UNROLL for (int i = 0; i < VECTOR; i++) square[i] = from[i * strip + v];
                transpose(square);
                UNROLL for (int i = 0; i < VECTOR; i++) to[i * turned_strip] = square[i];
            }
        }
    }
}
