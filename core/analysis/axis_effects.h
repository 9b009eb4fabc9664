/* What each value of each axis of a sweep is worth, from one additive fit on all the axes.
 *
 * A point counts once, by its mean. Its seeds repeat whatever the model misses there, so counting
 * each would overstate the precision. */
#ifndef ABLATE_ANALYSIS_AXIS_EFFECTS_H
#define ABLATE_ANALYSIS_AXIS_EFFECTS_H

#include "analysis/axis_levels.h"
#include "analysis/comparisons.h"

/* With more levels, the fit would take too long and is not made. */
enum { AXIS_EFFECTS_MOST_LEVELS = 400 };

typedef struct axis_effect {
    size_t reference;      /* the first level of its axis that has a result */
    size_t points, trials; /* that have the metric */
    size_t failed;
    stats_estimate difference;
    double p_holm;
    double time_percent;
} axis_effect;

/* Of one group. */
typedef struct axis_effect_table {
    const char *arm;                /* NULL for a sweep alone */
    const results_setting *setting; /* one of its group */
    level_set levels;
    axis_effect *rows; /* one for each level */
    size_t points, trials, failed;
    size_t timed_points; /* those with a time from a device of their own */
} axis_effect_table;

typedef struct axis_effects {
    axis_effect_table *items;
    size_t count;
} axis_effects;

/* A table for each arm in which some axis varies. Empty for a grid of one axis. */
axis_effects axis_effects_estimate(const comparisons *found);
void axis_effects_free(axis_effects *self);

/* Whether any difference could be estimated. */
bool axis_effects_tell_anything(const axis_effect_table *self);

#endif
