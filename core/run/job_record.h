/* Puts a finished job's trials on record, and tells the user of them. */
#ifndef ABLATE_RUN_JOB_RECORD_H
#define ABLATE_RUN_JOB_RECORD_H

#include "run/work.h"

/* For the current job of that slot, with an outcome for each of its trials. */
ablate_status job_record(run_work *self, size_t index, const json_t *outcomes, double wall_s,
                         ablate_error *error);
/* Removes an empty log. NULL if the worker's last job wrote nothing. */
const char *job_kept_log(const run_work *self, const worker_state *done);

#endif
