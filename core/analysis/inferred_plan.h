/* Plans for trials that came without one, from a CSV or from bare record files. The design is read
 * off the names that the runner gives: "baseline", "no-tta+no-flip", "no-tta train.epochs=4". */
#ifndef ABLATE_ANALYSIS_INFERRED_PLAN_H
#define ABLATE_ANALYSIS_INFERRED_PLAN_H

#include "store/store.h"

/* Appends a plan for the trials that no stored plan knows, if there are any. Where a name has
 * several identities it takes the newest; with `older`, further plans take the rest. */
void add_inferred_plans(json_t *plans, const records_store *store, bool older);

#endif
