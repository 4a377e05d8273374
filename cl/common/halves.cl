// Floats to halves and back, two at a time, on NVIDIA. The driver's vload_half and vstore_half move one at a time.

#include "common/real.cl"

#if CAPABILITY >= 80
INLINE uint to_halves(float2 pair) {
    uint halves;
    asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(halves) : "f"(pair.x), "f"(pair.y));
    return halves;
}

INLINE float2 from_halves(uint halves) {
    float low, high;
    asm("{ .reg .f16 low, high; mov.b32 {low, high}, %2; cvt.f32.f16 %0, low; cvt.f32.f16 %1, high; }"
        : "=f"(low), "=f"(high) : "r"(halves));
    return (float2)(low, high);
}

INLINE float4 load_half_quad(__global const void *quad) {
    const uint2 halves = *(__global const uint2 *)quad;
    return (float4)(from_halves(halves.x), from_halves(halves.y));
}

INLINE void store_half_quad(__global void *quad, float4 values) {
    *(__global uint2 *)quad = (uint2)(to_halves(values.xy), to_halves(values.zw));
}
#endif
