/* Keeps a run's journal: its phases, its machine and a log of what it said.
 *
 * Until the end it writes only in `recorder_tick`, so no trial waits for it, and a run that has
 * nothing to do leaves no file. A journal that cannot be saved does not stop the trials. */
#ifndef ABLATE_STORE_RUN_LOG_H
#define ABLATE_STORE_RUN_LOG_H

#include "plan/plan.h"
#include "store/trial.h"
#include "run/progress.h"
#include "run/device_slots.h"

typedef struct recorder recorder;

/* All is borrowed for the recorder's life. */
typedef struct recorder_context {
    const plan *experiment;
    const slot_list *slots;
    const char *run_folder;
    progress *display;     /* what it says goes to the log */
    double started_at;     /* of the process, by `clock_seconds` */
    double sample_every_s; /* 0: never */
} recorder_context;

/* Call it before signals are caught. */
recorder *recorder_new(const recorder_context *context);
/* Names the journal after the writer of the trials. `sources` are the identities'. */
void recorder_name(recorder *self, const char *writer, const json_t *sources);
/* Ends the journal with `ending`, one line on how the run ended, and frees the recorder. */
void recorder_close(recorder *self, const char *ending);

/* Takes any reply of the worker in that slot, or NULL. */
void recorder_hear(recorder *self, size_t slot_index, json_t *reply);
void recorder_count_trial(recorder *self, size_t slot_index, const trial_record *trial);
/* Call it often, while the workers are busy with trials. */
void recorder_tick(recorder *self);

/* The first line of a journal of any kind, as a new object with no "devices" yet. */
json_t *recorder_heading(const char *kind, const plan *experiment, const json_t *sources,
                         double started_at);
/* An element of "devices", from a worker's reply to "open". */
json_t *recorder_describe_device(const slot *own, const json_t *opened);

#endif
