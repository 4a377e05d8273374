// Least squares by Householder's QR, which unlike the normal equations does not square the condition number.
//
// Scratch holds a and b, row-major, and then each of their columns' scales and a column of R's inverse.

#include "linalg/systems.cl"

// A column is its first slot and the distance between its rows.
#define AT(column, i) SLOT((column).x + (i) * (column).y)
#define COLUMN(j) ((j) < unknowns ? (int2)(j, unknowns) : (int2)(b_at + (j) - unknowns, sides))
#define A(i, j) SLOT((i) * unknowns + (j))
#define SCALE(j) SLOT(scales_at + (j))
#define INVERSE(i) SLOT(scales_at + unknowns + sides + (i))

// Summed in runs, so that a long column's rounding stays below what counts as singular.
INLINE vreal dot_from(__global const vreal *scratch, int2 u, int2 v, int first, int rows) {
    vreal total = 0;
    for (; first < rows; first += 64) {
        vreal sum = 0;
        for (int i = first; i < min(first + 64, rows); i++) sum += AT(u, i) * AT(v, i);
        total += sum;
    }
    return total;
}

// Scales a column to length 1, in two steps so that no square overflows, and returns the length that it had.
INLINE vreal normalise(__global vreal *scratch, int2 column, int rows) {
    vreal largest = 0;
    for (int i = 0; i < rows; i++) largest = fabs(AT(column, i)) > largest ? fabs(AT(column, i)) : largest;
    largest = largest > R(0.0) ? largest : (vreal)1;
    for (int i = 0; i < rows; i++) AT(column, i) /= largest;
    const vreal length = at_least(sqrt(dot_from(scratch, column, column, 0, rows)), 1), factor = R(1.0) / length;
    for (int i = 0; i < rows; i++) AT(column, i) *= factor;
    return largest * length;
}

// Solves R's leading `size` rows in place.
INLINE void substitute(__global vreal *scratch, int unknowns, int2 column, int size) {
    for (int i = size - 1; i >= 0; i--) {
        vreal rest = AT(column, i);
        for (int j = i + 1; j < size; j++) rest -= A(i, j) * AT(column, j);
        AT(column, i) = rest / A(i, i);
    }
}

// A system is sound if the squares of R's inverse sum to less than `limit`. Its diagonal alone can hide a singularity.
GROUP_KERNEL least_squares(SYSTEM_ARGUMENTS, __global const real *a, __global const real *b, __global real *x,
                           const int rows, const int unknowns, const int sides, __global const real *limit) {
    BEGIN_SYSTEMS();
    const int b_at = rows * unknowns, scales_at = b_at + rows * sides;
    FOR_SYSTEMS(first) {
        load_systems(scratch, a, rows * unknowns, first, count);
        load_systems(&SLOT(b_at), b, rows * sides, first, count);
        for (int j = 0; j < unknowns + sides; j++) SCALE(j) = normalise(scratch, COLUMN(j), rows);

        vreal inverse_squares = 0;
        for (int j = 0; j < unknowns; j++) {
            const int2 pivot = COLUMN(j), inverse = (int2)(scales_at + unknowns + sides, 1);
            const vreal length = sqrt(dot_from(scratch, pivot, pivot, j, rows));
            const vreal diagonal = A(j, j) > R(0.0) ? -length : length;
            A(j, j) -= diagonal;
            const vreal factor = R(1.0) / (diagonal * A(j, j));
            for (int k = j + 1; k < unknowns + sides; k++) {
                const int2 other = COLUMN(k);
                const vreal along = factor * dot_from(scratch, pivot, other, j, rows);
                for (int i = j; i < rows; i++) AT(other, i) += along * AT(pivot, i);
            }
            A(j, j) = diagonal;
            for (int i = 0; i <= j; i++) INVERSE(i) = (real)(i == j);
            substitute(scratch, unknowns, inverse, j + 1);
            inverse_squares += dot_from(scratch, inverse, inverse, 0, j + 1);
        }
        for (int side = unknowns; side < unknowns + sides; side++) {
            substitute(scratch, unknowns, COLUMN(side), unknowns);
            for (int i = 0; i < unknowns; i++) AT(COLUMN(side), i) *= SCALE(side) / SCALE(i);
        }
        store_systems(x, ok, &SLOT(b_at), unknowns * sides, first, count, FLAG(inverse_squares < *limit));
    }
}
