// The steps of fused_tensor.cl, which includes this file, that work on whole rows of a slab.
//
// A lane holds a quarter of two rows: the upper (0) and the lower (1). Its share of one is a Row.

#define SHARE(width) (2 * CEIL_DIV(width, 8) - ((width) % 8 == 1))
#define MOST_SHARE (4 * MOST_BLOCKS)
#define FOR_LANE_COLUMNS(j, width) FOR_UP_TO(j, SHARE(width), MOST_SHARE)
#define FOR_BOTH_ROWS(lower) UNROLL for (int lower = 0; lower < 2; lower++)
#define ELEMENT(j, lower) ((j) % 4 / 2 * 4 + (lower) * 2 + (j) % 2)
#define COLUMN(j) ((j) / 4 * 16 + COLUMN_OF(ELEMENT(j, 0)))

// Columns past the layer's last are given `padding`.
INLINE Row take_row(int width, const Sums *blocks, int lower, float padding, float *share) {
    FOR_LANE_COLUMNS(j, width)
        share[j] = COLUMN(j) < width ? ((Elements){blocks[j / 4]}).at[ELEMENT(j, lower)] : padding;
    return (Row){share, SHARE(width), 1};
}

INLINE void put_row(int width, Sums *blocks, int lower, const float *share) {
    FOR_LANE_COLUMNS(j, width) {
        Elements block = {blocks[j / 4]};
        block.at[ELEMENT(j, lower)] = COLUMN(j) < width ? share[j] : 0;
        blocks[j / 4] = block.sums;
    }
}

INLINE void softmax_of_slab(const Layer layer, Sums *sums) {
    FOR_BOTH_ROWS(lower) {
        float share[MOST_SHARE];
        softmax(take_row(layer.outputs, sums, lower, SOFTMAX_PADDING, share));
        put_row(layer.outputs, sums, lower, share);
    }
}

INLINE void pull_back_slab(const Layer layer, const Sums *outputs, Sums *by_output) {
    FOR_BOTH_ROWS(lower) {
        float output_share[MOST_SHARE], share[MOST_SHARE];
        const Row deltas = take_row(layer.outputs, by_output, lower, 0, share);
        softmax_pull_back(take_row(layer.outputs, outputs, lower, 0, output_share), deltas, deltas);
        put_row(layer.outputs, by_output, lower, share);
    }
}

INLINE __global float *row_of_y(const Layer last, __global float *y, Span span, int row) {
    return y + row_at(span, row) * (FIRST_TARGET + last.outputs);
}

INLINE void write_outputs(const Layer last, Sums *sums, __global float *y, Span span, int first_row) {
    if (last.kind == SOFTMAX) softmax_of_slab(last, sums);
    FOR_BOTH_ROWS(lower) {
        const int row = first_row + ROW_OF(2 * lower);
        float share[MOST_SHARE];
        take_row(last.outputs, sums, lower, 0, share);
        FOR_LANE_COLUMNS(j, last.outputs)
            if (row < span.count && COLUMN(j) < last.outputs)
                row_of_y(last, y, span, row)[COLUMN(j)] = activate(last.kind, share[j], last.parameters);
    }
}

typedef struct {
    float values[SLABS][2][MOST_SHARE], row_weights[SLABS][2];
} Targets;

INLINE Targets load_targets(const Layer last, __global float *y, Span span, int first_row) {
    Targets targets;
    FOR_SLABS(s) FOR_BOTH_ROWS(lower) {
        const int row = first_row + 16 * s + ROW_OF(2 * lower);
        __global const float *row_y = row_of_y(last, y, span, row) + FIRST_TARGET;
        targets.row_weights[s][lower] = weight_at(span, row);
        FOR_LANE_COLUMNS(j, last.outputs) {
            float *target = &targets.values[s][lower][j];
            if (last.outputs % 2) {
                *target = COLUMN(j) < last.outputs ? row_y[COLUMN(j)] : 0;
            } else if (j % 2 == 0) {
                const float2 pair =
                    COLUMN(j) < last.outputs ? *(__global const float2 *)(row_y + COLUMN(j)) : (float2)0;
                target[0] = pair.x, target[1] = pair.y;
            }
        }
    }
    return targets;
}

// Replaces the last layer's sums with its deltas, and raises `largest` to the largest of them.
INLINE float slab_loss(const Layer last, Sums *sums, float targets[2][MOST_SHARE], const float *row_weights,
                       float *largest) {
    float loss = 0;
    FOR_BOTH_ROWS(lower) {
        float share[MOST_SHARE];
        const Row row = take_row(last.outputs, sums, lower, last.kind == SOFTMAX ? SOFTMAX_PADDING : 0, share);
        if (last.kind == SOFTMAX) {
            loss += row_loss(last.kind, last.parameters, row, targets[lower], row_weights[lower]);
        } else {
            FOR_LANE_COLUMNS(j, last.outputs)
                loss += row_loss(last.kind, last.parameters, (Row){share + j, 1, 1}, targets[lower] + j,
                                 COLUMN(j) < last.outputs ? row_weights[lower] : 0);
        }
        FOR_LANE_COLUMNS(j, last.outputs) *largest = fmax(*largest, fabs(share[j]));
        put_row(last.outputs, sums, lower, share);
    }
    return loss;
}
