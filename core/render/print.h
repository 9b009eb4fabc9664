/* Prints the tables of the results. */
#ifndef ABLATE_RENDER_PRINT_H
#define ABLATE_RENDER_PRINT_H

#include "analysis/results.h"
#include "analysis/workloads.h"
#include "base/grid.h"

#include <stdio.h>

typedef enum table_part {
    PART_ALL, /* in a CSV, which holds one table: the settings */
    PART_SETTINGS,
    PART_MATRIX,
    PART_EFFECTS,
    PART_SELECTION,
    PART_FRESH,
    PART_AXES, /* among "all" for a random search */
    PART_SPEEDUP,
    PART_WORKLOADS,
    PART_COST, /* not for `print_tables`: see cost/expenses.h */
    /* These come from journals, and are not among "all". */
    PART_PHASES,
    PART_ENERGY,
    PART_TIMING,
} table_part;

/* In the order above, ending with NULL. */
extern const char *const table_part_names[];

/* With zeros, the plan's own choices. */
typedef struct print_request {
    grid_format format;
    table_part part; /* JSON always has them all */
    strings metrics;
    plan_goal goal;       /* of the first metric */
    const double *target; /* for the first metric */
    const char *device;   /* for metrics that depend on it; any part of its name */
    size_t rows;     /* the best of each arm that people see; 0: all, or a few of a long search */
    strings columns; /* of the table of settings, which then has all the metrics side by side */
    bool paper;
} print_request;

/* Whether the format is for programs, which get every row under its full name. */
static inline bool print_is_data(grid_format format) {
    return format == GRID_CSV || format == GRID_JSON;
}

/* Refuses a metric or a device that no trial has, and a metric whose column has a fault. */
ablate_status print_check_request(const results *subject, const print_request *request,
                                  ablate_error *error);
/* What the tables say of the request's metric number `index`, or of the headline if it has none. */
comparisons print_comparisons(const results *subject, const print_request *request, size_t index);

/* The same for the arms on each workload; empty unless `workloads_apply`. */
workload_list print_workloads(const results *subject, const print_request *request, size_t index);

/* Bad input is refused before anything is printed. */
ablate_status print_tables(FILE *out, const results *subject, const print_request *request,
                           ablate_error *error);
/* As `ablate table` does for the newest plan of `folder`, whose trials are in `store`. `stored` is
 * that plan, with its identities. */
ablate_status print_plan(FILE *out, const char *folder, const records_store *store,
                         const json_t *stored, grid_format format, ablate_error *error);

/* export.c: the results' trials as CSV, which `import_csv` reads back. */

/* setting, seed, status; the metrics, headline first; the times; device, host; where any trial has
 * one: shared, stage, cause; the headline; the identity; and each key that is varied. */
void export_trials(FILE *out, const results *subject);

#endif
