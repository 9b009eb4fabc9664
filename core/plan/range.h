/* Ranges of numbers in a sweep:
 *
 *     4..8              whole numbers          4..8 step 2
 *     0..1 linear 5     evenly spaced points   0.001..1 log 4
 *
 * For a random search, `0..1` and `0.001..1 log` are intervals to draw from. Points are counted in
 * integers and then rounded, so no error adds up and the last one is never lost. */
#ifndef ABLATE_PLAN_RANGE_H
#define ABLATE_PLAN_RANGE_H

#include <ablate/plugin.h>

typedef struct range {
    double from, to;
    double step;  /* 0 unless it was given */
    double count; /* of points; 0 for an interval */
    bool log;
    bool whole_ends; /* as written: 0..1 has them, and 0.0..1 does not */
} range;

/* Whether the text starts with a number and two dots. */
bool range_recognize(const char *written);
/* With `intervals`, a range without a step or a count is one. The message names no key or place. */
ablate_status range_parse(range *self, const char *written, bool intervals, ablate_error *error);

double range_point(const range *self, int64_t index);
/* The point of an interval for a uniform `share` in [0, 1). */
double range_draw(const range *self, double share, bool whole);

#endif
