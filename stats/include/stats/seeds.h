/* What one setting's seeds show beyond their mean, and when there are enough of them. */
#ifndef ABLATE_STATS_SEEDS_H
#define ABLATE_STATS_SEEDS_H

#include "stats/stats.h"

/* The rule for adding seeds until a standard error is at most `target_se`. Few seeds must stay well
 * below the target: to stop on a luckily small SD would make the interval too narrow. No variance
 * never satisfies it. */
bool stats_precise_enough(stats_estimate estimate, double target_se);

/* Values at one end of a sample, so far from the rest that normal noise does not explain them. */
typedef struct stats_outliers {
    size_t count;   /* fewer than half; 0: none */
    double nearest; /* the one closest to the rest */
    double rest_mean;
} stats_outliers;

/* Normal noise is flagged with a chance of at most `alpha`. Sorts `values`. */
stats_outliers stats_find_outliers(double *values, size_t n, double alpha);

/* The largest share of bad seeds that `n` good ones do not exclude, at STATS_ALPHA. */
double stats_unseen_share(size_t n);

/* Whether another setting that gave these same values, seed for seed, is unlikely to have done so
 * by chance. A coarse metric, such as accuracy on 100 examples, often repeats. Sorts `values`. */
bool stats_match_is_telling(double *values, size_t n);

#endif
