/* Slurm, through its own commands in PATH. */
#ifndef ABLATE_SLURM_SLURM_H
#define ABLATE_SLURM_SLURM_H

#include "base/text.h"

#include <ablate/plugin.h>

/* The most tasks that the site allows in an array; Slurm's default if it cannot be asked. */
size_t slurm_array_limit(void);

/* `options` go on the command line too, or variables such as SBATCH_ACCOUNT would beat the
 * script's. Gives the job's id, for the caller to free. sbatch's own complaints go to standard
 * error; its refusal, or its absence, is ABLATE_BAD_INPUT. */
ablate_status slurm_submit(char **job_id, const char *script_path, const strings *options,
                           ablate_error *error);

/* The batch script of a job array in which each task runs one shard of an experiment. */

/* What each task asks of Slurm. NULL and 0 leave the site's default. */
typedef struct slurm_resources {
    const char *partition, *account, *gpus, *time, *memory;
    int64_t cpus;
} slurm_resources;

typedef struct slurm_job {
    const char *name;
    slurm_resources resources;
    strings more_options; /* for sbatch: --NAME or --NAME=VALUE */
    size_t tasks;
    size_t at_once; /* 0: no limit */
    /* Absolute. The first holds the frozen program and the tasks' logs. */
    const char *frozen_folder, *working_folder, *data_folder;
    strings arguments; /* of `ablate run`, all but --shard */
} slurm_job;

/* Neither sbatch nor the shell takes any of the job's text for more than text. What cannot be
 * written so, such as a line break in an option, is ABLATE_BAD_INPUT. `options` gets those of its
 * #SBATCH lines, for the caller to free. */
ablate_status slurm_write_script(text *script, strings *options, const slurm_job *job,
                                 ablate_error *error);

#endif
