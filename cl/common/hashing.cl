// Randomness that needs no state. The reference implementation is encogpy/nn/hashing.py.

#include "common/real.cl"

#define DEFINE_HASH(name, type)                 \
    INLINE type name(type key, type index) {    \
        type bits = key + index * 0x9E3779B9u;  \
        bits = (bits ^ bits >> 16) * 0x7FEB352Du; \
        bits = (bits ^ bits >> 15) * 0x846CA68Bu; \
        return bits ^ bits >> 16;               \
    }

DEFINE_HASH(hashed, uint)
