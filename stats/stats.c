#include "stats/stats.h"

#include <float.h>
#include <gsl/gsl_cdf.h>
#include <gsl/gsl_statistics_double.h>
#include <math.h>
#include <stdlib.h>

/* A spread below this share of the operands is rounding, not variance. */
#define ROUNDING (16 * DBL_EPSILON)

static double largest_magnitude(const double *values, size_t n) {
    double largest = 0;
    for (size_t i = 0; i < n; i++) {
        largest = fmax(largest, fabs(values[i]));
    }
    return largest;
}

stats_summary stats_summarize_derived(const double *values, size_t n, double magnitude) {
    stats_summary summary = {.n = n, .mean = NAN, .sd = NAN};
    if (n >= 1) {
        summary.mean = gsl_stats_mean(values, 1, n);
    }
    if (n >= 2) {
        const double sd = gsl_stats_sd_m(values, 1, n, summary.mean);
        summary.sd = sd <= ROUNDING * magnitude ? 0 : sd;
    }
    return summary;
}

stats_summary stats_summarize(const double *values, size_t n) {
    return stats_summarize_derived(values, n, largest_magnitude(values, n));
}

double stats_median(double *values, size_t n) {
    return n > 0 ? gsl_stats_median(values, 1, n) : NAN;
}

/* GSL aborts outside its domain, and takes zero degrees of freedom for certainty. */
static bool is_testable(stats_estimate estimate) {
    return estimate.se > 0 && isfinite(estimate.se) && isfinite(estimate.value) &&
           estimate.df > 0 && isfinite(estimate.df);
}

static double upper_tail(double t, double df) {
    if (!isfinite(t * t)) {
        return t > 0 ? 0 : 1;
    }
    return gsl_cdf_tdist_Q(t, df);
}

stats_estimate stats_t_estimate(double value, double se, double df) {
    stats_estimate estimate = {
        .value = value, .se = se, .df = df, .ci_low = NAN, .ci_high = NAN, .p = NAN};
    if (is_testable(estimate)) {
        const double reach = gsl_cdf_tdist_Qinv(STATS_ALPHA / 2, df) * se;
        estimate.ci_low = value - reach;
        estimate.ci_high = value + reach;
        estimate.p = 2 * upper_tail(fabs(value) / se, df);
    }
    return estimate;
}

stats_estimate stats_mean(stats_summary sample) {
    const double n = (double)sample.n;
    return stats_t_estimate(sample.mean, sample.sd / sqrt(n), n >= 2 ? n - 1 : NAN);
}

stats_estimate stats_paired(double *a, const double *b, size_t n) {
    const double magnitude = fmax(largest_magnitude(a, n), largest_magnitude(b, n));
    for (size_t i = 0; i < n; i++) {
        a[i] -= b[i];
    }
    return stats_mean(stats_summarize_derived(a, n, magnitude));
}

stats_estimate stats_welch(stats_summary a, stats_summary b) {
    const double se_a = a.sd / sqrt((double)a.n);
    const double se_b = b.sd / sqrt((double)b.n);
    const double se = isnan(se_a) || isnan(se_b) ? NAN : hypot(se_a, se_b);
    const double df =
        1 / (pow(se_a / se, 4) / ((double)a.n - 1) + pow(se_b / se, 4) / ((double)b.n - 1));
    return stats_t_estimate(a.mean - b.mean, se, df);
}

double stats_one_sided_p(stats_estimate estimate, double target, bool above) {
    if (!is_testable(estimate) || isnan(target)) {
        return NAN;
    }
    const double t = (estimate.value - target) / estimate.se;
    return upper_tail(above ? t : -t, estimate.df);
}

static int by_pointee(const void *left, const void *right) {
    const double a = **(double *const *)left;
    const double b = **(double *const *)right;
    return (a > b) - (a < b);
}

bool stats_holm(double *p, size_t n) {
    double **family = (double **)calloc(n + 1, sizeof *family);
    if (!family) {
        return false;
    }
    size_t size = 0;
    for (size_t i = 0; i < n; i++) {
        if (!isnan(p[i])) {
            family[size++] = &p[i];
        }
    }
    qsort((void *)family, size, sizeof *family, by_pointee);
    double adjusted = 0;
    for (size_t rank = 0; rank < size; rank++) {
        adjusted = fmax(adjusted, fmin(1, (double)(size - rank) * *family[rank]));
        *family[rank] = adjusted;
    }
    free((void *)family);
    return true;
}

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

stats_ratio stats_abba_ratio(const double *windows, size_t rounds) {
    double *logs = rounds > 0 ? malloc(rounds * sizeof *logs) : NULL;
    if (!logs) {
        return (stats_ratio){NAN, NAN, NAN};
    }
    for (size_t i = 0; i < rounds; i++, windows += STATS_ABBA_WINDOWS) {
        logs[i] = (log(windows[1] / windows[0]) + log(windows[2] / windows[3])) / 2;
    }
    const stats_estimate mean = stats_mean(stats_summarize_derived(logs, rounds, 1));
    free(logs);
    return (stats_ratio){exp(mean.value), exp(mean.ci_low), exp(mean.ci_high)};
}

static double distance_from_one(double ratio) {
    return expm1(fabs(log(ratio)));
}

double stats_ratio_reach(stats_ratio ratio) {
    return fmax(distance_from_one(ratio.value),
                fmax(distance_from_one(ratio.ci_low), distance_from_one(ratio.ci_high)));
}

int stats_ratio_side(stats_ratio ratio, double noise_floor) {
    if (!(distance_from_one(ratio.value) > noise_floor)) {
        return 0;
    }
    return (ratio.ci_low > 1) - (ratio.ci_high < 1);
}
