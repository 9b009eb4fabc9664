/* The loop that keeps a run's workers busy, and decides whom a failure is held against.
 *
 * Trials that share a process fail together. So they are then run again, one at a time, and only
 * a failure there counts. */
#ifndef ABLATE_RUN_SCHEDULER_H
#define ABLATE_RUN_SCHEDULER_H

#include "run/work.h"

/* Runs trials until the queue is empty, or the deadline has passed and none is under way. When a
 * signal or a refused checkpoint ends it, long trials get the time to save. */
ablate_status scheduler_drain(run_work *self, ablate_error *error);

#endif
