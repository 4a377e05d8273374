// Frames' positions from the measured shifts of pairs, rejecting the worst pair until all agree.
//
// The normal equations are the Laplacian of the graph of kept pairs, with the reference frame held at 0. They are
// factored as L·D·Lᵀ. Seen as a circuit of unit resistors, a pivot is a conductance: 0 for a frame that is cut off,
// and else at least 1 / frames. Scratch holds the measured shifts, the pairs' flags, the matrix, the positions, and
// the voltages of one more right side.

#include "systems.cl"

typedef struct {
    int pairs, frames, axes, reference;
} Shape;

#define MEASURED(pair, axis) SLOT((pair) * s.axes + (axis))
#define KEPT(pair) SLOT(s.pairs * s.axes + (pair))
#define MATRIX(i, j) SLOT(s.pairs * (s.axes + 1) + (i) * ((i) + 1) / 2 + (j))
#define POSITIONS_AT (s.pairs * (s.axes + 1) + s.frames * (s.frames + 1) / 2)
#define POSITION(frame, axis) SLOT(POSITIONS_AT + (frame) * s.axes + (axis))
#define VOLTAGES_AT (POSITIONS_AT + s.frames * s.axes)
#define VOLTAGE(frame) SLOT(VOLTAGES_AT + (frame))
#define FOR_PAIRS(pair, p, q) \
    for (int pair = 0, p, q; pair < s.pairs && (p = ends[pair].x, q = ends[pair].y, true); pair++)

// Leaves L below the diagonal and 1 / D on it. Returns whether all frames are connected.
INLINE vreal factor(__global vreal *scratch, Shape s, __global const int2 *ends) {
    for (int i = 0; i < s.frames * (s.frames + 1) / 2; i++) MATRIX(0, i) = 0;
    MATRIX(s.reference, s.reference) = 1;
    FOR_PAIRS(pair, p, q) {
        const vreal kept = KEPT(pair);
        MATRIX(p, p) += kept, MATRIX(q, q) += kept;
        if (p != s.reference && q != s.reference) MATRIX(max(p, q), min(p, q)) -= kept;
    }
    vreal connected = 1;
    for (int i = 0; i < s.frames; i++) {
        for (int j = 0; j < i; j++) {
            vreal rest = MATRIX(i, j);
            for (int k = 0; k < j; k++) rest -= MATRIX(i, k) * MATRIX(j, k);
            MATRIX(i, j) = rest;
        }
        vreal pivot = MATRIX(i, i);
        for (int j = 0; j < i; j++) {
            const vreal scaled = MATRIX(i, j) * MATRIX(j, j);
            pivot -= scaled * MATRIX(i, j), MATRIX(i, j) = scaled;
        }
        connected *= FLAG(pivot > R(0.5) / s.frames);
        MATRIX(i, i) = R(1.0) / pivot;
    }
    return connected;
}

// The right side lies from slot `at` on, `apart` between frames.
INLINE void solve(__global vreal *scratch, Shape s, int at, int apart) {
#define SIDE(i) SLOT(at + (i) * apart)
    SIDE(s.reference) = 0;
    for (int i = 0; i < s.frames; i++) {
        vreal rest = SIDE(i);
        for (int j = 0; j < i; j++) rest -= MATRIX(i, j) * SIDE(j);
        SIDE(i) = rest;
    }
    for (int i = s.frames - 1; i >= 0; i--) {
        vreal rest = SIDE(i) * MATRIX(i, i);
        for (int j = i + 1; j < s.frames; j++) rest -= MATRIX(j, i) * SIDE(j);
        SIDE(i) = rest;
    }
}

// Returns the kept pair with the longest residual, or -1 if none is above the threshold.
INLINE vreal worst_pair(__global vreal *scratch, Shape s, __global const int2 *ends, real threshold) {
    vreal worst = -1, largest = threshold * threshold;
    FOR_PAIRS(pair, p, q) {
        vreal square = 0;
        for (int axis = 0; axis < s.axes; axis++) {
            const vreal residual = KEPT(pair) * (POSITION(q, axis) - POSITION(p, axis) - MEASURED(pair, axis));
            square += residual * residual;
        }
        // Overflowing squares cannot be ranked, so they spoil the answer.
        POSITION(s.reference, 0) = IS_FINITE(square) ? POSITION(s.reference, 0) : (vreal)NAN;
        worst = square > largest ? (vreal)pair : worst;
        largest = square > largest ? square : largest;
    }
    return worst;
}

// An error cannot be told from one in a pair that is in series with it. Such a pair carries all the current that goes
// round the worst one, and any other at most 1 - 1 / frames of it.
INLINE vreal is_locatable(__global vreal *scratch, Shape s, __global const int2 *ends, vreal worst) {
    for (int i = 0; i < s.frames; i++) VOLTAGE(i) = 0;
    FOR_PAIRS(pair, p, q) VOLTAGE(q) += FLAG(worst == (real)pair), VOLTAGE(p) -= FLAG(worst == (real)pair);
    solve(scratch, s, VOLTAGES_AT, 1);
    vreal around = 1, most = 0;
    FOR_PAIRS(pair, p, q) {
        const vreal current = KEPT(pair) * fabs(VOLTAGE(q) - VOLTAGE(p));
        around -= worst == (real)pair ? current : (vreal)0;
        most = worst != (real)pair && current > most ? current : most;
    }
    return FLAG(most < (R(1.0) - R(0.5) / s.frames) * around);
}

GROUP_KERNEL solve_shifts(SYSTEM_ARGUMENTS, __global const real *measured, __global real *shifts,
                          __global uchar *rejected, __global const Shape *shape, __global const int2 *ends,
                          const int most_rejections, __global const real *threshold) {
    BEGIN_SYSTEMS();
    const Shape s = *shape;
    FOR_SYSTEMS(first) {
        load_systems(scratch, measured, s.pairs * s.axes, first, count);
        for (int pair = 0; pair < s.pairs; pair++) {
            vreal kept = 1;
            for (int axis = 0; axis < s.axes; axis++) kept *= FLAG(IS_FINITE(MEASURED(pair, axis)));
            for (int axis = 0; axis < s.axes; axis++) MEASURED(pair, axis) = kept > R(0.0) ? MEASURED(pair, axis) : (vreal)0;
            KEPT(pair) = kept;
        }
        vreal sound = 1;
        for (int rejections = 0; true; rejections++) {
            sound *= factor(scratch, s, ends);
            for (int i = 0; i < s.frames * s.axes; i++) POSITION(0, i) = 0;
            for (int axis = 0; axis < s.axes; axis++) {
                FOR_PAIRS(pair, p, q) {
                    const vreal shift = KEPT(pair) * MEASURED(pair, axis);
                    POSITION(q, axis) += shift, POSITION(p, axis) -= shift;
                }
                solve(scratch, s, POSITIONS_AT + axis, s.axes);
            }
            const vreal worst = worst_pair(scratch, s, ends, *threshold);
            sound *= FLAG(IS_FINITE(POSITION(s.reference, 0)));
            if (sum_of_lanes(sound * FLAG(worst >= R(0.0))) == 0) break;
            const vreal may_reject = rejections < most_rejections ? is_locatable(scratch, s, ends, worst) : (vreal)0;
            sound *= worst < R(0.0) ? (vreal)1 : may_reject;
            for (int pair = 0; pair < s.pairs; pair++) KEPT(pair) -= sound * FLAG(worst == (real)pair);
        }
        store_systems(shifts, ok, &POSITION(0, 0), s.frames * s.axes, first, count, sound);
        FOR_LANES(lane, first) for (int pair = 0; pair < s.pairs; pair++)
            rejected[(first + lane) * s.pairs + pair] = LANE_OF(s.pairs * s.axes + pair, lane) == 0;
    }
}
