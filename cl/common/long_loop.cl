// A test of a driver. Mesa's llvmpipe ends a kernel's loops after 65,535 rounds, and says nothing.

__kernel void long_loop(const int rounds, __global uint *result) {
    uint state = 1;
    for (int i = 0; i < rounds; i++) state = state * 69069u + i;
    *result = state;
}
