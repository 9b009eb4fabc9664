/* `--jobs auto`: finds how many trials at a time pay on a device, and fit in its memory. */
#ifndef ABLATE_RUN_AUTO_JOBS_H
#define ABLATE_RUN_AUTO_JOBS_H

#include "run/worker_pool.h"

/* Starts as `{0}`. */
typedef struct auto_jobs {
    bool is_settled; /* else a round with more trials may yet raise the count */
} auto_jobs;

/* After the preflight, while the workers are idle. It doubles the slots on each device for as long
 * as a few steps of the first setting gain by it, but not beyond what `trials` can fill. */
ablate_status auto_jobs_tune(auto_jobs *self, worker_pool *pool, size_t trials,
                             ablate_error *error);

#endif
