/* What one run writes to its folder: the plan, a record for each trial, and the trials' logs.
 *
 * Each writer has a name that no other has, and plans are named by their content. So writers
 * need no locks, and folders merge by copying. */
#ifndef ABLATE_STORE_TRIAL_WRITER_H
#define ABLATE_STORE_TRIAL_WRITER_H

#include "store/trial.h"

#include <ablate/plugin.h>
#include <jansson.h>

typedef struct trial_writer trial_writer;

/* Creates `folder` and its parents if need be. Close the writer whatever the outcome. */
ablate_status trial_writer_open(trial_writer **writer, const char *folder, ablate_error *error);
const char *trial_writer_name(const trial_writer *writer);
/* A path from the run folder, for the caller to free. Only its folder exists yet. */
char *trial_writer_name_log(const trial_writer *writer, const char *setting, const char *identity,
                            uint64_t seed);

/* Stores the plan atomically. `plan` is the planner's JSON with a string "identity" added to each
 * element of "settings"; other additions are kept too. The file also gets "format_version" and
 * "stored_at". Tables show the plan that was stored last. It takes the place of any that this
 * writer has stored before. */
ablate_status trial_writer_store_plan(trial_writer *writer, json_t *plan, ablate_error *error);

/* Appends one line with one write, so a kill loses at most this trial. `facts` is NULL or an object
 * of further text or boolean fields ("log", "kernels"). A zero `ended_at` means now, and no `host`
 * this one; metrics that are not finite are left out. After a failure, such as a full disk, no part
 * of the line stays. */
ablate_status trial_writer_append(trial_writer *writer, const trial_record *trial, json_t *facts,
                                  ablate_error *error);

/* Flushes new lines to the disk, at most every few seconds. Call it often, at times when waiting
 * for the disk holds nothing up. */
ablate_status trial_writer_sync(trial_writer *writer, ablate_error *error);

/* Flushes to the disk, and frees `writer` whatever the outcome. Accepts NULL. */
ablate_status trial_writer_close(trial_writer *writer, ablate_error *error);

#endif
