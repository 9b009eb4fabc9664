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
    /* The search starts from the normal approximation with Guenther's correction. */
    const double critical = gsl_cdf_ugaussian_Qinv(design.alpha / 2);
    const double reach = critical + gsl_cdf_ugaussian_Pinv(STATS_POWER);
    const double correction = critical * critical / (design.paired ? 2 : 4);
    double seeds = fmax(2, ceil(pow(reach * design.spread / effect, 2) + correction));
    if (seeds > MOST_SEEDS) {
        return INFINITY;
    }
    while (seeds > 2 && stats_detectable_effect(design, seeds - 1) <= fabs(effect)) {
        seeds--;
    }
    while (stats_detectable_effect(design, seeds) > fabs(effect)) {
        seeds++;
    }
    return seeds;
}
