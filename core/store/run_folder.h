/* The layout of a run folder, which nothing outside store/ knows. docs/formats.md describes it.
 * A returned `char *` is the caller's to free. */
#ifndef ABLATE_STORE_RUN_FOLDER_H
#define ABLATE_STORE_RUN_FOLDER_H

#include "base/text.h"

#include <ablate/plugin.h>

typedef enum run_folder_part {
    RUN_PLANS,       /* DIGEST.json: what a run set out to do */
    RUN_TRIALS,      /* WRITER.jsonl: a line for each trial that one writer finished */
    RUN_JOURNALS,    /* WRITER.jsonl, .log, .gpu.csv */
    RUN_LOGS,        /* WRITER/TRIAL.log */
    RUN_SAVED,       /* TRIAL.safetensors and the like */
    RUN_CHECKPOINTS, /* IDENTITY-seedN.checkpoint */
    RUN_SLURM,       /* SUBMISSION/: the frozen copies that a job runs */
} run_folder_part;

bool run_folder_exists(const char *folder);
/* With the folders above it. It exists from then on. */
ablate_status run_folder_create(const char *folder, ablate_error *error);

/* A file or folder in that part. With "" for `folder`, the path starts in the run folder. */
__attribute__((format(printf, 3, 4))) char *
run_folder_path(const char *folder, run_folder_part part, const char *format, ...);
/* The paths of a part's files with that ending, sorted. A missing part has none; one that cannot be
 * listed is a failure. */
ablate_status run_folder_list(strings *paths, const char *folder, run_folder_part part,
                              const char *ending, ablate_error *error);
/* Removes the file or folder at `path` in `folder` if it is empty, and tells whether it stays. */
bool run_folder_keep(const char *folder, const char *path);

/* "20260131T120000Z-host-1a2b3c4d": a name that no other writer has. */
char *run_folder_new_writer(void);

#endif
