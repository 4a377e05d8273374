// The one product of minibatch_cpu.cl, with its shape given at run time.
//
// A layer's outputs are `strips` strips of `strip` vectors. Its weights are a panel for each, as [input][strip].
//
// Defines: STRIP, the widest strip that the registers hold.

#include "common/transpose.cl"

#define BLOCK_ROWS 6

typedef struct {
    __global vreal *values;
    int row_step, strip_step;
} Vectors;

typedef struct {
    __global const real *values;
    int row_step, depth_step;
} Numbers;

INLINE void multiply_strip(Vectors c, Vectors start, bool scales, Numbers a, Vectors b, int rows, int depth,
                           const int strip) {
    KEEP_LOOP for (int m = 0; m < rows; m += BLOCK_ROWS) {
        // Rows past the end repeat the last. The start is added last, so that a large one rounds the sum only once.
        vreal sums[BLOCK_ROWS][STRIP];
        __global const real *left[BLOCK_ROWS];
        UNROLL for (int i = 0; i < BLOCK_ROWS; i++) {
            left[i] = a.values + (long)min(m + i, rows - 1) * a.row_step;
            FOR_UP_TO(v, strip, STRIP) sums[i][v] = 0;
        }
        __global const vreal *right = b.values;
        _Pragma("unroll 2")
        for (long k = 0, at = 0; k < depth; k++, at += a.depth_step, right += b.row_step) {
            UNROLL for (int i = 0; i < BLOCK_ROWS; i++) FOR_UP_TO(v, strip, STRIP) sums[i][v] += left[i][at] * right[v];
        }
        FOR_UP_TO(i, rows - m, BLOCK_ROWS) {
            __global vreal *result = c.values + (m + i) * c.row_step;
            __global const vreal *first = start.values + (m + i) * start.row_step;
            FOR_UP_TO(v, strip, STRIP) result[v] = scales ? sums[i][v] * result[v] : sums[i][v] + first[v];
        }
    }
}

// c = start + a·b, or if it `scales`, a·b times what c held. One copy of this code serves every call.
OUT_OF_LINE void multiply(Vectors c, Vectors start, bool scales, Numbers a, Vectors b, int rows, int depth, int strip,
                          int strips) {
    KEEP_LOOP for (int s = 0; s < strips; s++) {
        if (STRIP > 2 && strip == STRIP) multiply_strip(c, start, scales, a, b, rows, depth, STRIP);
        else if (strip == 2) multiply_strip(c, start, scales, a, b, rows, depth, 2);
        else multiply_strip(c, start, scales, a, b, rows, depth, 1);
        c.values += c.strip_step, start.values += start.strip_step, b.values += b.strip_step;
    }
}

// Writes the transpose of some panels, whose inputs are cut into the given strips, as panels.
INLINE void turn(Vectors turned, int turned_strip, int turned_strips, Vectors panels, int strip, int strips) {
    KEEP_LOOP for (int s = 0; s < strips; s++) {
        __global const vreal *from = panels.values + s * panels.strip_step;
        KEEP_LOOP for (int t = 0; t < turned_strips; t++) {
            KEEP_LOOP for (int u = 0; u < turned_strip; u++, from += VECTOR * strip) {
                __global vreal *to = turned.values + t * turned.strip_step + s * strip * VECTOR * turned_strip + u;
                KEEP_LOOP for (int v = 0; v < strip; v++, to += VECTOR * turned_strip) {
                    vreal square[VECTOR];
                    UNROLL for (int i = 0; i < VECTOR; i++) square[i] = from[i * strip + v];
                    transpose(square);
                    UNROLL for (int i = 0; i < VECTOR; i++) to[i * turned_strip] = square[i];
                }
            }
        }
    }
}
