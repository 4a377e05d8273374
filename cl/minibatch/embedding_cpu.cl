// The embedding in minibatch_cpu.cl, which includes this file. Only some features take part in the first product.
//
// Those dense ones are the periodic ones, then the other columns' z and flags, as [feature][row]. The rest are looked
// up in a table of the first layer's weights, as [feature][output]: a sparse column only where it is not 0, and a
// column's bins all at once, since their sum is an interpolation between two lines of their weights' running sum.
// Each column's bins have a spare line before them, so that the table of running sums has the same shape.
//
// The gate is put into the weights, not the features. Its gradient is then the weights times their own ungated one.

// Filled by encogpy/engines/minibatch/cpu_layout.py. A column that lacks something has -1 for its place.
typedef struct {
    real center, inverse_scale;
    int source, feature, flag, periodic, first_bin, bins, line;
} Column;

// `columns` has the `dense` ones, and then the `sparse`. Places in the weights and in scratch are counted in vectors.
typedef struct {
    int dense, sparse, periodic, frequencies, has_gate, bin_features;
    int table, gate, periodic_parameters, gated, running, places;
    int marks, column_of, listed_columns, listed_values, list_ends;
} Encoder;

typedef struct {
    __global const Encoder *encoder;
    __global const Column *columns;
    __global const real4 *bins;  // low, inverse width, gain and mean
    __global const int *sources;  // the place of each dense feature among all
} EncoderTables;

#define FOR_COLUMNS(column, first, count) \
    KEEP_LOOP for (__global const Column *column = tables.columns + (first), *end = column + (count); column < end; column++)
#define FOR_OUTPUTS(v) for (int v = 0; v < vectors; v++)
#define GATE_OF(feature) (encoder.has_gate ? ((__global const real *)(weights + encoder.gate))[feature] : R(1.0))
#define LINE(table, line) ((table) + (size_t)(line) * vectors)
#define ROW_VECTORS (TILE_ROWS / VECTOR)
#define INTEGERS_AT(place) ((__global int *)(tile + (place)))
#define REALS_AT(place) ((__global real *)(tile + (place)))

// Leaves the gated panels and then the biases at `gated`, the running sums, and the marks of the sparse columns.
INLINE void prepare_encoder(EncoderTables tables, Layer first, __global const vreal *weights, __global vreal *tile) {
    const Encoder encoder = *tables.encoder;
    const int vectors = VECTORS(first);
    __global vreal *gated = tile + encoder.gated, *biases = gated + first.height * vectors;
    KEEP_LOOP for (int k = 0; k < first.inputs; k++) {
        const real gate = GATE_OF(tables.sources[k]);
        KEEP_LOOP for (int s = 0, at = k * first.strip; s < first.strips; s++, at += first.height * first.strip)
            KEEP_LOOP for (int v = at; v < at + first.strip; v++) gated[v] = gate * weights[first.weights + v];
    }
    FOR_OUTPUTS(v) biases[v] = weights[first.biases + v];
    FOR_COLUMNS(column, 0, encoder.dense) KEEP_LOOP for (int i = 0; i < column->bins; i++) {
        const real4 bin = tables.bins[column->first_bin + i];
        const real factor = GATE_OF(encoder.bin_features + column->first_bin + i) * bin.z;
        __global const vreal *line = LINE(weights + encoder.table, column->line + i + 1);
        __global vreal *running = LINE(tile + encoder.running, column->line + i);
        FOR_OUTPUTS(v) {
            const vreal step = factor * line[v];
            running[vectors + v] = running[v] + step, biases[v] -= bin.w * step;
        }
    }
    FOR_COLUMNS(column, encoder.dense, encoder.sparse) {
        REALS_AT(encoder.marks)[column->source] = 1 << column->source % VECTOR;
        INTEGERS_AT(encoder.column_of)[column->source] = column - tables.columns;
    }
}

// Lists the sparse columns that are not 0, row after row, with their z. A mark is its lane's bit, so the sum of a
// vector's marks is a mask.
OUT_OF_LINE void list_sparse(EncoderTables tables, __global const real *x, int width, const size_t *rows, int count,
                             __global vreal *tile) {
    const Encoder encoder = *tables.encoder;
    int listed = 0;
    KEEP_LOOP for (int i = 0; i < count; i++) {
        __global const real *row = x + rows[i] * width;
        if (i + 2 < count) fetch_early(x + rows[i + 2] * width, width);
        KEEP_LOOP for (int first = 0; first < width; first += 64) {
            ulong mask = 0;
            KEEP_LOOP for (int at = first; at < min(first + 64, width); at += VECTOR) {
                const vreal marks = JOIN(vload, VECTOR)(0, row + at) != 0 ? tile[encoder.marks + at / VECTOR] : 0;
                mask |= (ulong)(int)sum_of_lanes(marks) << (at - first);
            }
            KEEP_LOOP for (; mask; mask &= mask - 1, listed++) {
                const int source = first + 63 - clz(mask & -mask), column = INTEGERS_AT(encoder.column_of)[source];
                INTEGERS_AT(encoder.listed_columns)[listed] = column;
                REALS_AT(encoder.listed_values)[listed] = row[source] * tables.columns[column].inverse_scale;
            }
        }
        INTEGERS_AT(encoder.list_ends)[i] = listed;
    }
    KEEP_LOOP for (int v = 0; v * VECTOR < listed; v++) {
        const vreal u = scaled(tile[encoder.listed_values + v], 0, 1);
        tile[encoder.listed_values + v] = clipped(u);
    }
}

// Leaves the dense features at `features`, and at `places` each row's place among each column's edges.
INLINE void expand(EncoderTables tables, __global const real *x, int width, const size_t *rows, int count,
                   __global const vreal *weights, __global vreal *features, __global vreal *tile) {
    const Encoder encoder = *tables.encoder;
    const int cosines = encoder.periodic * encoder.frequencies;
    __global vreal *places = tile + encoder.places;
    if (encoder.sparse) list_sparse(tables, x, width, rows, count, tile);
    FOR_COLUMNS(column, 0, encoder.dense) {
        __global const real *frequencies =
            (__global const real *)(weights + encoder.periodic_parameters) + column->periodic * encoder.frequencies;
        __global const real *mixes = frequencies + 2 * cosines + (MIXES - 1) * column->periodic * encoder.frequencies;
        __global real *values = (__global real *)places;
        for (int i = 0; i < CEIL_DIV(count, VECTOR) * VECTOR; i++) values[i] = x[rows[i] * width + column->source];
        KEEP_LOOP for (int r = 0; r * VECTOR < count; r++) {
            const vreal value = places[r], u = scaled(value, column->center, column->inverse_scale), z = clipped(u);
            features[column->feature * ROW_VECTORS + r] = z;
            if (column->flag >= 0) features[column->flag * ROW_VECTORS + r] = value == value ? (vreal)0 : (vreal)1;
            vreal place = 0, mixed[MIXES] = {0, 0, 0};
            for (int i = column->first_bin; i < column->first_bin + column->bins; i++)
                place += rise_in_bin(u, tables.bins[i].x, tables.bins[i].y);
            places[r] = place;
            if (column->periodic < 0) continue;
            for (int w = 0; w < encoder.frequencies; w++) {
                const vreal cosine = cos_of(frequencies[w] * z + frequencies[cosines + w] * (R(1.0) / TURN));
                UNROLL for (int m = 0; m < MIXES; m++) mixed[m] += mixes[m * encoder.frequencies + w] * cosine;
            }
            UNROLL for (int m = 0; m < MIXES; m++) features[(column->periodic * MIXES + m) * ROW_VECTORS + r] = mixed[m];
        }
        places += ROW_VECTORS;
    }
}

// `look_up` for a row's listed columns, and for a `block` of the outputs from `v` on, which stays in registers.
INLINE void look_up_sparse(EncoderTables tables, Encoder encoder, int vectors, int start, int end, int v, const int block,
                           __global const vreal *weights, __global vreal *sums, __global vreal *gradient,
                           __global vreal *tile) {
    vreal held[4];
    FOR_UP_TO(b, block, 4) held[b] = sums[v + b];
    KEEP_LOOP for (int n = start; n < end; n++) {
        __global const Column *column = tables.columns + INTEGERS_AT(encoder.listed_columns)[n];
        const size_t line = encoder.table + column->line * (size_t)vectors + v;
        const real z = REALS_AT(encoder.listed_values)[n];
        if (gradient) {
            FOR_UP_TO(b, block, 4) gradient[line + b] += z * held[b];
        } else {
            const real gated = z * GATE_OF(column->source);
            FOR_UP_TO(b, block, 4) held[b] += gated * weights[line + b];
        }
    }
    if (!gradient) FOR_UP_TO(b, block, 4) sums[v + b] = held[b];
}

// Adds each row's looked-up lines to its `sums`. Or with a `gradient`, takes those as deltas and adds them to the lines.
OUT_OF_LINE void look_up(EncoderTables tables, Layer first, int count, __global const vreal *weights,
                         __global vreal *sums, __global vreal *gradient, __global vreal *tile) {
    const Encoder encoder = *tables.encoder;
    const int vectors = VECTORS(first);
    KEEP_LOOP for (int i = 0, start = 0; i < (encoder.sparse ? count : 0); i++) {
        const int end = INTEGERS_AT(encoder.list_ends)[i];
        int v = 0;
#define TAKE_BLOCKS(block) KEEP_LOOP for (; v + block <= vectors; v += block) \
    look_up_sparse(tables, encoder, vectors, start, end, v, block, weights, sums + i * first.stride, gradient, tile)
        TAKE_BLOCKS(4);
        TAKE_BLOCKS(2);
        TAKE_BLOCKS(1);
        start = end;
    }
    __global const real *places = (__global const real *)(tile + encoder.places) - TILE_ROWS;
    FOR_COLUMNS(column, 0, encoder.dense) {
        places += TILE_ROWS;
        __global vreal *table = LINE(gradient ? gradient + encoder.table : tile + encoder.running, column->line);
        KEEP_LOOP for (int i = 0; i < (column->bins ? count : 0); i++) {
            const int edge = clamp((int)places[i], 0, column->bins - 1);
            const real above = places[i] - edge, below = 1 - above;
            __global vreal *line = LINE(table, edge), *row_sums = sums + i * first.stride;
            if (gradient) FOR_OUTPUTS(v) {
                const vreal delta = row_sums[v];
                line[v] += below * delta, line[vectors + v] += above * delta;
            } else FOR_OUTPUTS(v) row_sums[v] += below * line[v] + above * line[vectors + v];
        }
    }
}

// `by_mixed` has the derivatives by the mixes, as [row][feature].
INLINE void add_periodic_gradient(EncoderTables tables, int count, __global const vreal *features, Numbers by_mixed,
                              __global const vreal *weights, __global vreal *gradient) {
    const Encoder encoder = *tables.encoder;
    const int cosines = encoder.periodic * encoder.frequencies;
    __global const real *parameters = (__global const real *)(weights + encoder.periodic_parameters);
    __global real *sums = (__global real *)(gradient + encoder.periodic_parameters);
    FOR_COLUMNS(column, 0, encoder.dense) {
        if (column->periodic < 0) continue;
        Lanes by[MIXES][ROW_VECTORS];
        KEEP_LOOP for (int i = 0; i < CEIL_DIV(count, VECTOR) * VECTOR; i++)
            UNROLL for (int m = 0; m < MIXES; m++)
                by[m][i / VECTOR].lane[i % VECTOR] =
                    i < count ? by_mixed.values[i * by_mixed.row_step + column->periodic * MIXES + m] : 0;
        KEEP_LOOP for (int w = 0; w < encoder.frequencies; w++) {
            const int frequency = column->periodic * encoder.frequencies + w, phase = cosines + frequency;
            const int mix = 2 * cosines + MIXES * column->periodic * encoder.frequencies + w;
            vreal by_frequency = 0, by_phase = 0, by_mix[MIXES] = {0, 0, 0};
            KEEP_LOOP for (int r = 0; r * VECTOR < count; r++) {
                const vreal z = features[column->feature * ROW_VECTORS + r];
                const vreal turns = parameters[frequency] * z + parameters[phase] * (R(1.0) / TURN);
                vreal by_cosine = 0;
                UNROLL for (int m = 0; m < MIXES; m++) {
                    by_mix[m] += by[m][r].vector * cos_of(turns);
                    by_cosine += by[m][r].vector * parameters[mix + m * encoder.frequencies];
                }
                const vreal by_angle = -sin_of(turns) * by_cosine;
                by_phase += by_angle, by_frequency += by_angle * z;
            }
            sums[frequency] += TURN * sum_of_lanes(by_frequency), sums[phase] += sum_of_lanes(by_phase);
            UNROLL for (int m = 0; m < MIXES; m++) sums[mix + m * encoder.frequencies] += sum_of_lanes(by_mix[m]);
        }
    }
}

// Turns the sums for the running table into those for the bins, and takes the gate's gradient out of all.
INLINE void finish_encoder(EncoderTables tables, Layer first, __global const vreal *weights, __global vreal *gradient,
                         __global vreal *tile) {
    const Encoder encoder = *tables.encoder;
    const int vectors = VECTORS(first);
    __global real *by_gate = (__global real *)(gradient + encoder.gate);
    KEEP_LOOP for (int k = 0; k < (encoder.has_gate ? first.inputs : 0); k++) {
        const real gate = GATE_OF(tables.sources[k]);
        vreal sum = 0;
        KEEP_LOOP for (int s = 0; s < first.strips; s++) {
            const int at = first.weights + (s * first.height + k) * first.strip;
            KEEP_LOOP for (int v = at; v < at + first.strip; v++) sum += gradient[v] * weights[v], gradient[v] *= gate;
        }
        by_gate[tables.sources[k]] = sum_of_lanes(sum);
    }
    // The gated biases are no longer needed.
    __global vreal *above = tile + encoder.gated + first.height * vectors;
    FOR_COLUMNS(column, 0, encoder.dense + encoder.sparse) {
        const bool is_sparse = column >= tables.columns + encoder.dense;
        FOR_OUTPUTS(v) above[v] = 0;
        KEEP_LOOP for (int i = is_sparse ? 1 : column->bins; i > 0; i--) {
            const real4 bin = is_sparse ? (real4)(0, 0, 1, 0) : tables.bins[column->first_bin + i - 1];
            const size_t line = encoder.table + (column->line + i - is_sparse) * (size_t)vectors;
            const int feature = is_sparse ? column->source : encoder.bin_features + column->first_bin + i - 1;
            const real gate = GATE_OF(feature);
            vreal sum = 0;
            FOR_OUTPUTS(v) {
                above[v] += gradient[line + v];
                const vreal ungated = bin.z * (above[v] - bin.w * gradient[first.biases + v]);
                sum += ungated * weights[line + v], gradient[line + v] = gate * ungated;
            }
            if (encoder.has_gate) by_gate[feature] = sum_of_lanes(sum);
        }
    }
}
