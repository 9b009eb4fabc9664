/* What each setting is compared with. */
#ifndef ABLATE_ANALYSIS_BASELINES_H
#define ABLATE_ANALYSIS_BASELINES_H

#include "analysis/results.h"

/* Sets `against_best`, and each setting's `rival_group`. */
void baselines_follow_plan(results *self);

/* Compares with this setting, with the same point of this arm, or with this value of an axis, in
 * place of the plan's choice. */
ablate_status baselines_choose(results *self, const char *name, ablate_error *error);

#endif
