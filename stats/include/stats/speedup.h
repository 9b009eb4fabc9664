/* How much sooner than a baseline each arm reaches a target, from whole runs of several lengths.
 *
 * Between the lengths, an arm's mean follows a monotone cubic (Steffen's) in the logarithm of the
 * length. Nothing is extrapolated. The interval comes from a bootstrap over seeds, with Gaussian
 * multipliers and Student's quantile, since plain resampling of a few seeds is far too narrow. */
#ifndef ABLATE_STATS_SPEEDUP_H
#define ABLATE_STATS_SPEEDUP_H

#include "stats/stats.h"

/* The runs of one arm at one length. */
typedef struct stats_runs {
    double length;
    size_t count;          /* at least 1 */
    const size_t *seeds;   /* numbered from 0; runs with the same number are paired */
    const double *results; /* higher is better */
    const double *seconds; /* positive; NULL if they are not known */
} stats_runs;

typedef struct stats_curve {
    const stats_runs *runs; /* by rising, positive length */
    size_t count;
} stats_curve;

typedef enum stats_reach {
    STATS_REACHED,
    STATS_BEFORE_SHORTEST, /* the shortest runs are already beyond the target */
    STATS_NEVER,
} stats_reach;

/* An end of an interval is NaN where it lies beyond the lengths that were run, and both are with
 * one seed or no variance. */
typedef struct stats_speedup {
    stats_reach reach;
    double length, seconds;    /* at the target; NaN unless it was STATS_REACHED */
    stats_ratio ratio;         /* the baseline's length over this arm's */
    stats_ratio seconds_ratio; /* the same for the seconds */
} stats_speedup;

/* The best mean on a curve, which is the target if none is given. */
double stats_curve_best(stats_curve curve);

/* Fills in a speed-up for each curve. A NaN `target` stands for the baseline's best, whose own
 * noise then enters the intervals. The same input gives the same output. Returns false if memory
 * ran out. */
bool stats_speedups(stats_speedup *speedups, const stats_curve *curves, size_t curve_count,
                    size_t baseline, double target);

#endif
