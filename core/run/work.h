/* What the workers of a run are to do, and where it goes. */
#ifndef ABLATE_RUN_WORK_H
#define ABLATE_RUN_WORK_H

#include "run/worker_pool.h"
#include "store/trial_writer.h"

typedef struct run_work {
    worker_pool *pool;
    queue *trials;
    const hash *identities;
    claims *locks;
    trial_writer *writer;
    double started_at, deadline; /* by `clock_seconds`; no trial starts after the second */
    save_request save;
    double checkpoint_every_s; /* 0: trials save none, but resume from those there are */
    void (*on_trial)(void *context, size_t setting); /* optional; called when one has ended */
    void *context;

    size_t trials_run;
    bool refused_checkpoint;
    strings solitary; /* the identities of settings that may not run beside others */
} run_work;

const plan_setting *work_setting(const run_work *self, size_t trial);
const char *work_identity(const run_work *self, size_t trial);
/* That of a job's trial number `which`, for the caller to free. NULL if it keeps none. */
char *work_checkpoint(const run_work *self, const job *shared, size_t which);

/* Sends the slot's current job to its worker. */
void work_send(run_work *self, size_t index);

/* Puts a finished job's trials on record, and tells the user of them. */

/* For the current job of that slot, with an outcome for each of its trials. */
ablate_status job_record(run_work *self, size_t index, const json_t *outcomes, double wall_s,
                         ablate_error *error);
/* Removes an empty log. NULL if the worker's last job wrote nothing. */
const char *job_kept_log(const run_work *self, const worker_state *done);

/* scheduler.c: the loop that keeps the workers busy, and decides whom a failure is held against.
 *
 * Trials that share a process fail together. So they are then run again, one at a time, and only
 * a failure there counts. */

/* Runs trials until the queue is empty, or the deadline has passed and none is under way. When a
 * signal or a refused checkpoint ends it, long trials get the time to save. */
ablate_status scheduler_drain(run_work *self, ablate_error *error);

#endif
