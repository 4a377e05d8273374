// Products in float64 on NVIDIA's tensor cores, through inline PTX. They need compute capability 9.0.
//
// An operand is a warp's 16 lines by 8 of the depth. Lane l holds lines 2·(l / 4) and the next, first at one depth and
// then at another. Which two are its own does not matter, if they go by l % 4 and both operands agree.

#include "common/real.cl"

// A warp's 16 by 16 sums, in two halves: the even columns and the odd ones.
typedef struct {
    double4 even, odd;
} DoubleSums;

INLINE double4 add_half_of_product(double4 sums, double4 a, double2 b) {
    asm("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+d"(sums.x), "+d"(sums.y), "+d"(sums.z), "+d"(sums.w)
        : "d"(a.x), "d"(a.y), "d"(a.z), "d"(a.w), "d"(b.x), "d"(b.y));
    return sums;
}

// sums + a·bᵀ
INLINE DoubleSums add_double_product(DoubleSums sums, double4 a, double4 b) {
    return (DoubleSums){add_half_of_product(sums.even, a, b.xz), add_half_of_product(sums.odd, a, b.yw)};
}

// Lane l has quad l % 4 of row 2·(l / 4), and the same of the row after.
INLINE double4 upper_quad(DoubleSums sums) { return (double4)(sums.even.x, sums.odd.x, sums.even.y, sums.odd.y); }
INLINE double4 lower_quad(DoubleSums sums) { return (double4)(sums.even.z, sums.odd.z, sums.even.w, sums.odd.w); }
