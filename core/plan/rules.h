/* [experiment], [select] and [minimum]: which seeds run, and how results are judged. */
#ifndef ABLATE_PLAN_RULES_H
#define ABLATE_PLAN_RULES_H

#include "plan/experiment_file.h"
#include "plan/plan.h"

/* Sets the plan's seeds, selection and minimum. `seeds_flag` may be NULL. */
ablate_status rules_read(plan *self, const experiment_file *file, const char *seeds_flag,
                         ablate_error *error);

/* Sets a setting's `seeds` and `timeout_s`. Its section and its workload's may be NULL. */
ablate_status rules_apply(plan_setting *setting, const plan *self, const experiment_file *file,
                          const overrides *draft, const named_section *own,
                          const named_section *workload, ablate_error *error);

/* Once the settings are known: sets the objectives, checks the rules against the settings, and
 * picks the extra and fresh seeds. */
ablate_status rules_finish(plan *self, experiment_file *file, ablate_error *error);

#endif
