// Matrices in memory: reals, or with HALF halves that are read as quads of floats.

#include "common/halves.cl"

#if HALF
typedef ushort stored;
#define load_stored load_half_quad
#define store_stored store_half_quad
#else
typedef real stored;
#define load_stored(pointer) (*(__global const vreal *)(pointer))
#define store_stored(pointer, value) (*(__global vreal *)(pointer) = (value))
#endif
