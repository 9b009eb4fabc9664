#include "stats/seeds.h"

#include <gsl/gsl_cdf.h>
#include <gsl/gsl_sf_gamma.h>
#include <gsl/gsl_sort_double.h>
#include <math.h>

/* Fitted by simulation: the margin is 53 at 5 seeds, 2.3 at 10, 1.24 at 20 and 1.05 at 50. */
#define MARGIN_STEEPNESS 60.0

/* In SDs of the rest. Nearer values do an interval no harm, however many seeds resolve them. */
#define LEAST_DISTANCE 5.0
/* Values that are all alike come from a coarse metric, whose step is taken to be this share. */
#define COARSE_STEP 0.02

#define TELLING_CHANCE 1e-3
/* Accuracies in percent or as fractions have fewer decimals, unless they recur. */
#define FINE_DECIMALS 1e5

bool stats_precise_enough(stats_estimate estimate, double target_se) {
    const double df = estimate.df;
    const double margin = exp(MARGIN_STEEPNESS / (df * df)) * (1 + (1 / df));
    return estimate.se > 0 && estimate.se * margin <= target_se;
}

/* Grows the rest from one end of the sorted values, and tests each next value against it, by
 * Student's prediction interval and Bonferroni's bound over the ways to choose the outliers. Unlike
 * Grubbs's test, that sees several outliers which would mask each other. */
static stats_outliers search_end(const double *sorted, size_t n, bool high, double alpha) {
    double mean = 0;
    double squares = 0;
    for (size_t rest = 0; rest < n; rest++) {
        const double value = sorted[high ? rest : n - 1 - rest];
        const double m = (double)rest;
        if (2 * rest > n && rest >= 2) {
            const double sd = squares > 0 ? sqrt(squares / (m - 1)) : COARSE_STEP * fabs(mean);
            const double distance = fabs(value - mean) / sd;
            if (distance > LEAST_DISTANCE && isfinite(distance * distance)) {
                const double tail = gsl_cdf_tdist_Q(distance / sqrt(1 + (1 / m)), m - 1);
                const double count = (double)(n - rest);
                /* Both ends and all counts share alpha: 1 / (c (c + 1)) sums to 1. */
                if (log(2 * count * (count + 1) * tail) +
                        gsl_sf_lnchoose((unsigned)n, (unsigned)rest) <
                    log(alpha)) {
                    return (stats_outliers){n - rest, value, mean};
                }
            }
        }
        const double step = value - mean;
        mean += step / (m + 1);
        squares += step * (value - mean);
    }
    return (stats_outliers){0, NAN, NAN};
}

stats_outliers stats_find_outliers(double *values, size_t n, double alpha) {
    gsl_sort(values, 1, n);
    const stats_outliers low = search_end(values, n, false, alpha);
    return low.count ? low : search_end(values, n, true, alpha);
}

double stats_unseen_share(size_t n) {
    return 1 - pow(STATS_ALPHA, 1 / (double)n);
}

bool stats_match_is_telling(double *values, size_t n) {
    if (n == 1) {
        const double scaled = values[0] * FINE_DECIMALS;
        return fabs(scaled - round(scaled)) > 1e-6;
    }
    /* The chance that a shuffle leaves every value in its place. */
    gsl_sort(values, 1, n);
    double chance = 1;
    size_t distinct = 0;
    for (size_t i = 0, run = 0; i < n; i++) {
        run = i > 0 && values[i] == values[i - 1] ? run + 1 : 1;
        distinct += run == 1;
        chance *= (double)run / (double)(i + 1);
    }
    return n > 0 && (distinct == n || chance < TELLING_CHANCE);
}
