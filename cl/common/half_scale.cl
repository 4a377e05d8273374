// Halves span only 12 orders of magnitude, so deltas are scaled by a power of two before they are rounded.

#include "common/real.cl"

// Brings the largest delta of the output layer to between 4 and 8. That allows 8,000-fold growth
// on the way down the layers, past which the gradient is infinite and the run reports divergence.
INLINE float scale_for(float largest) {
    const int exponent = (int)(as_uint(largest) >> 23) - 127;
    return as_float((127 + clamp(2 - exponent, -120, 100)) << 23);
}
