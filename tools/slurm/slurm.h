/* Slurm, through its own commands in PATH. */
#ifndef ABLATE_SLURM_SLURM_H
#define ABLATE_SLURM_SLURM_H

#include <ablate/plugin.h>

/* The most tasks that the site allows in an array; Slurm's default if it cannot be asked. */
size_t slurm_array_limit(void);

/* Gives the job's id, for the caller to free. sbatch's own complaints go to standard error; its
 * refusal, or its absence, is ABLATE_BAD_INPUT. */
ablate_status slurm_submit(char **job_id, const char *script_path, ablate_error *error);

#endif
