/* The workers of a run, and the loop that keeps them busy, records what they finish and replaces
 * those that die.
 *
 * A function here that is interrupted by a signal returns ABLATE_FAILED; see `crew_signal`. */
#ifndef ABLATE_RUN_SCHEDULER_H
#define ABLATE_RUN_SCHEDULER_H

#include "run/fingerprints.h"
#include "store/trial_writer.h"
#include "run/progress.h"
#include "run/queue.h"
#include "store/run_log.h"

typedef struct crew crew;

/* All is borrowed for the crew's life. */
typedef struct crew_context {
    const plan *experiment;
    slot_list *slots;
    const char *kernels;
    const char *run_folder;
    fingerprints *files;
    progress *display;
    recorder *journal;
} crew_context;

/* What the workers are to do, and where it goes. */
typedef struct crew_work {
    queue *trials;
    const hash *identities;
    claims *locks;
    ledger *book;
    double deadline; /* by `clock_seconds`: no trial starts after it */
    save_request save;
    double checkpoint_every_s; /* 0: trials save none, but resume from those there are */
    const json_t *sources;     /* of the identities */
} crew_work;

/* Starts a worker in each slot, and returns without waiting for them. */
ablate_status crew_start(crew **started, const crew_context *context, ablate_error *error);
/* Ends the workers, and all that they started. Accepts NULL. */
void crew_free(crew *self);

/* Waits until every worker has its device. The first to answer tells what an open-ended list of
 * slots stands for, and more workers start then; of such devices, one that works is enough. From
 * here on, signals are caught. */
ablate_status crew_await_devices(crew *self, ablate_error *error);
/* Text that a worker gave about its device: "backend", "device" or "kernels". NULL if the plan has
 * no use for the built-in trainer. */
const char *crew_device_fact(const crew *self, const char *name);
/* The type of each device in use, under which it is priced. */
strings crew_device_types(const crew *self);

/* Has each worker set up each setting once, and stops at the first that is refused. A setting that
 * crashes or hangs here is passed over: its trials will record that. */
ablate_status crew_preflight(crew *self, ablate_error *error);

/* Runs trials until the queue is empty, or the deadline has passed and none is under way. When a
 * signal or a refused checkpoint ends it, long trials get the time to save. */
ablate_status crew_drain(crew *self, const crew_work *work, ablate_error *error);
size_t crew_trials_run(const crew *self);

/* The signal that interrupted the run, or 0. */
int crew_signal(crew *self);

#endif
