/* What a run writes to its folder: the plan, a record for each trial, and the trials' logs. */
#ifndef ABLATE_STORE_TRIAL_WRITER_H
#define ABLATE_STORE_TRIAL_WRITER_H

#include "plan/plan.h"
#include "store/trial.h"
#include "run/device_slots.h"

typedef struct ledger ledger;

typedef struct ledger_entry {
    const plan_setting *setting;
    const char *identity;
    uint64_t seed;
    json_t *outcome; /* see outcome.h */
    const slot *place;
    const json_t *opened; /* the worker's reply to "open" */
    const char *log;      /* from the run folder, or NULL */
    double wall_s;
} ledger_entry;

/* Creates the folder and stores the plan. Records count their seconds from `started_at`. */
ablate_status ledger_open(ledger **opened, const char *run_folder, json_t *stored_plan,
                          double started_at, ablate_error *error);
/* Flushes, and frees the ledger whatever the outcome. Accepts NULL. */
ablate_status ledger_close(ledger *self, ablate_error *error);

/* See `records_writer_name`. */
const char *ledger_writer(const ledger *self);

/* A path from the run folder, for the caller to free. Only its folder exists yet. */
char *ledger_name_log(const ledger *self, const char *setting, const char *identity, uint64_t seed);
/* Removes the log if nothing was written to it, and tells whether it stays. */
bool ledger_keep_log(const ledger *self, const char *log);

/* `written` is the record, which lives until the next call, and as long as the entry. */
ablate_status ledger_append(ledger *self, const ledger_entry *entry, trial_record *written,
                            ablate_error *error);
/* May wait for the disk, so call it while the workers are busy. */
ablate_status ledger_sync(ledger *self, ablate_error *error);

#endif
