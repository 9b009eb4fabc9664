/* Statistics as people read them, and the cells that hold them. What is undefined is blank. */
#ifndef ABLATE_RENDER_CELLS_H
#define ABLATE_RENDER_CELLS_H

#include "analysis/comparisons.h"
#include "base/grid.h"
#include "base/number.h"

/* Decimals that give the typical one of `errors` two digits, and the smallest at least one.
 * Without any positive error, `magnitude` gets four. Reorders `errors`. */
int decimals_for(double *errors, size_t count, double magnitude);
int decimals_of_rows(const comparison_list *list);
int decimals_of_effects(const effect_list *effects);
/* Three digits of the shortest time, and no finer than milliseconds. */
int decimals_of_seconds(double shortest);

number_text show_value(double value, int decimals);
/* With its sign. */
number_text show_difference(double value, int decimals);

/* Frees `string`. */
void cell_taken(grid *table, char *string);
void cell_count(grid *table, size_t count);
void cell_value(grid *table, double value, int decimals);
void cell_p(grid *table, double p);
/* Three digits; n/a if it was not measured. */
void cell_joules(grid *table, double joules);

enum { ESTIMATE_COLUMNS = 4 };

/* The estimate under `heading`, its standard error, its interval and Holm's p. */
void columns_of_estimate(grid *table, const char *heading);
void cells_of_estimate(grid *table, stats_estimate estimate, double p_holm, int decimals);

/* "[-0.2, +0.1]", or "" without an interval; "94.1 ± 0.2", or the value alone. The caller frees
 * them. */
char *show_interval(stats_estimate estimate, int decimals);
char *show_spread(double value, double spread, int decimals);

/* What follows a mean in a matrix: "!", "*", "~" or a space. */
const char *mark_of_rank(bool failed, bool best, bool tie);
/* Up if higher is better, and else down. */
const char *arrow_of(metric measure);
/* "accuracy (%)", and that with ", higher is better"; for the caller to free. */
char *metric_label(metric measure);
char *describe_metric(metric measure);
/* A new table, titled "SUBJECT: accuracy (%), higher is better". Frees `subject`. */
grid *grid_of_metric(char *subject, metric measure);
/* A row for each member of the object, or NULL if it has none. */
grid *grid_of_members(const json_t *object, const char *title, const char *headings);
/* As in an experiment file, or "none"; for the caller to free. */
char *spell_value(const json_t *value);

#endif
