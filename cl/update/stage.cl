// On a CPU: copies rows from the host's own memory to a stream's slot, in the engine's type and padded with zeros.
//
// The source has rows of `given` values, `stride` apart. Each work item takes one stretch of them.
// Defines: SOURCE, their type.

#include "common/real.cl"

#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

__kernel void stage(const int rows, const int given, const int stride, const int width,
                    __global const SOURCE *restrict source, __global real *restrict slot) {
    const int share = CEIL_DIV(rows, (int)get_global_size(0));
    const size_t first = min((int)get_global_id(0) * share, rows), end = min((int)first + share, rows);
    if (given == width && stride == width) {
        for (size_t i = first * width; i < end * width; i++) slot[i] = source[i];
        return;
    }
    for (size_t row = first; row < end; row++) {
        for (int i = 0; i < given; i++) slot[row * width + i] = source[row * stride + i];
        for (int i = given; i < width; i++) slot[row * width + i] = 0;
    }
}
