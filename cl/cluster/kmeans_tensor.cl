// Assignment on tensor cores, for points short enough to stay in a warp's registers while all centres pass by.
//
// Products are of halves. For float32, each number is split into a high and a low half, and three products (all but
// low by low) keep its accuracy. A dot product may take its terms in any order, so a lane simply takes four
// neighbouring columns of each sixteen. kmeans_move.cl leaves the centres in `fragments` in the order in which lanes
// read them. The norms are padded with infinity to a multiple of 16.
//
// Defines: STEPS (sixteens of columns), BLOCKS (sixteens of points for a warp).

#include "cluster/kmeans.cl"
#include "common/tensor.cl"

#if HALF
typedef uint2 Fragment;
#else
typedef uint4 Fragment;
#endif

#define FOR_EACH(i, count) UNROLL for (int i = 0; i < (count); i++)

typedef struct {
    float score, cluster;
} Best;

INLINE void consider(Best *best, float score, float cluster) {
    if (score > best->score) *best = (Best){score, cluster};
}

// A point's scores lie in four neighbouring lanes.
INLINE int best_of_lanes(Best leader) {
    FOR_EACH(round, 2) {
        const Best other = {from_lane(leader.score, 1 << round), from_lane(leader.cluster, 1 << round)};
        if (other.score > leader.score || (other.score == leader.score && other.cluster < leader.cluster))
            leader = other;
    }
    return leader.cluster;
}

GROUP_KERNEL assign_tensor(ASSIGN_ARGUMENTS, __global const Fragment *fragments) {
    __local real scratch[GROUP_SIZE];
    if (state->stop) return;
    bool changed = false;
    const int rows = 16 * BLOCKS, all_rows = get_num_groups(0) * WARPS * rows;
    KEEP_LOOP for (int start = (get_group_id(0) * WARPS + WARP) * rows; start < count; start += all_rows) {
        Block high[BLOCKS][STEPS], low[BLOCKS][STEPS];
        Best best[BLOCKS][2];
        FOR_EACH(b, BLOCKS) FOR_EACH(s, STEPS) {
            // Past the width any finite value will do, since the centres are 0 there.
            const int row = start + 16 * b + LANE / 4, lane_column = 16 * s + LANE % 4 * 4;
            const int column = s < STEPS - 1 ? lane_column : min(lane_column, width - 4);
            const float4 upper = load_stored(POINT(row) + column), lower = load_stored(POINT(row + 8) + column);
            const Sums values = (Sums)(upper.xy, lower.xy, upper.zw, lower.zw);
            high[b][s] = to_block(values);
            low[b][s] = to_block(values - from_block(high[b][s]));
        }
        FOR_EACH(b, BLOCKS) FOR_EACH(side, 2) best[b][side] = (Best){-INFINITY, 0};

        KEEP_LOOP for (int first = 0; first < clusters; first += 16) {
            float4 sums[2][BLOCKS];
            FOR_EACH(e, 2) FOR_EACH(b, BLOCKS)
                sums[e][b] = -((__global const float2 *)norms)[first / 2 + 4 * e + LANE % 4].xyxy;
            FOR_EACH(s, STEPS) {
                Fragment right[2];
                FOR_EACH(e, 2) right[e] = (fragments + first * 4 * STEPS + LANE)[(e * STEPS + s) * 32];
#define ADD(left, part) \
    FOR_EACH(e, 2) FOR_EACH(b, BLOCKS) sums[e][b] = add_half_product(sums[e][b], left[b][s], right[e].part)
                ADD(high, xy);
#if !HALF
                ADD(low, xy);
                ADD(high, zw);
#endif
            }
            FOR_EACH(e, 2) FOR_EACH(b, BLOCKS) {
                const float cluster = first + 8 * e + LANE % 4 * 2;
                consider(&best[b][0], sums[e][b].x, cluster), consider(&best[b][0], sums[e][b].y, cluster + 1);
                consider(&best[b][1], sums[e][b].z, cluster), consider(&best[b][1], sums[e][b].w, cluster + 1);
            }
        }
        FOR_EACH(b, BLOCKS) {
            const int upper = best_of_lanes(best[b][0]), lower = best_of_lanes(best[b][1]);
            const int row = start + 16 * b + LANE / 4 + LANE % 2 * 8;
            if (LANE % 4 < 2 && row < count) changed |= relabel(labels, row, LANE % 2 ? lower : upper);
        }
    }
    note_change(changed, state, scratch);
}
