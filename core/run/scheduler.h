/* The workers of a run, and the loop that keeps them busy, records what they finish and replaces
 * those that die.
 *
 * A function here that is interrupted by a signal returns ABLATE_FAILED; see `scheduler_signal`. */
#ifndef ABLATE_RUN_SCHEDULER_H
#define ABLATE_RUN_SCHEDULER_H

#include "base/progress.h"
#include "run/fingerprints.h"
#include "run/queue.h"
#include "run/run_log.h"
#include "store/trial_writer.h"

typedef struct scheduler scheduler;

/* All is borrowed for the scheduler's life. */
typedef struct scheduler_context {
    const plan *experiment;
    device_slot_list *slots;
    const char *kernels;
    const char *run_folder;
    fingerprints *files;
    progress *display;
    run_log *journal;
    registry *plugins;
} scheduler_context;

/* What the workers are to do, and where it goes. */
typedef struct scheduler_work {
    queue *trials;
    const hash *identities;
    claims *locks;
    trial_writer *writer;
    double started_at, deadline; /* by `clock_seconds`; no trial starts after the second */
    save_request save;
    double checkpoint_every_s; /* 0: trials save none, but resume from those there are */
    const json_t *sources;     /* of the identities */
    void (*on_trial)(void *context, size_t setting); /* optional; called when one has ended */
    void *context;
} scheduler_work;

/* Starts a worker in each slot, and returns without waiting for them. */
ablate_status scheduler_start(scheduler **started, const scheduler_context *context,
                              ablate_error *error);
/* Ends the workers, and all that they started. Accepts NULL. */
void scheduler_free(scheduler *self);

/* Waits until every worker has its device. The first to answer tells what an open-ended list of
 * slots stands for, and more workers start then; of such devices, one that works is enough. From
 * here on, signals are caught. */
ablate_status scheduler_await_devices(scheduler *self, ablate_error *error);
/* Text that a worker gave about its device: "backend", "device" or "kernels". NULL if the plan has
 * no use for the built-in trainer. */
const char *scheduler_device_fact(const scheduler *self, const char *name);
/* The type of each device in use, under which it is priced. */
strings scheduler_device_types(const scheduler *self);

/* Has each worker set up each setting once, and stops at the first that is refused. A setting that
 * crashes or hangs here is passed over: its trials will record that. */
ablate_status scheduler_preflight(scheduler *self, ablate_error *error);

/* Runs trials until the queue is empty, or the deadline has passed and none is under way. When a
 * signal or a refused checkpoint ends it, long trials get the time to save. */
ablate_status scheduler_drain(scheduler *self, const scheduler_work *work, ablate_error *error);
size_t scheduler_trials_run(const scheduler *self);

/* The signal that interrupted the run, or 0. */
int scheduler_signal(scheduler *self);

#endif
