// The steps of k-means that do not assign: moving the centres, stopping, and distances for the starts.
//
// Defines: LANES, the columns that a group works on at once; STEPS, if the centres are wanted as the fragments of
// kmeans_tensor.cl, and else 0.

#include "cluster/kmeans.cl"

// Leaves a centre's value where the tensor cores read it, and returns it as they will see it.
INLINE real pack(real value, __global half *packed, int cluster, int j, int width) {
#if STEPS || HALF
    const int lane = (cluster / 8 * STEPS + j / 16) * 32 + cluster % 8 * 4 + j % 16 / 4;
    const int place = STEPS ? lane * (HALF ? 4 : 8) + j % 4 : cluster * width + j;
    vstore_half(value, place, packed);
    const real high = vload_half(place, packed);
    if (HALF) return high;
    vstore_half(value - high, place + 4, packed);
#endif
    return value;
}

// A group moves one centre to the mean of its points. With no parts, it only prepares the centre for assignment.
GROUP_KERNEL move_centres(__global real *centres, __global real *previous, const int dimensions, const int width,
                          __global const State *state, __global real *norms, __global half *packed, const int parts,
                          __global const real *sums, __global const real *masses, __global real *mass_and_shift) {
    __local real scratch[GROUP_SIZE];
    if (state->stop) return;
    const int cluster = get_group_id(0), clusters = get_num_groups(0);
    real mass = 0, shift = 0, norm = 0;
    for (int part = ITEM; part < parts; part += GROUP_SIZE) mass += masses[part * clusters + cluster];
    mass = group_sum(mass, scratch);
    for (int first = 0; first < dimensions; first += LANES) {
        const int j = first + ITEM % LANES;
        real sum = 0;
        _Pragma("unroll 8")
        for (int part = j < dimensions ? ITEM / LANES : parts; part < parts; part += GROUP_SIZE / LANES)
            sum += sums[(size_t)(part * clusters + cluster) * width + j];
        scratch[ITEM] = sum;
        local_barrier();
        if (ITEM < LANES && j < dimensions) {
            for (int i = LANES; i < GROUP_SIZE; i += LANES) sum += scratch[ITEM + i];
            const real before = centres[cluster * width + j], after = mass > 0 ? before + sum / mass : before;
            previous[cluster * width + j] = before, centres[cluster * width + j] = after;
            const real seen = pack(after, packed, cluster, j, width);
            shift += (after - before) * (after - before), norm += seen * seen;
        }
        local_barrier();
    }
    shift = group_sum(shift, scratch), norm = group_sum(norm, scratch);
    if (ITEM > 0) return;
    norms[cluster] = norm / 2, mass_and_shift[cluster] = mass, mass_and_shift[clusters + cluster] = shift;
}

// One group ends an iteration.
GROUP_KERNEL judge(__global State *state, const int clusters, __global const real *mass_and_shift,
                   __global const real *tolerance) {
    __local real scratch[GROUP_SIZE];
    real empty = 0, shift = 0;
    FOR_SHARE(i, clusters) empty += mass_and_shift[i] == 0, shift += mass_and_shift[clusters + i];
    empty = group_sum(empty, scratch), shift = group_sum(shift, scratch);
    if (ITEM > 0 || state->stop) return;
    state->stop = empty > 0 ? EMPTY_CLUSTER : !state->changed || shift <= *tolerance ? CONVERGED : RUNNING;
    state->iterations++, state->changed = 0;
}

// The reference implementations are in encogpy/cluster/lloyd.py.
#define BLOCK_ROWS 1024
#define MOST_TRIALS 8

// Squared distances, as [trial][point], and their weighted sums over each group's block of points. They are to each of
// the `clusters` centres, but at most those of the earlier trial `kept`, if that is not negative. With `by_label`,
// there is one trial: a point's own centre.
GROUP_KERNEL measure(POINT_ARGUMENTS, const int by_label, const int kept, __global real *distances,
                     __global real *block_sums) {
    __local real scratch[GROUP_SIZE];
    const int start = get_group_id(0) * BLOCK_ROWS, trials = by_label ? 1 : clusters;
    real totals[MOST_TRIALS] = {0};
    Lanes columns;
    UNROLL for (int i = 0; i < VECTOR; i++) columns.lane[i] = i;
    FOR_SHARE(i, min(BLOCK_ROWS, count - start)) {
        const int row = start + i;
        __global const vreal *trial_centre = (__global const vreal *)CENTRE(by_label ? labels[row] : 0);
        vreal sums[MOST_TRIALS] = {0};
        KEEP_LOOP for (int j = 0; j < stride; j += VECTOR, trial_centre++) {
            const vreal x = columns.vector < (real)(stride - j) ? load_part(POINT(row) + j) : (vreal)0;
            FOR_UP_TO(t, trials, MOST_TRIALS) {
                const vreal difference = x - trial_centre[t * (width / VECTOR)];
                sums[t] += difference * difference;
            }
        }
        const real limit = kept < 0 ? INFINITY : distances[kept * count + row], weight = WEIGHT(row);
        FOR_UP_TO(t, trials, MOST_TRIALS) {
            const real distance = sum_of_lanes(sums[t]), least = distance < limit ? distance : limit;
            distances[t * count + row] = least, totals[t] += weight * least;
        }
    }
    UNROLL for (int t = 0; t < MOST_TRIALS; t++) {
        const real total = group_sum(totals[t], scratch);
        if (ITEM == 0) block_sums[get_group_id(0) * MOST_TRIALS + t] = total;
    }
}
