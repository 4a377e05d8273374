// The formulas of encogpy/nn/encoders/embedding.py, for embedding.cl and for the mini-batch kernels' fused copies.

#include "common/turns.cl"

#define MIXES 3
#define CLIP R(3.0)
#define FARTHEST R(1e9)

INLINE vreal scaled(vreal x, vreal center, vreal inverse_scale) {
    return x == x ? within((x - center) * inverse_scale, FARTHEST) : (vreal)0;
}

#define clipped(u) ((u) / sqrt(R(1.0) + (u) * (u) * (R(1.0) / (CLIP * CLIP))))

INLINE vreal rise_in_bin(vreal u, vreal low, vreal inverse_width) {
    return at_least(at_most((u - low) * inverse_width, 1), 0);
}
