/* Keeps a run's journal: its phases, its machine and a log of what it said.
 *
 * Until the end it writes only in `run_log_tick`, so no trial waits for it, and a run that has
 * nothing to do leaves no file. A journal that cannot be saved does not stop the trials. */
#ifndef ABLATE_RUN_RUN_LOG_H
#define ABLATE_RUN_RUN_LOG_H

#include "base/progress.h"
#include "plan/plan.h"
#include "run/device_slots.h"
#include "store/trial.h"

typedef struct run_log run_log;

/* All is borrowed for the run log's life. */
typedef struct run_log_context {
    const plan *experiment;
    const device_slot_list *slots;
    const char *run_folder;
    progress *display;     /* what it says goes to the log */
    double started_at;     /* of the process, by `clock_seconds` */
    double sample_every_s; /* 0: never */
} run_log_context;

/* Call it before signals are caught. */
run_log *run_log_new(const run_log_context *context);
/* Names the journal after the writer of the trials. `sources` are the identities'. */
void run_log_name(run_log *self, const char *writer, const json_t *sources);
/* Ends the journal with `ending`, one line on how the run ended, and frees the run log. */
void run_log_close(run_log *self, const char *ending);

/* Takes any reply of the worker in that slot, or NULL. */
void run_log_hear(run_log *self, size_t slot_index, json_t *reply);
void run_log_count_trial(run_log *self, size_t slot_index, const trial_record *trial);
/* Call it often, while the workers are busy with trials. */
void run_log_tick(run_log *self);

/* The GPUs' mean power so far, as a share of their limit; NAN if too little is known. Only once. */
double run_log_power_share(run_log *self);

/* The first line of a journal of any kind, as a new object with no "devices" yet. */
json_t *run_log_heading(const char *kind, const plan *experiment, const json_t *sources,
                        double started_at);

#endif
