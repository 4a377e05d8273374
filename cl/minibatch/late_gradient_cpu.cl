// Late gradients in minibatch_cpu.cl, which includes this file.
//
// For a wide layer and a small batch, each group's copy of the gradient costs more to write and to add up than to
// compute. So the pass keeps that layer's inputs and deltas instead, and the update multiplies them a piece at a time,
// as it comes to those weights. They lie in the scratch of a member's first group: the inputs as [slot][vector], and
// the deltas as [strip][slot][vector]. Each group has an equal share of the slots, with zeros where it has no row.
//
// Defines: PIECE_INPUTS, the height of a piece of a panel.

#define KEPT (scratch + SLOT_OF(0) * network->scratch_vectors)

// The slots of each group, for passes of up to so many rows. Only one that shares a launch with the update has any.
INLINE int slots_for(int rows, __global const Network *network) {
#ifdef PERSISTENT
    const int groups = get_num_groups(0), slots = CEIL_DIV(rows, groups);
    if (slots * groups <= network->slots) return slots;
#endif
    return 0;
}

// Fills `count` slots from `slot` on, with the tile's rows or else with zeros.
INLINE void keep_factors(Network net, Layer layer, Layer below, int slot, int count, bool has_rows,
                         __global const vreal *tile, __global vreal *kept) {
    KEEP_LOOP for (int i = 0; i < count; i++) {
        __global vreal *inputs = kept + layer.kept_inputs + (slot + i) * below.stride;
        KEEP_LOOP for (int v = 0; v * VECTOR < layer.inputs; v++)
            inputs[v] = has_rows ? tile[below.to + i * below.stride + v] : 0;
        KEEP_LOOP for (int s = 0; s < layer.strips; s++) {
            __global vreal *deltas = kept + layer.kept_deltas + (s * net.slots + slot + i) * layer.strip;
            KEEP_LOOP for (int v = 0; v < layer.strip; v++)
                deltas[v] = has_rows ? tile[layer.deltas + i * layer.stride + s * layer.strip + v] : 0;
        }
    }
}

// Where an update has come to. If they are late, the weights from `first` to `stop` have their gradient in the piece.
typedef struct {
    __global const Network *network;
    __global const Layer *layers;
    __global vreal *kept, *piece;
    int slots, first, stop;
    bool is_late;
} LateGradient;

// Goes on to the stretch of the weights that holds this vector.
INLINE LateGradient advanced(LateGradient late, int vector) {
    late.is_late = false, late.stop = INT_MAX;
    if (!late.slots || vector >= late.network->accumulated) return late;
    __global const Layer *layer = late.layers + late.network->layers;
    while (vector < layer->weights) layer--;
    const int width = layer->strip, panel = layer->height * width, strip = (vector - layer->weights) / panel;
    const int start = layer->weights + strip * panel, input = (vector - start) / width;
    const int inputs = min(PIECE_INPUTS, layer->inputs - input);
    late.stop = start + panel;
    if (!layer->kept_inputs || inputs <= 0) return late;

    late.is_late = true, late.first = start + input * width, late.stop = late.first + inputs * width;
    const Numbers from = {(__global const real *)(late.kept + layer->kept_inputs) + input, 1, layer[-1].stride * VECTOR};
    const Vectors deltas = {late.kept + layer->kept_deltas + strip * late.network->slots * width, width, 0};
    const Vectors piece = {late.piece, width, 0}, zeros = {late.kept, 0, 0};
    multiply(piece, zeros, false, from, deltas, inputs, late.slots, width, 1, zeros);
    return late;
}

// Moves the update on to this vector, and tells whether its gradient lies in the piece.
INLINE bool advance_to(LateGradient *late, int vector) {
    if (vector >= late->stop) *late = advanced(*late, vector);
    return late->is_late;
}

// For update.cl: where a group's update starts, and a vector's gradient, which is `sum` unless it is late.
#define LATE_GRADIENT(group)                                                                                     \
    ((LateGradient){network, layers, KEPT, scratch + SLOT_OF(group) * network->scratch_vectors + network->piece, \
                    slots_for(count, network) * (int)get_num_groups(0), 0, 0, false})
#define LATE_OR(late, vector, sum) (advance_to(&(late), vector) ? (late).piece[(vector) - (late).first] : (sum))
