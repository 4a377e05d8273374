// What the formulas that encogpy/trace/opencl.py prints need beyond OpenCL's own functions.

#include "common/real.cl"

// What a comparison of two vreals gives.
#if VECTOR == 1
typedef int Truth;
#elif DOUBLE
typedef JOIN(long, VECTOR) Truth;
#else
typedef JOIN(int, VECTOR) Truth;
#endif

// Unlike fmax, it keeps a NaN.
INLINE vreal larger(vreal a, vreal b) { return (a < b) | (b != b) ? b : a; }

INLINE vreal logistic(vreal x) { return R(1.0) / (R(1.0) + exp(-x)); }

#if DOUBLE
#define quick_tanh tanh
#elif HALF
// The hardware's tanh is as exact as a half.
INLINE vreal quick_tanh(vreal x) {
    Lanes values = {x};
    UNROLL for (int i = 0; i < VECTOR; i++) asm("tanh.approx.f32 %0, %0;" : "+f"(values.lane[i]));
    return values.vector;
}
#else
// A rational fit, within 4e-7 of tanh relative to its value, and several times faster than the built-in.
INLINE vreal quick_tanh(vreal x) {
    // Past 9, where tanh rounds to 1, the quotient grows with x and is cut off at the end.
    const vreal u = at_most(x * x, 82.0f);
    const vreal above =
        (((1.338428909e-08f * u + 2.063582136e-05f) * u + 3.497457626e-03f) * u + 1.338268723e-01f) * u + 1.0f;
    const vreal below =
        (((7.790248499e-07f * u + 3.288517255e-04f) * u + 2.588436076e-02f) * u + 4.671600848e-01f) * u + 1.0f;
#if CAPABILITY
    // A quotient would take three more instructions, to care for a range that `below` never reaches.
    Lanes inverse = {below};
    UNROLL for (int i = 0; i < VECTOR; i++) asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(inverse.lane[i]));
    Lanes result = {x * above * inverse.vector};
#if CAPABILITY >= 86  // which has `within` as one instruction
    UNROLL for (int i = 0; i < VECTOR; i++) asm("min.NaN.xorsign.abs.f32 %0, %0, 0f3F800000;" : "+f"(result.lane[i]));
    return result.vector;
#else
    return within(result.vector, 1.0f);
#endif
#else
    return within(x * above / below, 1.0f);
#endif
}
#endif
