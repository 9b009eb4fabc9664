/* Some points of a sweep, sorted on each axis into levels: its values, or bins of them. */
#ifndef ABLATE_ANALYSIS_AXIS_LEVELS_H
#define ABLATE_ANALYSIS_AXIS_LEVELS_H

#include "analysis/results.h"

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

/* Each of `settings` must have a point. */
level_set axis_levels_new(const results *subject, const size_t *settings, size_t count);
void axis_levels_free(level_set *self);

#endif
