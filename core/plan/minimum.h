/* [minimum]: the figures of `ablate probe` that a machine must reach. */
#ifndef ABLATE_PLAN_MINIMUM_H
#define ABLATE_PLAN_MINIMUM_H

#include "plan/experiment_file.h"
#include "plan/plan.h"

/* Adds "minimum" to the plan's rules, if the file demands any. */
ablate_status minimum_read(plan *self, const experiment_file *file, ablate_error *error);

#endif
