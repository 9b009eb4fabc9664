/* Plans for trials that came without one, from a table or from bare record files. The design is
 * read off the names that the runner gives: "baseline", "no-tta+no-flip", "no-tta train.epochs=4".
 */
#ifndef ABLATE_ANALYSIS_INFERRED_PLAN_H
#define ABLATE_ANALYSIS_INFERRED_PLAN_H

#include "plan/plan.h"
#include "store/store.h"

/* A plan for the trials whose identities are not among the keys of `known`, or NULL if there are
 * none. Where a name has several identities it takes the newest, and adds it to `known`. With
 * `imported_only` it passes over run folders' records. `objectives` is as in store/import.h. */
plan *infer_plan(const records_store *store, json_t *known, const json_t *objectives,
                 bool imported_only);

#endif
