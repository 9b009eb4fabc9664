/* [experiment], [select] and [minimum]: which seeds run, and how results are judged. */
#ifndef ABLATE_PLAN_RULES_H
#define ABLATE_PLAN_RULES_H

#include "plan/experiment_file.h"
#include "plan/plan.h"

/* Sets the plan's seeds, objective, selection and minimum. `seeds_flag` may be NULL. */
ablate_status rules_read(plan *self, const experiment_file *file, const char *seeds_flag,
                         ablate_error *error);

/* Sets a setting's `seeds` and `timeout_s`. `own` is a named setting's keys, or NULL. */
ablate_status rules_apply(plan_setting *setting, const plan *self, const experiment_file *file,
                          const overrides *draft, const overrides *own, ablate_error *error);

/* Once the settings are known: checks the rules against them, and picks the later stages' seeds. */
ablate_status rules_finish(plan *self, const registry *plugins, const experiment_file *file,
                           ablate_error *error);

#endif
