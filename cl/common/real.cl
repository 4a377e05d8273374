// The number types of every kernel.
//
// Defines: DOUBLE (0 or 1), and VECTOR: the elements in a `vreal`, which is a plain `real` on a GPU.
// CAPABILITY is an NVIDIA GPU's compute capability, as in 90 for 9.0, and 0 on other devices. ITEM_REGISTERS counts
// the registers of 32 bits that a GPU has for an item.

#define JOIN_(a, b) a##b
#define JOIN(a, b) JOIN_(a, b)

#if DOUBLE
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define REAL double
#define R(literal) literal
#else
#define REAL float
#define R(literal) literal##f
#endif

typedef REAL real;
typedef JOIN(REAL, 4) real4;
#if VECTOR == 1
typedef real vreal;
#else
typedef JOIN(REAL, VECTOR) vreal;
#endif

// On AVX-512, LLVM splits vectors into 256-bit halves, and runs out of registers, in any function that neither passes
// a whole vector by value nor asks for whole ones.
#define WHOLE_VECTORS
#if defined(__x86_64__) && defined(__has_attribute)
#if __has_attribute(min_vector_width)
#undef WHOLE_VECTORS
#define WHOLE_VECTORS __attribute__((min_vector_width(512)))
#endif
#endif

#define OUT_OF_LINE static __attribute__((noinline)) WHOLE_VECTORS
// Tuned kernels pass their constants as arguments, and count on inlining to fold them in.
#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("unroll")
#define KEEP_LOOP _Pragma("unroll 1")
// Compilers move the loads of an unrolled loop to its top, for which some GPUs have too few registers.
#define HAS_FEW_REGISTERS (ITEM_REGISTERS < 128)
// A literal bound lets the compiler unroll before it knows `count`. Beware of an `else` after it.
#define FOR_UP_TO(i, count, bound) UNROLL for (int i = 0; i < (bound); i++) if (i < (count))

#define CEIL_DIV(a, b) (((a) + (b) - 1) / (b))

typedef union {
    vreal vector;
    real lane[VECTOR];
} Lanes;

INLINE real sum_of_lanes(vreal v) {
#if VECTOR == 16
    const JOIN(REAL, 8) v8 = v.lo + v.hi;
#elif VECTOR == 8
    const vreal v8 = v;
#endif
#if VECTOR >= 8
    const real4 v4 = v8.lo + v8.hi;
#elif VECTOR == 4
    const real4 v4 = v;
#endif
#if VECTOR >= 4
    return (v4.x + v4.z) + (v4.y + v4.w);
#elif VECTOR == 2
    return v.x + v.y;
#else
    return v;
#endif
}

// Unlike the built-in min, max, clamp and sign, these keep a NaN, so that divergence is seen.
INLINE vreal at_most(vreal x, real limit) { return x > limit ? (vreal)limit : x; }
INLINE vreal at_least(vreal x, real limit) { return x < limit ? (vreal)limit : x; }
INLINE vreal within(vreal x, real limit) { return at_least(at_most(x, limit), -limit); }
INLINE vreal sign_of(vreal x) { return x > R(0.0) ? (vreal)1 : x < R(0.0) ? (vreal)-1 : x; }

// Asks for `count` reals to be brought into the cache. OpenCL's own `prefetch` does nothing on PoCL.
INLINE void fetch_early(__global const real *values, int count) {
#if CAPABILITY
    for (int i = 0; i < count; i += 64 / sizeof(real))
        asm volatile("prefetch.global.L2 [%0];" : : "l"((size_t)(values + i)));
#elif defined(__clang__) && (defined(__x86_64__) || defined(__aarch64__))
    for (int i = 0; i < count; i += 64 / sizeof(real)) __builtin_prefetch((const void *)(size_t)(values + i), 0, 2);
#endif
}
