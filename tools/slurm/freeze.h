/* Copies of all that a queued job must find as it was: a folder laid out like the program's own.
 *
 *     ablate, plugins/, modules/    the program, and every plugin that it can see now
 *     experiment.frozen.json        the experiment file and its parents
 *     job.sh                        the batch script
 *
 * Identities are made from content, so the copies' trials count as a local run's do. */
#ifndef ABLATE_SLURM_FREEZE_H
#define ABLATE_SLURM_FREEZE_H

#include "plan/plan.h"

#define FROZEN_EXPERIMENT "experiment" SNAPSHOT_SUFFIX
#define FROZEN_SCRIPT "job.sh"

typedef struct freezer {
    char *folder;    /* absolute */
    strings created; /* files and folders, in order */
} freezer;

/* Chooses a new folder within the run folder, and writes nothing yet. */
freezer freezer_for(const char *run_folder);
ablate_status freezer_fill(freezer *self, const plan *experiment, const registry *plugins,
                           const text *script, ablate_error *error);
/* Removes all that `freezer_fill` created. */
void freezer_undo(const freezer *self);
void freezer_free(freezer *self);

#endif
