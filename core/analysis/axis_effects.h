/* What each value of each axis of a sweep is worth, from one additive fit on all the axes.
 *
 * A point counts once, by its mean. Its seeds repeat whatever the model misses there, so counting
 * each would overstate the precision. */
#ifndef ABLATE_ANALYSIS_AXIS_EFFECTS_H
#define ABLATE_ANALYSIS_AXIS_EFFECTS_H

#include "analysis/comparisons.h"
#include "analysis/axis_levels.h"

/* With more levels, the fit would take too long and is not made. */
enum { WORTH_MOST_LEVELS = 400 };

typedef struct worth {
    size_t reference;      /* the first level of its axis that has a result */
    size_t points, trials; /* that have the metric */
    size_t failed;
    stats_estimate difference;
    double p_holm;
    double time_percent;
} worth;

/* Of one arm. */
typedef struct worth_table {
    const char *arm; /* NULL for a sweep alone */
    level_set levels;
    worth *rows; /* one for each level */
    size_t points, trials, failed;
    size_t timed_points; /* those with a time from a device of their own */
} worth_table;

typedef struct worth_list {
    worth_table *items;
    size_t count;
} worth_list;

/* A table for each arm in which some axis varies. Empty for a grid of one axis. */
worth_list worth_estimate(const findings *found);
void worth_free(worth_list *self);

/* Whether any difference could be estimated. */
bool worth_tells_anything(const worth_table *self);

#endif
