// Single values on their way between the groups of a relay. A value announces itself, which spares a counter's delay.

#include "common/relay.cl"

// The bits of a value that is still to come. They are a signalling NaN, which no arithmetic gives.
#define NOT_YET 0x7ff0000000000001L

#if RELAYS
INLINE void pass_on(__global double *place, double value) {
    asm volatile("st.relaxed.gpu.global.f64 [%0], %1;" : : "l"((size_t)place), "d"(value) : "memory");
}

INLINE double awaited(__global const double *place) {
    long bits;
    do asm volatile("ld.relaxed.gpu.global.s64 %0, [%1];" : "=l"(bits) : "l"((size_t)place));
    while (bits == NOT_YET);
    return as_double(bits);
}

// All items call this, and those that are `side` apart want the same value. Only the first of them keeps asking.
INLINE double awaited_by_all(__global const double *place, __local double *passed, int side) {
    if (ITEM < side) passed[ITEM] = awaited(place);
    local_barrier();
    return passed[ITEM % side];
}

// The items of the first warp call this.
INLINE double value_of_item(int item, double value, __local double *values) {
    int2 words = as_int2(value);
    asm volatile("shfl.sync.idx.b32 %0, %0, %2, 31, -1; shfl.sync.idx.b32 %1, %1, %2, 31, -1;"
                 : "+r"(words.x), "+r"(words.y) : "r"(item));
    return as_double(words);
}
#else
// All items call this, for one item after another.
INLINE double value_of_item(int item, double value, __local double *values) {
    if (ITEM == item) values[item] = value;
    local_barrier();
    return values[item];
}

#define pass_on(place, value) *(place) = (value)
#define awaited(place) *(place)
#define awaited_by_all(place, passed, side) *(place)
#endif
