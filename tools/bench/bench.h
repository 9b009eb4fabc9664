/* Times the ops of a training step and of inference. */
#ifndef ABLATE_BENCH_BENCH_H
#define ABLATE_BENCH_BENCH_H

#include "base/grid.h"
#include "bench/cases.h"
#include "bench/op_device.h"

/* Makes a table with a row for each op, which the caller frees. Each time is the median of
 * `repeats`, each from a cold cache. */
ablate_status bench_measure(grid **table, const op_device *ops, const network_shape *shape,
                            int repeats, ablate_error *error);

#endif
