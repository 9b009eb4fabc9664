/* The trials and plans of run folders, in memory, with one record for each (identity, seed).
 *
 * Where a trial was recorded more than once, the earliest ok record counts, else the latest. So a
 * retry replaces a failure, and neither a second runner nor a second merge changes a result. */
#ifndef ABLATE_STORE_STORE_H
#define ABLATE_STORE_STORE_H

#include "store/trial.h"

#include <ablate/plugin.h>
#include <jansson.h>

typedef struct records_store records_store;

records_store *records_store_new(void);
void records_store_free(records_store *store);

/* Reads a run folder, which may be empty, absent or in use. Calling it again for the same folder
 * reads only what has been appended since. Torn lines are skipped. */
ablate_status records_read_folder(records_store *store, const char *folder, ablate_error *error);
/* Adds a copy of `trial`. */
void records_add(records_store *store, const trial_record *trial);

/* Trials, in the order of first sight. Pointers last until the store next changes. */
size_t records_count(const records_store *store);
const trial_record *records_at(const records_store *store, size_t index);
/* NULL if the trial has not been run. */
const trial_record *records_find(const records_store *store, const char *identity, uint64_t seed);

/* The stored plans, newest first, as a borrowed array. See store/stored_plan.h. */
const json_t *records_plans(const records_store *store);
/* The newest of those read from `folder`, or NULL. */
const json_t *records_newest_plan(const records_store *store, const char *folder);

/* How many whole lines and plan files were skipped as unreadable. */
size_t records_damaged(const records_store *store);

#endif
