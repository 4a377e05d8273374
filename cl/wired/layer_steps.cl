// Forward and backward steps through layers that are read from buffers at run time.
//
// Weights are in Encog's order. A group's items share out the values of a layer.

#include "wired/tile.cl"

// Places in scratch are counted in neurons. encogpy/engines/wired/layer_table.py fills it.
typedef struct {
    int inputs, outputs, kind, weights, from, to, sums;
} Layer;

INLINE void forward(Layer layer, real4 p, bool activated, __global const real *weights, __global vreal *tile,
                    int columns) {
    FOR_SHARE(i, layer.outputs * columns) {
        __global const real *incoming = weights + layer.weights + i / columns * (layer.inputs + 1);
        __global const vreal *inputs = PLACE(layer.from) + i % columns;
        vreal sum = incoming[layer.inputs];
        for (int k = 0; k < layer.inputs; k++) sum += incoming[k] * inputs[k * columns];
        PLACE(layer.sums)[i] = sum;
        PLACE(layer.to)[i] = activated ? activate(layer.kind, sum, p) : sum;
    }
    global_barrier();
    FOR_SHARE(column, activated && layer.kind == SOFTMAX ? columns : 0) softmax(ROW(layer.to, layer.outputs, column));
    global_barrier();
}

// Deltas lie `shift` neurons after the outputs that they belong to, and so replace them if that is 0.
INLINE void backward(Layer layer, Layer below, real4 p, __global const real *weights, __global vreal *tile,
                     int columns, int shift) {
    FOR_SHARE(i, layer.inputs * columns) {
        __global const real *outgoing = weights + layer.weights + i / columns;
        __global const vreal *deltas = PLACE(layer.to + shift) + i % columns;
        vreal sum = 0;
        for (int j = 0; j < layer.outputs; j++) sum += outgoing[j * (layer.inputs + 1)] * deltas[j * columns];
        if (below.kind == SOFTMAX) PLACE(below.sums)[i] = sum;
        else PLACE(below.to + shift)[i] =
            sum * derivative_at(below.kind, PLACE(needs_sum(below.kind) ? below.sums : below.to)[i], p);
    }
    global_barrier();
    FOR_SHARE(column, below.kind == SOFTMAX ? columns : 0)
        softmax_pull_back(ROW(below.to, below.outputs, column), ROW(below.sums, below.outputs, column),
                          ROW(below.to + shift, below.outputs, column));
    global_barrier();
}
