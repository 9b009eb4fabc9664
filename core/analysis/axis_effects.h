/* What each value of each axis of a sweep is worth, from one additive fit on all the axes.
 *
 * A point counts once, by its mean. Its seeds repeat whatever the model misses there, so counting
 * each would overstate the precision. */
#ifndef ABLATE_ANALYSIS_AXIS_EFFECTS_H
#define ABLATE_ANALYSIS_AXIS_EFFECTS_H

#include "analysis/comparisons.h"
#include "analysis/results.h"

/* Some points of a sweep, sorted on each axis into levels: its values, or bins of them. */

typedef struct level {
    char *axis;
    char *label;  /* "0.24", "1000 & 0.17", or for a bin its ends: "0.05..0.11" */
    size_t first; /* the first level of its axis */
    bool binned;
} level;

typedef struct level_set {
    level
        *items; /* axis by axis, in the file's order where the plan has it, and otherwise rising */
    size_t count;
    size_t axis_count; /* without those on which all the points agree */
    size_t *of_points; /* [point][axis] */
} level_set;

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
