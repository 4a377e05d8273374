// MS-SSIM at the centre of a patch, mixed with L1: its reference is encogpy/nn/losses/image.py, which has the formulas.
//
// A row is a patch as [row][column][channel]. The Gaussian windows are computed on the way, so that it does not matter
// whether a vreal's lanes are separate patches or neighbouring outputs: column_of(j) says which outputs they hold.
//
// Defines: PATCH_ROWS, PATCH_COLUMNS, CHANNELS, SCALES; DECAYS and PEAKS, lists with the widest window last;
// LOSS_PARAMETERS (alpha, C1, C2).

#define FOR_SCALES(s) UNROLL for (int s = 0; s < SCALES; s++)
#define WIDEST (SCALES - 1)
#define LEAST_EXPONENT R(-36.0)

// Outputs of another channel, and padding, have the weight 0.
INLINE void windows_at(vreal output, int channel, vreal *windows) {
    const real decays[SCALES] = {DECAYS}, peaks[SCALES] = {PEAKS};
    const vreal pixel = floor((output + R(0.5)) * (R(1.0) / CHANNELS));
    const vreal line = floor((pixel + R(0.5)) * (R(1.0) / PATCH_COLUMNS));
    const vreal down = line - (real)(PATCH_ROWS / 2), across = pixel - line * PATCH_COLUMNS - (real)(PATCH_COLUMNS / 2);
    const vreal square = output - pixel * CHANNELS == (real)channel && line < (real)PATCH_ROWS
                       ? down * down + across * across : (vreal)INFINITY;
    FOR_SCALES(s) {
        const vreal exponent = decays[s] * square;
        windows[s] = exponent > LEAST_EXPONENT ? peaks[s] * exp(at_least(exponent, LEAST_EXPONENT)) : (vreal)0;
    }
}

// x is an output, and e its error. The error's moments give 1 - l and 1 - cs without cancelling.
#define READ_PIXEL(j)                                                                     \
    vreal windows[SCALES];                                                                \
    windows_at(column_of(j), channel, windows);                                           \
    const vreal x = activate(kind, AT(row, j), p), y = targets[j * row.stride], e = x - y

// Replaces one channel's sums with their deltas, and returns its loss.
INLINE vreal channel_loss(int kind, real4 p, Row row, TARGET_SPACE const vreal *targets, vreal row_weight,
                          int channel) {
    const real alpha = LOSS_PARAMETERS.x, c1 = LOSS_PARAMETERS.y, c2 = LOSS_PARAMETERS.z;
    vreal mean_y[SCALES] = {0}, mean_e[SCALES] = {0}, both[SCALES] = {0}, lack[SCALES] = {0}, absolute = 0;
    ALONG(j, row) {
        READ_PIXEL(j);
        FOR_SCALES(s) mean_y[s] += weighted(y, windows[s]), mean_e[s] += weighted(e, windows[s]);
        absolute += weighted(fabs(e), windows[WIDEST]);
    }
    FOR_SCALES(s) mean_y[s] = row_sum(mean_y[s]), mean_e[s] = row_sum(mean_e[s]);
    ALONG(j, row) {
        READ_PIXEL(j);
        FOR_SCALES(s) {
            const vreal dy = y - mean_y[s], de = e - mean_e[s];
            both[s] += weighted(dy * dy + (dy + de) * (dy + de), windows[s]), lack[s] += weighted(de * de, windows[s]);
        }
    }
    const vreal mean_x = mean_y[WIDEST] + mean_e[WIDEST];
    const vreal brightness = mean_x * mean_x + mean_y[WIDEST] * mean_y[WIDEST] + c1;
    const vreal dimness = mean_e[WIDEST] * mean_e[WIDEST] / brightness;
    // Each factor's derivative takes the product of the others, since dividing by its own would fail at 0.
    vreal shortfall = dimness, others[SCALES], before = 1;
    FOR_SCALES(s) {
        both[s] = row_sum(both[s]) + c2, lack[s] = row_sum(lack[s]) / both[s];
        shortfall += lack[s] - shortfall * lack[s];
        others[s] = before, before *= R(1.0) - lack[s];
    }
    vreal after = R(2.0) * alpha * (R(1.0) - dimness);
    UNROLL for (int s = WIDEST; s >= 0; s--) others[s] *= after / both[s], after *= R(1.0) - lack[s];
    const vreal by_mean = R(2.0) * alpha * before * (mean_e[WIDEST] - dimness * mean_x) / brightness;

    ALONG(j, row) {
        READ_PIXEL(j);
        vreal derivative = windows[WIDEST] * (by_mean + (R(1.0) - alpha) * sign_of(e));
        FOR_SCALES(s)
            derivative += windows[s] * others[s] * (e - mean_e[s] - lack[s] * (y - mean_y[s] + (e - mean_e[s])));
        derivative *= derivative_at(kind, needs_sum(kind) ? AT(row, j) : x, p);
        const vreal pixel = floor((column_of(j) + R(0.5)) * (R(1.0) / CHANNELS));
        AT(row, j) = column_of(j) - pixel * CHANNELS == (real)channel
                   ? weighted(derivative, row_weight / CHANNELS) : AT(row, j);
    }
    return alpha * shortfall + (R(1.0) - alpha) * row_sum(absolute);
}

INLINE vreal loss_image(int kind, real4 p, Row row, TARGET_SPACE const vreal *targets, vreal row_weight) {
    vreal loss = 0;
    KEEP_LOOP for (int channel = 0; channel < CHANNELS; channel++)
        loss += channel_loss(kind, p, row, targets, row_weight, channel);
    // Lanes that share a row each hold its whole loss, and will be added up.
    return weighted(loss / (CHANNELS * row_sum((vreal)1)), row_weight);
}
