// Register-blocked products on one CPU thread's tile of rows.
//
// A tile is [neuron][ROW_VECTORS] vectors. Weights and gradients are panels of VECTOR outputs:
// [panel][input, and last the bias][lane]. Every product broadcasts one number and multiplies vectors by
// it, with as many sums in flight as the registers hold. Sizes are constants once these are inlined.
//
// Defines: ROW_VECTORS; NEURON_BLOCK, a power of two up to VECTOR; SUMS, the vector registers free for
// sums; PANEL_BLOCK, the panels that a gradient block spans.

#include "nn/dropout.cl"
#include "common/transpose.cl"

#define TILE_ROWS (ROW_VECTORS * VECTOR)
// A layer with more weights than this leaves a core's own cache between tiles.
#define NEAR_BYTES (1 << 17)
#define FOR_ROW_VECTORS(r) UNROLL for (int r = 0; r < ROW_VECTORS; r++)

typedef vreal __attribute__((aligned(sizeof(real)))) unaligned_vreal;

INLINE void gather_square(__global vreal *tile, __global const real *table, const size_t *rows, int width, int count) {
    vreal square[VECTOR];
    UNROLL for (int i = 0; i < VECTOR; i++) square[i] = *(__global const unaligned_vreal *)(table + rows[i] * width);
    transpose(square);
    FOR_UP_TO(i, count, VECTOR) tile[i * ROW_VECTORS] = square[i];
}

// Fills a tile from a row-major table. It reads up to a vector past a row's end, and drops what it finds.
INLINE void gather_rows(__global vreal *tile, __global const real *table, const size_t *rows, int width) {
    const int whole = width / VECTOR * VECTOR;
    KEEP_LOOP for (int r = 0; r < ROW_VECTORS; r++) {
        KEEP_LOOP for (int k = 0; k < whole; k += VECTOR)
            gather_square(tile + k * ROW_VECTORS + r, table + k, rows + r * VECTOR, width, VECTOR);
        if (whole < width)
            gather_square(tile + whole * ROW_VECTORS + r, table + whole, rows + r * VECTOR, width, width - whole);
    }
}

// sums[n] += Σ over `depth` neurons i of values[i] · weights[i · weight_step + n · neuron_step]
INLINE void add_products(vreal sums[NEURON_BLOCK][ROW_VECTORS], int count, __global const vreal *values, int depth,
                         __global const real *weights, int weight_step, int neuron_step) {
    _Pragma("unroll 2")
    for (int i = 0; i < depth; i++) {
        vreal value[ROW_VECTORS];
        FOR_ROW_VECTORS(r) value[r] = values[i * ROW_VECTORS + r];
        FOR_UP_TO(n, count, NEURON_BLOCK) {
            const real weight = weights[i * weight_step + n * neuron_step];
            FOR_ROW_VECTORS(r) sums[n][r] += weight * value[r];
        }
    }
}

INLINE void forward_block(__global vreal *to, __global const vreal *from, __global const vreal *panels, int inputs,
                          int j, int count) {
    __global const real *weights = (__global const real *)(panels + j / VECTOR * (inputs + 1)) + j % VECTOR;
    vreal sums[NEURON_BLOCK][ROW_VECTORS];
    FOR_UP_TO(n, count, NEURON_BLOCK) FOR_ROW_VECTORS(r) sums[n][r] = weights[inputs * VECTOR + n];
    add_products(sums, count, from, inputs, weights, VECTOR, 1);
    FOR_UP_TO(n, count, NEURON_BLOCK) FOR_ROW_VECTORS(r) to[(j + n) * ROW_VECTORS + r] = sums[n][r];
}

// Calls block(first, count) over `total` things, `size` at a time and then the rest, with `count` a constant.
#define IN_BLOCKS(total, size, block)                                                   \
    KEEP_LOOP for (int at = 0; at + (size) <= (total); at += (size)) block(at, (size)); \
    if ((total) % (size)) block((total) / (size) * (size), (total) % (size));

INLINE void forward_product(__global vreal *to, __global const vreal *from, __global const vreal *panels,
                            int inputs, int outputs) {
#define BLOCK(j, count) forward_block(to, from, panels, inputs, j, count)
    IN_BLOCKS(outputs, NEURON_BLOCK, BLOCK)
#undef BLOCK
}

INLINE void add_panel(vreal sums[NEURON_BLOCK][ROW_VECTORS], int count, __global const vreal *deltas, int depth,
                      __global const vreal *weights, bool is_far) {
    // A block takes a little of every panel, in strides that the hardware does not foresee.
    if (is_far) fetch_early((__global const real *)(weights + 2 * NEURON_BLOCK), NEURON_BLOCK * VECTOR);
    add_products(sums, count, deltas, depth, (__global const real *)weights, 1, VECTOR);
}

INLINE void backward_block(__global vreal *to, __global const vreal *deltas, __global const vreal *panels, int inputs,
                           int outputs, int kind, real4 parameters, Dropout dropout,
                           __global const vreal *derivative_from, int k, int count) {
    const bool is_far = inputs * outputs > NEAR_BYTES / sizeof(real);
    vreal sums[NEURON_BLOCK][ROW_VECTORS];
    FOR_UP_TO(n, count, NEURON_BLOCK) FOR_ROW_VECTORS(r) sums[n][r] = 0;
#define PANEL(j, depth) \
    add_panel(sums, count, deltas + (j) * ROW_VECTORS, depth, panels + (j) / VECTOR * (inputs + 1) + k, is_far)
    IN_BLOCKS(outputs, VECTOR, PANEL)
#undef PANEL
    FOR_UP_TO(n, count, NEURON_BLOCK) FOR_ROW_VECTORS(r) {
        const int i = (k + n) * ROW_VECTORS + r;
        const vreal kept = derivative_from[i] * (DROPOUT && !needs_sum(kind) ? dropout.kept_share : 1);
        const vreal delta = sums[n][r] * derivative_at(kind, kept, parameters);
        to[i] = DROPOUT ? masked_as(dropout, delta, to[i]) : delta;
    }
}

// to[k] = derivative_from[k]'s derivative · Σ over outputs j of deltas[j] · weight(k, j). With dropout, `to` has
// the masked outputs.
INLINE void backward_product(__global vreal *to, __global const vreal *deltas, __global const vreal *panels,
                             int inputs, int outputs, int kind, real4 parameters, Dropout dropout,
                             __global const vreal *derivative_from) {
#define BLOCK(k, count) \
    backward_block(to, deltas, panels, inputs, outputs, kind, parameters, dropout, derivative_from, k, count)
    IN_BLOCKS(inputs, NEURON_BLOCK, BLOCK)
#undef BLOCK
}

INLINE void gradient_block(__global vreal *gradient, __global const real *from, __global const vreal *turned,
                           int inputs, int panels, int k, int count) {
    vreal sums[SUMS];
    UNROLL for (int i = 0; i < SUMS; i++) sums[i] = 0;
    _Pragma("unroll 2")
    for (int row = 0; row < TILE_ROWS; row++) {
        vreal delta[PANEL_BLOCK];
        FOR_UP_TO(p, panels, PANEL_BLOCK) delta[p] = turned[row * PANEL_BLOCK + p];
        FOR_UP_TO(n, count, SUMS / 2) {
            const real value = from[(k + n) * TILE_ROWS + row];
            FOR_UP_TO(p, panels, PANEL_BLOCK) sums[n * panels + p] += value * delta[p];
        }
    }
    FOR_UP_TO(p, panels, PANEL_BLOCK) FOR_UP_TO(n, count, SUMS / 2)
        gradient[p * (inputs + 1) + k + n] += sums[n * panels + p];
}

INLINE void gradient_panels(__global vreal *gradient, __global const vreal *from, __global const vreal *deltas,
                            __global vreal *turned, int inputs, int panels) {
    // The gradient's vectors run along the outputs, so the deltas are turned to [row][panel].
    KEEP_LOOP for (int p = 0; p < panels; p++) {
        vreal bias = 0;
        KEEP_LOOP for (int r = 0; r < ROW_VECTORS; r++) {
            vreal square[VECTOR], halves[2] = {0, 0};
            UNROLL for (int i = 0; i < VECTOR; i++) square[i] = deltas[(p * VECTOR + i) * ROW_VECTORS + r];
            transpose(square);
            UNROLL for (int i = 0; i < VECTOR; i++) {
                turned[(r * VECTOR + i) * PANEL_BLOCK + p] = square[i];
                halves[i % 2] += square[i];
            }
            bias += halves[0] + halves[1];
        }
        gradient[p * (inputs + 1) + inputs] += bias;
    }
    // Blocks of nearly equal size, so that the last is not left with too few sums to keep the units busy.
    const int size = CEIL_DIV(inputs, CEIL_DIV(inputs, SUMS / (panels < 2 ? 2 : panels)));
#define BLOCK(k, count) gradient_block(gradient, (__global const real *)from, turned, inputs, panels, k, count)
    IN_BLOCKS(inputs, size, BLOCK)
#undef BLOCK
}

// gradient(k, j) += Σ over rows of from[k] · deltas[j]. The last panel's spare lanes get meaningless sums.
INLINE void panel_gradient(__global vreal *gradient, __global const vreal *from, __global const vreal *deltas,
                           __global vreal *turned, int inputs, int outputs) {
#define BLOCK(p, count) \
    gradient_panels(gradient + (p) * (inputs + 1), from, deltas + (p) * VECTOR * ROW_VECTORS, turned, inputs, count)
    IN_BLOCKS(CEIL_DIV(outputs, VECTOR), PANEL_BLOCK, BLOCK)
#undef BLOCK
}

// The same for a few outputs, as [input][output] vectors whose lanes are still to be added up.
INLINE void narrow_gradient(__global vreal *sums, __global const vreal *from, __global const vreal *deltas,
                            int inputs, int outputs) {
    if (outputs == 0) return;
    vreal delta[VECTOR / 2][ROW_VECTORS];
    FOR_UP_TO(j, outputs, VECTOR / 2) FOR_ROW_VECTORS(r) {
        delta[j][r] = deltas[j * ROW_VECTORS + r];
        sums[inputs * outputs + j] += delta[j][r];
    }
    KEEP_LOOP for (int k = 0; k < inputs; k++) {
        vreal value[ROW_VECTORS];
        FOR_ROW_VECTORS(r) value[r] = from[k * ROW_VECTORS + r];
        FOR_UP_TO(j, outputs, VECTOR / 2) {
            vreal sum = sums[k * outputs + j];
            FOR_ROW_VECTORS(r) sum += value[r] * delta[j][r];
            sums[k * outputs + j] = sum;
        }
    }
}
