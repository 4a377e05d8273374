// The cosine and the sine of an angle in turns.

#include "common/real.cl"

#define TURN R(6.283185307179586)

#if DOUBLE
INLINE vreal cos_of(vreal turns) { return cospi(2 * turns); }
INLINE vreal sin_of(vreal turns) { return sinpi(2 * turns); }
#else
// Adding 1.5·2²³ rounds to a whole number. The polynomials are within 4e-7.
INLINE vreal part_of_turn(vreal turns) { return turns - ((turns + 12582912.0f) - 12582912.0f); }

INLINE vreal cos_of(vreal turns) {
    const vreal r = part_of_turn(turns), u = r * r;
    const vreal high = ((6.52865816f * u - 25.9675992f) * u + 60.167631f) * u - 85.4501395f;
    return ((high * u + 64.9391175f) * u - 19.7392045f) * u + 1.0f;
}

INLINE vreal sin_of(vreal turns) {
    const vreal r = part_of_turn(turns), u = r * r;
    const vreal high = ((3.23813751f * u - 14.8998467f) * u + 42.025927f) * u - 76.7030154f;
    return (((high * u + 81.6051314f) * u - 41.3417004f) * u + 6.2831853f) * r;
}
#endif
