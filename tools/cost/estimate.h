/* What the first stage of a plan will take, judged by the trials in a run folder. */
#ifndef ABLATE_COST_ESTIMATE_H
#define ABLATE_COST_ESTIMATE_H

#include "plan/plan.h"

/* A new array, with an object for each type of device that has times in the folder:
 *
 *   device, seconds, cost   on one such device; the cost is null without a price
 *   currency, price_date
 *   guessed_settings        how many have no trial of their configuration there, and are taken to
 *                           last as long as the folder's mean trial
 *
 * It is empty if there is no such folder. */
ablate_status estimate_plan(json_t **estimates, const plan *experiment, const char *folder,
                            ablate_error *error);
/* One of the objects as a sentence, for the caller to free. */
char *estimate_describe(const json_t *estimate);

#endif
