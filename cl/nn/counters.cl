// A run's counters, which stay on the device so that the host can queue many steps without waiting.
// The host reads their layout from here.
//
// Each member has two copies, because the groups of one launch cannot wait for each other. A pass reads
// LATEST and copies it to SEEN. The update or validation that follows reads SEEN and writes LATEST.

#include "common/real.cl"

enum { RUNNING, REACHED_TARGET, OUT_OF_PATIENCE, DIVERGED, CONVERGED, STALLED };
enum { LATEST, SEEN, COPIES };

typedef struct {
    long iteration, steps, best_iteration;
    int batch, stop;
    real last_loss, last_step_loss, epoch_loss, epoch_loss_carry, best_loss;
} Counters;

#define MEMBER ((size_t)get_group_id(1))
#define IS_LEADER (get_global_id(0) == 0)
