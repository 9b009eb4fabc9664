/* The time and money that recorded trials took, for each type of device. */
#ifndef ABLATE_COST_EXPENSES_H
#define ABLATE_COST_EXPENSES_H

#include "analysis/sources.h"
#include "base/grid.h"
#include "plan/plan.h"
#include "run/prices.h"

/* Seconds of one device. What was not recorded is NaN. */
typedef struct expenses {
    double first_result_s; /* from the program's start; the median over runs */
    double setup_s;        /* the same, less that first trial */
    double trial_s;        /* the mean over the results' trials */
    double whole_s;        /* of all runs, times their devices of this type */
} expenses;

/* A new array of the folders' journals of runs, each once. */
json_t *expenses_read_runs(const char *const *folders, size_t count);
expenses expenses_on(const char *device, const sources *read, const json_t *runs);
/* The mean seconds of the trials on that device; of those that had it to themselves, if any did. */
double expenses_per_trial(const results_setting *settings, size_t count, const char *device);

/* For the devices with `wanted` in their name, or for all if it is NULL. The caller frees it. */
grid *expenses_table(const sources *read, const json_t *runs, const price_list *prices,
                     const char *wanted);

/* The tables of time, energy and money, which come from the journals of run folders. */

typedef struct cost_tables {
    grid **tables; /* those of which anything is recorded, and then NULL */
    size_t count;
} cost_tables;

/* `read` came from `request`. `device` may be NULL. A bad price file costs only its own table, and
 * is reported on standard error. */
cost_tables cost_tables_gather(const sources *read, const sources_request *request,
                               const char *device);
void cost_tables_free(cost_tables *self);

/* estimate.c: what the first stage of a plan will take, judged by the trials in a run folder. */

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
