#include "stats/speedup.h"

#include <gsl/gsl_cdf.h>
#include <gsl/gsl_randist.h>
#include <gsl/gsl_sort_double.h>
#include <gsl/gsl_statistics_double.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Each draw is used with both signs. */
enum { DRAWS = 500, REPLICATES = 2 * DRAWS, BISECTIONS = 24 };

/* One length of a curve: its mean result and median time, and each draw's change to them. */
typedef struct knot {
    double log_length, mean, log_seconds;
    size_t count;
    double noise[DRAWS], time_noise[DRAWS];
} knot;

/* A curve as one replicate has it. */
typedef struct replicate {
    const knot *knots;
    size_t count;
    size_t draw;
    double scale; /* of the draw; 0 for the data themselves */
} replicate;

/* In logarithms. They are -infinity before the shortest runs, and infinity after the longest. */
typedef struct crossing {
    double length, seconds;
    size_t knot; /* the first that is at the target, or the last */
} crossing;

static double mean_at(replicate curve, size_t i) {
    return curve.knots[i].mean + (curve.scale * curve.knots[i].noise[curve.draw]);
}

static double seconds_at(replicate curve, size_t i) {
    return curve.knots[i].log_seconds + (curve.scale * curve.knots[i].time_noise[curve.draw]);
}

static double width_after(replicate curve, size_t i) {
    return curve.knots[i + 1].log_length - curve.knots[i].log_length;
}

static double secant_after(replicate curve, size_t i) {
    return (mean_at(curve, i + 1) - mean_at(curve, i)) / width_after(curve, i);
}

/* That of the parabola through three knots, limited so that the cubic does not overshoot. GSL's
 * Steffen spline takes the secant at the ends, which biases a crossing in the outer intervals. */
static double slope_at(replicate curve, size_t i) {
    if (curve.count == 2) {
        return secant_after(curve, 0);
    }
    const size_t middle = i + (i == 0) - (i == curve.count - 1);
    const double before = secant_after(curve, middle - 1);
    const double after = secant_after(curve, middle);
    const double left = width_after(curve, middle - 1);
    const double offset = curve.knots[i].log_length - curve.knots[middle].log_length;
    const double slope =
        before + ((after - before) * (left + (2 * offset)) / (left + width_after(curve, middle)));
    const double limit = 2 * fmin(i <= middle ? before : after, i >= middle ? after : before);
    return fmax(0, fmin(slope, limit));
}

/* The share of the way from knot i to the next at which the rising cubic meets the target. */
static double share_of_way(replicate curve, size_t i, double target) {
    const double secant = secant_after(curve, i);
    const double start = slope_at(curve, i) / secant;
    const double end = slope_at(curve, i + 1) / secant;
    const double wanted = (target - mean_at(curve, i)) / (secant * width_after(curve, i));
    double low = 0;
    double step = 1;
    for (int round = 0; round < BISECTIONS; round++) {
        step /= 2;
        const double u = low + step;
        const double value = u * (start + (u * (3 - (2 * start) - end + (u * (start + end - 2)))));
        low = value < wanted ? u : low;
    }
    return low + (step / 2);
}

static crossing cross(replicate curve, double target) {
    /* Means that are equal on paper may differ in their last bits. */
    const double slack = 1e-12 * fabs(target);
    size_t i = 0;
    while (i < curve.count && mean_at(curve, i) < target - slack) {
        i++;
    }
    if (i == curve.count) {
        return (crossing){INFINITY, INFINITY, i - 1};
    }
    if (mean_at(curve, i) <= target + slack) {
        return (crossing){curve.knots[i].log_length, seconds_at(curve, i), i};
    }
    if (i == 0) {
        return (crossing){-INFINITY, -INFINITY, 0};
    }
    /* Seconds are linear in the length, which allows for a fixed cost. */
    const double width = width_after(curve, i - 1);
    const double way = width * share_of_way(curve, i - 1, target);
    const double share = expm1(way) / expm1(width);
    const double seconds =
        ((1 - share) * exp(seconds_at(curve, i - 1))) + (share * exp(seconds_at(curve, i)));
    return (crossing){curve.knots[i - 1].log_length + way, log(seconds), i};
}

static double target_of(replicate baseline, double target) {
    double best = -INFINITY;
    for (size_t i = 0; i < baseline.count && isnan(target); i++) {
        best = fmax(best, mean_at(baseline, i));
    }
    return isnan(target) ? best : target;
}

/* Adds each draw's sum of the deviations, times their seeds' multipliers, with the variance of a
 * mean. */
static void add_noise(double *noise, const double *values, const stats_runs *runs,
                      const float *multipliers) {
    const stats_summary summary = stats_summarize(values, runs->count);
    const double n = (double)runs->count;
    for (size_t i = 0; i < runs->count && summary.sd > 0; i++) {
        const double deviation = (values[i] - summary.mean) / sqrt(n * (n - 1));
        const float *own = multipliers + (runs->seeds[i] * DRAWS);
        for (size_t draw = 0; draw < DRAWS; draw++) {
            noise[draw] += deviation * own[draw];
        }
    }
}

/* `scratch` has room for the runs of any length. */
static void fill_knots(knot *knots, stats_curve curve, const float *multipliers, double *scratch) {
    memset(knots, 0, curve.count * sizeof *knots);
    for (size_t i = 0; i < curve.count; i++) {
        const stats_runs *runs = &curve.runs[i];
        knots[i].log_length = log(runs->length);
        knots[i].mean = gsl_stats_mean(runs->results, 1, runs->count);
        knots[i].count = runs->count;
        knots[i].log_seconds = NAN;
        add_noise(knots[i].noise, runs->results, runs, multipliers);
        if (runs->seconds) {
            for (size_t j = 0; j < runs->count; j++) {
                scratch[j] = log(runs->seconds[j]);
            }
            add_noise(knots[i].time_noise, scratch, runs, multipliers);
            memcpy(scratch, runs->seconds, runs->count * sizeof *scratch);
            knots[i].log_seconds = log(stats_median(scratch, runs->count));
        }
    }
}

/* Of the knots that a crossing lies between. */
static size_t fewest_seeds(replicate curve, crossing at) {
    const size_t before = curve.knots[at.knot - (at.knot > 0)].count;
    return before < curve.knots[at.knot].count ? before : curve.knots[at.knot].count;
}

/* A replicate in which both arms miss their lengths on the same side could lie at either end. */
static stats_ratio with_interval(double log_ratio, double *replicates) {
    size_t known = 0;
    for (size_t i = 0; i < REPLICATES; i++) {
        replicates[known] = replicates[i];
        known += !isnan(replicates[i]);
    }
    gsl_sort(replicates, 1, known);
    const size_t tail = (size_t)(REPLICATES * STATS_ALPHA / 2);
    const size_t unknown = (REPLICATES - known + 1) / 2;
    stats_ratio ratio = {exp(log_ratio), NAN, NAN};
    if (unknown < tail && isfinite(log_ratio)) {
        const double low = replicates[tail - 1 - unknown];
        const double high = replicates[known - tail + unknown];
        const bool varies = high - low > 1e-6;
        ratio.ci_low = varies && isfinite(low) ? exp(low) : NAN;
        ratio.ci_high = varies && isfinite(high) ? exp(high) : NAN;
    }
    return ratio;
}

static stats_speedup compare(replicate arm, replicate baseline, double target) {
    const double level = target_of(baseline, target);
    const crossing own = cross(arm, level);
    const crossing base = cross(baseline, level);
    stats_speedup result = {STATS_REACHED, NAN, NAN, {NAN, NAN, NAN}, {NAN, NAN, NAN}};
    if (isinf(own.length)) {
        result.reach = own.length < 0 ? STATS_BEFORE_SHORTEST : STATS_NEVER;
        return result;
    }
    result.length = exp(own.length);
    result.seconds = exp(own.seconds);
    if (isinf(base.length)) {
        return result;
    }
    const double df =
        fmin((double)fewest_seeds(arm, own), (double)fewest_seeds(baseline, base)) - 1;
    const double scale =
        df > 0 ? gsl_cdf_tdist_Qinv(STATS_ALPHA / 2, df) / gsl_cdf_ugaussian_Qinv(STATS_ALPHA / 2)
               : 0;
    double lengths[REPLICATES];
    double seconds[REPLICATES];
    for (size_t i = 0; i < REPLICATES; i++) {
        arm.draw = baseline.draw = i / 2;
        arm.scale = baseline.scale = i % 2 ? scale : -scale;
        const double drawn = target_of(baseline, target);
        const crossing of_arm = cross(arm, drawn);
        const crossing of_baseline = cross(baseline, drawn);
        lengths[i] = of_baseline.length - of_arm.length;
        seconds[i] = of_baseline.seconds - of_arm.seconds;
    }
    result.ratio = with_interval(base.length - own.length, lengths);
    result.seconds_ratio = with_interval(base.seconds - own.seconds, seconds);
    return result;
}

/* [seed][draw]. Each seed's multipliers are the normal quantiles in an order of its own, which
 * leaves less to chance than free draws would. */
static float *draw_multipliers(size_t seed_count) {
    float *multipliers = calloc(seed_count, DRAWS * sizeof *multipliers);
    gsl_rng *generator = multipliers ? gsl_rng_alloc(gsl_rng_taus2) : NULL;
    if (!generator) {
        free(multipliers);
        return NULL;
    }
    for (size_t draw = 0; draw < DRAWS; draw++) {
        multipliers[draw] = (float)gsl_cdf_ugaussian_Pinv(((double)draw + 0.5) / DRAWS);
    }
    for (size_t seed = 1; seed < seed_count; seed++) {
        memcpy(multipliers + (seed * DRAWS), multipliers, DRAWS * sizeof *multipliers);
        gsl_ran_shuffle(generator, multipliers + (seed * DRAWS), DRAWS, sizeof *multipliers);
    }
    gsl_rng_free(generator);
    return multipliers;
}

double stats_curve_best(stats_curve curve) {
    double best = NAN;
    for (size_t i = 0; i < curve.count; i++) {
        best = fmax(best, gsl_stats_mean(curve.runs[i].results, 1, curve.runs[i].count));
    }
    return best;
}

bool stats_speedups(stats_speedup *speedups, const stats_curve *curves, size_t curve_count,
                    size_t baseline, double target) {
    size_t seed_count = 1;
    size_t most_runs = 1;
    size_t most_knots = 1;
    for (const stats_curve *curve = curves; curve < curves + curve_count; curve++) {
        most_knots = curve->count > most_knots ? curve->count : most_knots;
        for (const stats_runs *runs = curve->runs; runs < curve->runs + curve->count; runs++) {
            most_runs = runs->count > most_runs ? runs->count : most_runs;
            for (size_t i = 0; i < runs->count; i++) {
                seed_count = runs->seeds[i] >= seed_count ? runs->seeds[i] + 1 : seed_count;
            }
        }
    }
    float *multipliers = draw_multipliers(seed_count);
    double *scratch = calloc(most_runs, sizeof *scratch);
    knot *knots = calloc(2 * most_knots, sizeof *knots);
    const bool ready = multipliers && scratch && knots;
    if (ready) {
        knot *own = knots + most_knots;
        fill_knots(knots, curves[baseline], multipliers, scratch);
        for (size_t i = 0; i < curve_count; i++) {
            fill_knots(own, curves[i], multipliers, scratch);
            speedups[i] = compare((replicate){own, curves[i].count},
                                  (replicate){knots, curves[baseline].count}, target);
        }
    }
    free(knots);
    free(scratch);
    free(multipliers);
    return ready;
}
