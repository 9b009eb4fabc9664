/* Run folders and tables of trials, read into one store and shown side by side. */
#ifndef ABLATE_ANALYSIS_SOURCES_H
#define ABLATE_ANALYSIS_SOURCES_H

#include "analysis/results.h"
#include "plan/plan.h"
#include "store/import.h"
#include "store/store.h"

typedef struct sources_request {
    const char *const *paths; /* "-" is standard input */
    size_t path_count;
    bool older;            /* also the settings of each folder's earlier plans */
    char decimal_mark;     /* for CSV files: '.', ',' or 0 to find out */
    const char *const *by; /* each is COLUMN[,COLUMN]: see store/import.h */
    size_t by_count;
} sources_request;

typedef struct sources {
    records_store *store;
import imported;
    plan **plans;
    size_t plan_count;
    /* Of the newest plan, with the settings of the others added. Where a name is taken by another
     * identity, the older setting becomes NAME@KEY=VALUE for what differs, or else NAME@IDENTITY;
     * so the two are never pooled. */
    results *results;
    strings doubts; /* for the user: what was left out, and what may be a slip */
} sources;

/* `self` must be freed whatever the outcome. */
ablate_status sources_read(sources *self, const sources_request *request, ablate_error *error);
void sources_free(sources *self);

/* inferred_plan.c: plans for trials that came without one, from a table or from bare record files.
 * The design is read off the runner's names: "baseline", "no-tta+no-flip", "no-tta train.epochs=4".
 */

/* A plan for the trials whose identities are not among the keys of `known`, or NULL if there are
 * none. Where a name has several identities it takes the newest, and adds it to `known`. With
 * `imported_only` it passes over run folders' records. `objectives` is as in store/import.h. */
plan *infer_plan(const records_store *store, json_t *known, const json_t *objectives,
                 bool imported_only);

#endif
