// Matrices in memory: reals, or with HALF halves that are read as quads of floats.

#include "common/real.cl"

#if HALF
typedef ushort stored;
#define load_stored(pointer) vloada_half4(0, (__global const half *)(pointer))
#define store_stored(pointer, value) vstorea_half4(value, 0, (__global half *)(pointer))
#else
typedef real stored;
#define load_stored(pointer) (*(__global const vreal *)(pointer))
#define store_stored(pointer, value) (*(__global vreal *)(pointer) = (value))
#endif
