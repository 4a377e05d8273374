// What both mini-batch kernels build on.

#include "nn/pass.cl"
#include "common/group.cl"
#include "nn/batches.cl"
#include "encoders/embedding_formulas.cl"
