/* Tables from trial records, and the answers that a run needs from the same analysis. */
#ifndef ABLATE_RENDER_TABLES_H
#define ABLATE_RENDER_TABLES_H

#include "base/grid.h"
#include "plan/seeds.h"
#include "store/store.h"

/* Everywhere below, `plan` is a plan as given to `trial_writer_store_plan`, with identities. */

/* Prints the tables of `plan`, as `ablate table` does for the newest plan of `folder`, whose trials
 * are in `store`. */
ablate_status tables_print_plan(FILE *out, const char *folder, const records_store *store,
                                const json_t *stored, grid_format format, ablate_error *error);

/* Sets `chosen[i]` for each setting i that must now be run on the plan's fresh seeds: the best
 * point of each arm of the sweep, or the one that the selection rule picks, what it is compared
 * with, and every untuned setting. Call it once the ordinary seeds are complete. A setting with a
 * failure never wins. */
void tables_choose_finalists(bool *chosen, const records_store *store, const json_t *stored);

/* Sets `wanted[i]` for each setting i on either side of a difference whose standard error is above
 * `target_se`, or still unknown. Only `seeds` count, so a resumed run
 * stops where an unbroken one would. Settings with no ok trial are never wanted. */
void tables_find_imprecise(bool *wanted, const records_store *store, const json_t *stored,
                           const seed_list *seeds, double target_se);

#endif
