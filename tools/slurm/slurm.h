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

#endif
