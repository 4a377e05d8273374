// What the two solvers of (A + diag(ridge))·x = b share. A is symmetric, and each member has its own ridge.
//
// A member's `system` is `size` rows of `stride` reals: the matrix, padded with the identity, and then from column
// `size` on the `width` columns of B, which is b or else the identity. Above the diagonal that becomes U, where the
// matrix is UᵀU, and B becomes U⁻ᵀB. If the matrix is not positive definite, x is not finite.
//
// Defines: SUM, the type in which the curvature was summed; and ENTRY(i, j), an element of `system`.

#include "common/group.cl"

#define SYSTEM_ARGUMENTS                                                                                    \
    const int count, __global const real *a, __global const real *ridge, const int width, __global const real *b, \
    const int size, const int stride, __global real *system, __global real *x
#define BEGIN_SYSTEM(member)            \
    ridge += (member) * count;          \
    system += (member) * size * stride; \
    x += (member) * size

#define RIGHT_SIDE(i, j) ((i) >= count || (j) >= width ? 0 : width == 1 ? b[i] : (i) == (j))
#define GIVEN(i, j)                                                    \
    ((j) >= size ? RIGHT_SIDE(i, (j) - size)                           \
     : (i) < count && (j) < count ? a[(i) * count + (j)] + ((i) == (j) ? ridge[i] : 0) : (i) == (j))

// Puts the sums of curvature_products.cl in order. A group takes a row.
GROUP_KERNEL gather_matrix(const int count, __global const int *places, __global const SUM *sums, __global real *a) {
    const int first = get_group_id(0) * count;
    FOR_SHARE(j, count) a[first + j] = sums[places[first + j]];
}

// If B was the identity, these are the diagonal of the inverse. An item takes a column.
GROUP_KERNEL sum_squares(SYSTEM_ARGUMENTS) {
    const int j = get_global_id(0);
    if (j >= count) return;
    real sum = 0;
    for (int i = j; i < count; i++) sum += ENTRY(i, size + j) * ENTRY(i, size + j);
    x[j] = sum;
}
