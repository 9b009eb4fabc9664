/* Writes to a run folder (see docs/formats.md):
 *
 *     plans/DIGEST.json     what a run set out to do
 *     trials/WRITER.jsonl   a line for each trial that one writer finished
 *
 * Each writer has a name that no other has, and plans are named by their content. So writers
 * need no locks, and folders merge by copying. */
#ifndef ABLATE_STORE_WRITER_H
#define ABLATE_STORE_WRITER_H

#include "store/trial.h"

#include <ablate/plugin.h>
#include <jansson.h>

typedef struct records_writer records_writer;

/* Creates `folder` and its parents if need be. */
ablate_status records_writer_open(records_writer **writer, const char *folder, ablate_error *error);
/* "20260131T120000Z-host-1a2b3c4d": safe in a file name, for logs too. */
const char *records_writer_name(const records_writer *writer);
/* Such a name, for the caller to free. */
char *records_new_writer_name(void);

/* Stores the plan atomically. `plan` is the planner's JSON with a string "identity" added to each
 * element of "settings"; other additions are kept too. The file also gets "format_version" and
 * "stored_at". Tables show the plan that was stored last. */
ablate_status records_store_plan(records_writer *writer, json_t *plan, ablate_error *error);

/* Appends one line with one write, so a kill loses at most this trial. `facts` is NULL or an object
 * of further text or boolean fields ("log", "kernels"). A zero `ended_at` means now; metrics that
 * are not finite are left out. After a failure, such as a full disk, no part of the line stays. */
ablate_status records_append(records_writer *writer, const trial_record *trial, json_t *facts,
                             ablate_error *error);

/* Flushes new lines to the disk, at most every few seconds. Call it often, at times when waiting
 * for the disk holds nothing up. */
ablate_status records_sync(records_writer *writer, ablate_error *error);

/* Flushes to the disk, and frees `writer` whatever the outcome. Accepts NULL. */
ablate_status records_writer_close(records_writer *writer, ablate_error *error);

#endif
