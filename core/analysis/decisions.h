/* What a run must know to go on, from the same analysis as the tables. `design` has its identities.
 */
#ifndef ABLATE_ANALYSIS_DECISIONS_H
#define ABLATE_ANALYSIS_DECISIONS_H

#include "plan/plan.h"
#include "store/store.h"

/* Sets `chosen[i]` for each setting i that must now be run on the plan's fresh seeds: the best
 * point of each group, or the one that the selection rule picks, what it is compared with, and
 * every untuned setting. Call it once the ordinary seeds are complete. A setting with a failure
 * never wins. */
void decide_finalists(bool *chosen, const plan *design, const records_store *store);

/* Sets `wanted[i]` for each setting i on either side of a difference that is not yet as precise as
 * the plan's `target_se`. With `last`, no more seeds can follow. Settings with no ok trial are
 * never wanted. */
void decide_more_seeds(bool *wanted, const plan *design, const records_store *store, bool last);

#endif
