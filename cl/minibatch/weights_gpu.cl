// The steps of the second phase of minibatch_gpu.cl, which includes this file, around its products.
//
// A unit of work is one tile of a layer's gradient, over one part of the rows. A tile is BLOCK quads of inputs by 8 of
// outputs, and those at the top of a layer have its biases too.

#define TILE_QUADS 8
// The most quads that an item settles at once.
#define MOST_SETTLED 5

// `inputs` is 0 for the encoder's parameters. `corner` is the tile's first quad of outputs and of inputs.
typedef struct {
    Layer layer;
    int from, inputs, part, start, stop;
    int2 corner;
} Unit;

// Neighbouring units share their operands.
INLINE Unit unit_at(int number, Network net, __local const Layer *layers, int parts, int rows) {
    Unit unit = {.part = parts > 1 ? number / net.tiles : 0};
    const int index = number - unit.part * net.tiles;
    int l = 1;
    while (l <= net.layers && index >= layers[l + 1].first_tile) l++;
    unit.layer = layers[l], unit.from = layers[l - 1].to, unit.inputs = l > net.layers ? 0 : layers[l - 1].quads;
    const int across = CEIL_DIV(unit.layer.quads, TILE_QUADS), down = max(1, CEIL_DIV(unit.inputs, BLOCK));
    unit.corner = cell_of(index - unit.layer.first_tile, across, down) * (int2)(TILE_QUADS, BLOCK);
    rows = !unit.layer.learns ? 0 : unit.inputs ? rows : CEIL_DIV(rows, ROWS);
    const int length = parts > 1 ? CEIL_DIV(rows, parts) : rows;
    unit.start = unit.part * length, unit.stop = min(rows, unit.start + length);
    return unit;
}

// Where a quad of a tile lies among the weights, or -1 if it is past the layer's edge. The biases are its last input.
INLINE int place_in(Unit unit, int input, int quad) {
    const bool is_bias = input == 4 * BLOCK;
    input = is_bias ? 4 * unit.inputs : 4 * unit.corner.y + input, quad += unit.corner.x;
    const bool is_there = quad < unit.layer.quads && (is_bias ? unit.corner.y == 0 : input < 4 * unit.inputs);
    return is_there ? unit.layer.weights + input * unit.layer.quads + quad : -1;
}

#ifdef RULE
// All that moves a member's weights. `shares` has 32 partial sums of the loss and the penalty, in turn.
typedef struct {
    __global vreal *weights, *previous, *state;
    __global matrix_real *matrices;
    __global const Roles *roles;
    int vectors;
    bool is_step;
    __local const Settings *settings;
    __local const Decision *planned;
    __local const Counters *now;
    __local const real4 *shares;
    vreal penalty;
} Mover;

INLINE Decision decision_of(const Mover *mover, const Settings *settings) {
    Decision decision = *mover->planned;
    real4 sums = 0;
    UNROLL for (int i = 0; i < 16; i++) sums += mover->shares[i];
    decide(&decision, mover->now->last_step_loss, settings, sums.x + sums.z, sums.y + sums.w);
    return decision;
}

#if CAPABILITY
INLINE void fetch_near(__global const void *value) { asm volatile("prefetch.global.L1 [%0];" : : "l"((size_t)value)); }
#else
INLINE void fetch_near(__global const void *value) {}
#endif

// Asks for what `settle` will load.
INLINE void expect(const Mover *mover, int at) {
    if (at < 0) return;
    fetch_near(mover->weights + at), fetch_near(mover->roles + at);
    UNROLL for (int s = 0; s < RULE_STATES; s++) fetch_near(mover->state + s * (size_t)mover->vectors + at);
}

// Moves `count` quads of weights by their gradients. Their loads are in flight together.
INLINE void settle(Mover *mover, int part, const int *places, const vreal *sums, const int count) {
#define FOR_PLACES(i) FOR_UP_TO(i, count, MOST_SETTLED) if (places[i] >= 0)
#define STATE(s, i) mover->state[s * (size_t)mover->vectors + places[i]]
    Roles roles[MOST_SETTLED] = {0};
    vreal weights[MOST_SETTLED] = {0}, state[MOST_SETTLED][RULE_STATES + 1] = {0};
    FOR_PLACES(i) {
        roles[i] = mover->roles[places[i]], weights[i] = mover->weights[places[i]];
        UNROLL for (int s = 0; s < RULE_STATES; s++) state[i][s] = STATE(s, i);
    }
    const Settings settings = *mover->settings;
    const Decision decision = decision_of(mover, &settings);
    FOR_PLACES(i) {
        const vreal role = roles_as_reals(roles[i]);
        if (mover->is_step && decision.stop == RUNNING) {
            mover->previous[places[i]] = weights[i];
            weights[i] = moved_weight(weights[i], role, sums[i], state[i], &decision, &settings);
            mover->weights[places[i]] = weights[i];
            UNROLL for (int s = 0; s < RULE_STATES; s++) STATE(s, i) = state[i][s];
        }
        mover->penalty += penalty_of(weights[i], role, &settings);
#if HALF_WEIGHTS
        store_half_quad((__global uint2 *)mover->matrices + places[i], weights[i]);
#endif
    }
#undef FOR_PLACES
#undef STATE
}
#else
// Without a rule, the gradients are stored.
typedef struct {
    __global vreal *gradients;
    int vectors;
} Mover;

INLINE void expect(const Mover *mover, int at) {}

INLINE void settle(Mover *mover, int part, const int *places, const vreal *sums, const int count) {
    FOR_UP_TO(i, count, MOST_SETTLED)
        if (places[i] >= 0) mover->gradients[part * (size_t)mover->vectors + places[i]] = sums[i];
}
#endif
