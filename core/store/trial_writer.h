/* What a run writes to its folder: the plan, a record for each trial, and the trials' logs. */
#ifndef ABLATE_STORE_TRIAL_WRITER_H
#define ABLATE_STORE_TRIAL_WRITER_H

#include "plan/plan.h"
#include "run/device_slots.h"
#include "store/trial.h"

typedef struct trial_writer trial_writer;

typedef struct trial_writer_entry {
    const plan_setting *setting;
    const char *identity;
    uint64_t seed;
    json_t *outcome; /* see outcome.h */
    const device_slot *place;
    const json_t *opened; /* the worker's reply to "open" */
    const char *log;      /* from the run folder, or NULL */
    double wall_s;
} trial_writer_entry;

/* Creates the folder and stores the plan. Records count their seconds from `started_at`. */
ablate_status trial_writer_open(trial_writer **opened, const char *run_folder, json_t *stored_plan,
                                double started_at, ablate_error *error);
/* Flushes, and frees the trial writer whatever the outcome. Accepts NULL. */
ablate_status trial_writer_close(trial_writer *self, ablate_error *error);

/* See `records_writer_name`. */
const char *trial_writer_name(const trial_writer *self);

/* A path from the run folder, for the caller to free. Only its folder exists yet. */
char *trial_writer_name_log(const trial_writer *self, const char *setting, const char *identity,
                            uint64_t seed);
/* Removes the log if nothing was written to it, and tells whether it stays. */
bool trial_writer_keep_log(const trial_writer *self, const char *log);

/* `written` is the record, which lives until the next call, and as long as the entry. */
ablate_status trial_writer_append(trial_writer *self, const trial_writer_entry *entry,
                                  trial_record *written, ablate_error *error);
/* May wait for the disk, so call it while the workers are busy. */
ablate_status trial_writer_sync(trial_writer *self, ablate_error *error);

#endif
