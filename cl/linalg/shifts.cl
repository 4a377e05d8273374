// Frames' positions from the measured shifts of pairs, rejecting the worst pair until all agree.
//
// The normal equations are the Laplacian of the graph of kept pairs, with the reference frame held at 0. They are
// factored as L·D·Lᵀ. Seen as a circuit of unit resistors, a pivot is a conductance: 0 for a frame that is cut off,
// and else at least 1 / frames. Scratch holds the measured shifts, the pairs' flags, the matrix, the positions, and
// the voltages of the solve at hand.

#include "linalg/systems.cl"

typedef struct {
    int pairs, frames, axes, reference;
} Shape;

#define MEASURED(pair, axis) SLOT((pair) * s.axes + (axis))
#define KEPT(pair) SLOT(s.pairs * s.axes + (pair))
#define MATRIX(i, j) SLOT(s.pairs * (s.axes + 1) + (i) * ((i) + 1) / 2 + (j))
#define POSITIONS_AT (s.pairs * (s.axes + 1) + s.frames * (s.frames + 1) / 2)
#define POSITION(frame, axis) SLOT(POSITIONS_AT + (frame) * s.axes + (axis))
#define VOLTAGE(frame) POSITION(s.frames, frame)
#define RESIDUAL(pair, p, q, axis) (KEPT(pair) * (MEASURED(pair, axis) - (POSITION(q, axis) - POSITION(p, axis))))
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

// Replaces the right side with the voltages that it causes.
INLINE void solve(__global vreal *scratch, Shape s) {
    VOLTAGE(s.reference) = 0;
    for (int i = 0; i < s.frames; i++) {
        vreal rest = VOLTAGE(i);
        for (int j = 0; j < i; j++) rest -= MATRIX(i, j) * VOLTAGE(j);
        VOLTAGE(i) = rest;
    }
    for (int i = s.frames - 1; i >= 0; i--) {
        vreal rest = VOLTAGE(i) * MATRIX(i, i);
        for (int j = i + 1; j < s.frames; j++) rest -= MATRIX(j, i) * VOLTAGE(j);
        VOLTAGE(i) = rest;
    }
}

INLINE void improve(__global vreal *scratch, Shape s, __global const int2 *ends, int axis) {
    for (int i = 0; i < s.frames; i++) VOLTAGE(i) = 0;
    FOR_PAIRS(pair, p, q) {
        const vreal residual = RESIDUAL(pair, p, q, axis);
        VOLTAGE(q) += residual, VOLTAGE(p) -= residual;
    }
    solve(scratch, s);
    for (int i = 0; i < s.frames; i++) POSITION(i, axis) += VOLTAGE(i);
}

// Returns the kept pair with the longest residual, or -1 if none is above the threshold.
INLINE vreal worst_pair(__global vreal *scratch, Shape s, __global const int2 *ends, real threshold) {
    vreal worst = -1, largest = threshold * threshold;
    FOR_PAIRS(pair, p, q) {
        vreal square = 0;
        for (int axis = 0; axis < s.axes; axis++) {
            const vreal residual = RESIDUAL(pair, p, q, axis);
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
    solve(scratch, s);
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
            for (int axis = 0; axis < s.axes; axis++)
                MEASURED(pair, axis) = kept > R(0.0) ? MEASURED(pair, axis) : (vreal)0;
            KEPT(pair) = kept;
        }
        vreal sound = 1;
        for (int rejections = 0; true; rejections++) {
            sound *= factor(scratch, s, ends);
            for (int i = 0; i < s.frames * s.axes; i++) POSITION(0, i) = 0;
            // Long bursts lose digits, which a second solve for the residuals brings back.
            for (int pass = 0; pass < (s.frames > 32 ? 2 : 1); pass++)
                for (int axis = 0; axis < s.axes; axis++) improve(scratch, s, ends, axis);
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
