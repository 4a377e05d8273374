// Filters on images: pooled features, and the sums of pooled k-means. A group takes one image at a time.
//
// Images are [row][column][channel], and filters [element of a patch][filter], padded to `vectors` vreals. A position
// is a patch's corner, and a window a block of positions. A group's scratch holds the responses as [position][filter].

#include "common/group.cl"

// encogpy/cluster/patch_geometry.py fills it. `span` is the length of a patch's row, with its channels.
typedef struct {
    int image_size, image_span, channels, patch_rows, span, rows, columns;
    int window_rows, window_columns, step, windows_down, windows_across;
} Geometry;

#define PATCH_ARGUMENTS                                                                                    \
    __global const Geometry *geometry, const int count, __global const real *images, const int filter_count, \
    const int vectors, __global const vreal *filters, __global vreal *responses
#define POSITIONS (g.rows * g.columns)
#define WINDOWS (g.windows_down * g.windows_across)
#define CORNER(window) ((window) / g.windows_across * g.step * g.columns + (window) % g.windows_across * g.step)
#define PATCH(position) (image + (position) / g.columns * g.image_span + (position) % g.columns * g.channels)
#define FOR_IMAGES(index) for (size_t index = get_group_id(0); index < count; index += get_num_groups(0))

// The positions whose sums an item keeps in registers.
#define RUN 12

INLINE void respond(Geometry g, __global const real *image, int vectors, __global const vreal *filters,
                    __global vreal *responses) {
    FOR_SHARE(unit, CEIL_DIV(POSITIONS, RUN) * vectors) {
        const int first = unit / vectors * RUN, v = unit % vectors;
        __global const real *patches[RUN];
        __global const vreal *weights = filters + v;
        vreal sums[RUN];
        int column = first % g.columns;
        __global const real *patch = PATCH(first);
        UNROLL for (int i = 0; i < RUN; i++) {
            patches[i] = first + i < POSITIONS ? patch : image, sums[i] = 0;
            patch += ++column < g.columns ? g.channels : g.span;
            column = column < g.columns ? column : 0;
        }
        for (int row = 0; row < g.patch_rows; row++) {
            KEEP_LOOP for (long j = row * g.image_span, end = j + g.span; j < end; j++, weights += vectors)
                UNROLL for (int i = 0; i < RUN; i++) sums[i] += patches[i][j] * *weights;
        }
        FOR_UP_TO(i, POSITIONS - first, RUN) responses[(first + i) * vectors + v] = sums[i];
    }
    global_barrier();
}

// Features are [image][window][filter], without the padding.
GROUP_KERNEL pooled_features(PATCH_ARGUMENTS, __global real *features) {
    const Geometry g = *geometry;
    responses += get_group_id(0) * POSITIONS * vectors;
    FOR_IMAGES(index) {
        respond(g, images + index * g.image_size, vectors, filters, responses);
        FOR_SHARE(unit, WINDOWS * vectors) {
            const int window = unit / vectors, v = unit % vectors;
            __global const vreal *window_row = responses + CORNER(window) * vectors + v;
            Lanes largest = {(vreal)0};
            for (int row = 0; row < g.window_rows; row++, window_row += g.columns * vectors)
                for (int j = 0; j < g.window_columns; j++)
                    largest.vector =
                        window_row[j * vectors] > largest.vector ? window_row[j * vectors] : largest.vector;
            __global real *to = features + (index * WINDOWS + window) * filter_count + v * VECTOR;
            for (int i = 0; i < min(VECTOR, filter_count - v * VECTOR); i++) to[i] = largest.lane[i];
        }
        global_barrier();
    }
}

INLINE bool is_flat(Geometry g, __global const real *patch) {
    for (int row = 0; row < g.patch_rows; row++)
        for (int j = 0; j < g.span; j++) if (patch[row * g.image_span + j] != patch[0]) return false;
    return true;
}

// Padding repeats the last filter, so it needs no mask.
INLINE real largest_response(__global const vreal *at_patch, int vectors) {
    Lanes largest = {at_patch[0]};
    for (int v = 1; v < vectors; v++) largest.vector = at_patch[v] > largest.vector ? at_patch[v] : largest.vector;
    UNROLL for (int width = VECTOR / 2; width > 0; width /= 2) FOR_UP_TO(i, width, VECTOR / 2)
        largest.lane[i] = largest.lane[i + width] > largest.lane[i] ? largest.lane[i + width] : largest.lane[i];
    return largest.lane[0];
}

// The position and the filter that win a window, or a negative position if it is blank.
INLINE int2 winner_of(Geometry g, int window, __global const real *scores, __global const vreal *responses,
                      int vectors) {
    real best = -INFINITY;
    int position = -1, filter = 0;
    for (int j = 0; j < g.window_columns; j++)
        for (int row = 0, at = CORNER(window) + j; row < g.window_rows; row++, at += g.columns) {
            position = scores[at] > best ? at : position;
            best = scores[at] > best ? scores[at] : best;
        }
    __global const real *at_position = (__global const real *)(responses + max(position, 0) * vectors);
    while (position >= 0 && at_position[filter] != best) filter++;
    return (int2)(position, filter);
}

// Each group leaves, for each filter, the sum of the patches that it won and then their count. The host takes an offset
// off each image, which changes no response, and `blanks` are what that makes of a pixel of 0.
GROUP_KERNEL sum_winners(PATCH_ARGUMENTS, __global const real *blanks, __global real *scores, __global int2 *winners,
                         __global real *sums) {
    const Geometry g = *geometry;
    const int size = g.patch_rows * g.span;
    responses += get_group_id(0) * POSITIONS * vectors, scores += get_group_id(0) * POSITIONS;
    winners += get_group_id(0) * WINDOWS, sums += get_group_id(0) * filter_count * (size + 1);
    FOR_SHARE(i, filter_count * (size + 1)) sums[i] = 0;
    FOR_IMAGES(index) {
        __global const real *image = images + index * g.image_size;
        respond(g, image, vectors, filters, responses);
        FOR_SHARE(position, POSITIONS) {
            __global vreal *at_patch = responses + position * vectors;
            const bool flat = is_flat(g, PATCH(position));
            for (int v = 0; flat && v < vectors; v++) at_patch[v] = 0;  // Rounding must not settle this tie.
            scores[position] =
                flat && *PATCH(position) == blanks[index] ? -INFINITY : largest_response(at_patch, vectors);
        }
        global_barrier();
        FOR_SHARE(window, WINDOWS) winners[window] = winner_of(g, window, scores, responses, vectors);
        global_barrier();
        FOR_SHARE(window, WINDOWS) if (winners[window].x >= 0) winners[window].x = PATCH(winners[window].x) - image;
        global_barrier();
        FOR_SHARE(j, size + 1) {
            const int offset = j / g.span * g.image_span + j % g.span;
            for (int window = 0; window < WINDOWS; window++) {
                const int2 winner = winners[window];
                if (winner.x >= 0) sums[winner.y * (size + 1) + j] += j < size ? image[winner.x + offset] : 1;
            }
        }
        global_barrier();
    }
}
