// The gradient by an encoder's parameters, as `tasks` independent sums over the rows. The including file defines:
//
//     TASK_SUMS
//         The most parameters that one task serves.
//     int parameter_of(Encoder encoder, int task, int sum)
//         The parameter that one of a task's sums belongs to, or -1. Each parameter has exactly one.
//     void add_row(Encoder encoder, Reals x, Reals by_features, int task, real *sums)
//         Adds one row's terms to the task's sums.
//
// A group takes GROUP_TASKS tasks over one of the `parts` of the rows, which its slices share in a fixed order.

#include "layered/inputs_common.cl"

#define LANES (GROUP_SIZE < GROUP_TASKS ? GROUP_SIZE : GROUP_TASKS)
#define SLICES (GROUP_SIZE / LANES)
// Short sums keep their digits, and on a CPU their rows stay in the cache for the next task.
#define SEGMENT (128 * SLICES)

GROUP_KERNEL encoder_gradient(INPUT_ARGUMENTS, const int tasks, const int parts) {
    __local real slice_sums[GROUP_SIZE];
    BEGIN_INPUTS();
    const int part = (int)get_group_id(0) % parts, first_task = (int)get_group_id(0) / parts * GROUP_TASKS;
    const int share = CEIL_DIV(span.count, parts), start = min(part * share, span.count);
    const int stop = min(start + share, span.count);
    __global real *gradient = gradients + (MEMBER * parts + part) * packed_size + first_parameter;

    // A part with no rows still has to write its zeros.
    for (int top = start; top == start || top < stop; top += SEGMENT) {
        for (int turn = 0; turn < GROUP_TASKS; turn += LANES) {
            const int task = first_task + turn + ITEM % LANES, end_row = task < tasks ? min(top + SEGMENT, stop) : 0;
            real sums[TASK_SUMS] = {0};
            for (int row = top + ITEM / LANES; row < end_row; row += SLICES)
                add_row(encoder, X_OF(row), BY_FEATURES_OF(row), task, sums);
            UNROLL for (int s = 0; s < TASK_SUMS; s++) {
                slice_sums[ITEM] = sums[s];
                local_barrier();
                const int parameter = ITEM < LANES && task < tasks ? parameter_of(encoder, task, s) : -1;
                if (parameter >= 0) {
                    real sum = 0;
                    for (int slice = 0; slice < SLICES; slice++) sum += slice_sums[slice * LANES + ITEM];
                    gradient[parameter] = (top == start ? 0 : gradient[parameter]) + sum / DELTA_SCALE;
                }
                local_barrier();
            }
        }
    }
}
