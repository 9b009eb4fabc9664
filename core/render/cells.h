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

number_text show_value(double value, int decimals);
/* With its sign. */
number_text show_difference(double value, int decimals);

void cell_count(grid *table, size_t count);
void cell_value(grid *table, double value, int decimals);
void cell_p(grid *table, double p);
/* Three digits; n/a if it was not measured. */
void cell_joules(grid *table, double joules);

enum { ESTIMATE_COLUMNS = 4 };

/* The estimate under `heading`, its standard error, its interval and Holm's p. */
void columns_of_estimate(grid *table, const char *heading);
void cells_of_estimate(grid *table, stats_estimate estimate, double p_holm, int decimals);

/* "accuracy (%), higher is better", for the caller to free. */
char *describe_metric(metric measure);

#endif
