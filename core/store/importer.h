/* What the three parts of importing a table share. import.h is their interface. */
#ifndef ABLATE_STORE_IMPORTER_H
#define ABLATE_STORE_IMPORTER_H

#include "base/csv.h"
#include "store/csv_number.h"
#include "store/import.h"

#define NO_COLUMN SIZE_MAX

enum { ENOUGH_EVIDENCE = 1000 };

typedef enum column_role {
    COLUMN_SETTING,
    COLUMN_SEED,
    COLUMN_STATUS,
    COLUMN_DEVICE,
    COLUMN_HOST,
    COLUMN_SHARED,
    COLUMN_STAGE,
    COLUMN_CAUSE,
    COLUMN_HEADLINE,
    COLUMN_GOAL,
    COLUMN_TARGET,
    /* Other files may use these names for metrics, so the cells decide. */
    COLUMN_STATE,
    COLUMN_IDENTITY,
    COLUMN_ROLE_COUNT,
} column_role;

typedef struct column {
    char *name;
    bool may_be_metric;
    size_t numbers, words;
    csv_marks marks;
    json_t *values; /* the set of its cells, where they may name settings; else NULL */
} column;

/* How a column of steps moves from one row of a run to its next. */
typedef struct step_survey {
    size_t column, run_column;
    json_t *last; /* {run: step} */
    size_t rises, falls;
    double stride; /* of all rises; NaN if they differ */
    double low, high;
} step_survey;

typedef struct importer {
    import *shared;
    const char *name;
    ablate_error *error;
    csv_reader rows;
    column *columns;
    size_t column_count;
    size_t column_of[COLUMN_ROLE_COUNT];
    size_t *by; /* the columns that make a setting, unless `setting` does */
    size_t by_count;
    char decimal_mark; /* where it is known */
    csv_marks marks;

    bool any_ok, any_state, ends_with_total;
    bool some_parameters_only; /* the others cannot be told from metrics */
    bool state_counts;         /* the column `state` has a word that a tracker uses */
    size_t totals, last_line, row_count, under_way;
    step_survey steps;
    uint64_t unpaired_seeds; /* the first seed for a file without any */
    trial_metric *metrics;
    records_store *store;
} importer;

static inline const char *cell_of(const importer *self, column_role role) {
    return csv_unguard(csv_cell(&self->rows, self->column_of[role]));
}

static inline bool has_role(const importer *self, column_role role) {
    return self->column_of[role] != NO_COLUMN;
}

/* import.c: rows become trials. */

/* Fails with the file's name and the current row's line before the cause. */
__attribute__((format(printf, 2, 3))) ablate_status importer_refuse(const importer *self,
                                                                    const char *format, ...);

/* import_header.c: where the header is, and which columns have a role. */

/* Sets the delimiter, and leaves the header as the current row. */
bool importer_find_header(csv_reader *rows, const char *content);
ablate_status importer_read_columns(importer *self);
ablate_status importer_refuse_header(const importer *self, const char *hint);

/* import_tracker.c: how another tool's runs fall into settings. In the order of their use. */

ablate_status importer_find_tracker_columns(importer *self);
/* For each row of the first pass. */
void importer_survey_run(importer *self);
/* Refuses learning curves, and chooses `by` where nothing names the settings. */
ablate_status importer_group_runs(importer *self);
/* The current row's, for the caller to free. */
char *importer_name_setting(const importer *self);
void importer_remark_on_runs(const importer *self);

#endif
