/* Run folders and CSV files, read into one store under one plan. */
#ifndef ABLATE_ANALYSIS_SOURCES_H
#define ABLATE_ANALYSIS_SOURCES_H

#include "analysis/results.h"

typedef struct sources_request {
    const char *const *paths; /* "-" is a CSV on standard input */
    size_t path_count;
    bool older;        /* also the settings of each folder's earlier plans */
    char decimal_mark; /* for CSV files: '.', ',' or 0 to find out */
} sources_request;

typedef struct sources {
    records_store *store;
    /* The newest plan, with the settings of the others added. Where a name is taken by another
     * identity, the older setting becomes NAME@IDENTITY; so the two are never pooled. */
    json_t *plan;
    results *results;
} sources;

/* `self` must be freed whatever the outcome. */
ablate_status sources_read(sources *self, const sources_request *request, ablate_error *error);
void sources_free(sources *self);

/* Tells of older trials and damaged records, which the results leaves out, and of names in a CSV
 * that may be slips. */
void sources_report_doubts(FILE *messages, const sources *self);

#endif
