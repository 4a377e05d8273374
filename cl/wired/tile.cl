// A tile of rows in global memory, as the kernels that read their layers at run time keep it.
//
// It is `columns` vreals of rows, and holds values as [neuron][column].

#include "nn/pass.cl"
#include "common/group.cl"
#define ROW_SPACE __global
#define TARGET_SPACE __global
#include "nn/row_ops.cl"

#define PLACE(neuron) (tile + (size_t)(neuron) * columns)
#define ROW(neuron, width, column) ((Row){PLACE(neuron) + (column), width, columns})

INLINE void gather(__global vreal *values, __global const real *table, int width, Span span, int start, int rows) {
    FOR_SHARE(i, width * rows) ((__global real *)values)[i] = table[row_at(span, start + i % rows) * width + i / rows];
}

INLINE void gather_rows(__global vreal *inputs, int input_count, __global vreal *targets, int target_count,
                        __global vreal *row_weights, __global const real *x, __global const real *y, Span span,
                        int start, int rows) {
    gather(inputs, x, input_count, span, start, rows);
    gather(targets, y, target_count, span, start, rows);
    FOR_SHARE(i, rows) ((__global real *)row_weights)[i] = weight_at(span, start + i);
}

INLINE void scatter_outputs(__global real *y, __global const vreal *outputs, int width, Span span, int start,
                            int rows) {
    FOR_SHARE(i, min(rows, span.count - start) * width) {
        const int row = i / width, j = i - row * width;
        y[row_at(span, start + row) * width + j] = ((__global const real *)outputs)[j * rows + row];
    }
}
