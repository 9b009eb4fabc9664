#include "stats/stats.h"

#include <gsl/gsl_cdf.h>
#include <math.h>

#define MOST_SEEDS 1e9

static bool is_valid(stats_design design) {
    return design.spread > 0 && isfinite(design.spread) && design.alpha > 0 && design.alpha < 1;
}

/* The central t approximation: the critical value plus the power's quantile, in standard errors. */
double stats_detectable_effect(stats_design design, double seeds) {
    if (!is_valid(design) || !(seeds >= 2) || isinf(seeds)) {
        return NAN;
    }
    const double df = (design.paired ? 1 : 2) * (seeds - 1);
    const double reach =
        gsl_cdf_tdist_Qinv(design.alpha / 2, df) + gsl_cdf_tdist_Pinv(STATS_POWER, df);
    return reach * design.spread / sqrt(seeds);
}

double stats_seeds_needed(stats_design design, double effect) {
    if (!is_valid(design) || isnan(effect)) {
        return NAN;
    }
    /* The normal distribution gives a lower bound that is only a few seeds short. */
    const double reach =
        gsl_cdf_ugaussian_Qinv(design.alpha / 2) + gsl_cdf_ugaussian_Pinv(STATS_POWER);
    double seeds = fmax(2, ceil(pow(reach * design.spread / effect, 2)));
    if (seeds > MOST_SEEDS) {
        return INFINITY;
    }
    while (stats_detectable_effect(design, seeds) > fabs(effect)) {
        seeds++;
    }
    return seeds;
}
