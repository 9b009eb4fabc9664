/* Stochastic curtailment: a setting is out once the remaining seeds would hardly let it overtake
 * the leader. So a race aims at the pick that all the seeds would give, and claims no more. */
#include "stats/search.h"

#include "stats/stats.h"

#include <gsl/gsl_cdf.h>
#include <gsl/gsl_matrix.h>
#include <gsl/gsl_minmax.h>
#include <math.h>

/* The least chance of overtaking, times the seeds: a longer race is judged more often. */
#define LEAST_CHANCE 0.3
/* A setting's own variance is shrunk to the field's, which counts as this many degrees of freedom.
 */
#define FIELD_WEIGHT 4.0

size_t stats_race_next(size_t done, size_t total) {
    const size_t next = done == 0 ? GSL_MAX(2, (total + 4) / 8) : done + GSL_MAX(1, done / 4);
    return GSL_MIN(next, total);
}

/* Of each racer's results, without the luck that a seed brings to all of them. */
static void find_variances(double *variances, const bool *racing, const double *results,
                           size_t setting_count, size_t done, double racers) {
    gsl_matrix *rows = gsl_matrix_calloc(2, done);
    double *luck = gsl_matrix_ptr(rows, 0, 0);
    double *residuals = gsl_matrix_ptr(rows, 1, 0);
    for (size_t i = 0; i < setting_count * done; i++) {
        luck[i % done] += racing[i / done] ? results[i] / racers : 0;
    }
    for (size_t i = 0; i < setting_count; i++) {
        for (size_t seed = 0; racing[i] && seed < done; seed++) {
            residuals[seed] = results[(i * done) + seed] - luck[seed];
        }
        variances[i] = pow(stats_summarize(residuals, done).sd, 2) * racers / (racers - 1);
    }
    gsl_matrix_free(rows);
}

void stats_race(bool *racing, const double *results, size_t setting_count, size_t done,
                size_t total) {
    gsl_matrix *rows = gsl_matrix_calloc(3, setting_count + 1);
    double *means = gsl_matrix_ptr(rows, 0, 0);
    double *variances = gsl_matrix_ptr(rows, 1, 0);
    double *sorted = gsl_matrix_ptr(rows, 2, 0);
    size_t leader = 0;
    size_t count = 0;
    for (size_t i = 0; i < setting_count; i++) {
        means[i] = racing[i] ? stats_summarize(results + (i * done), done).mean : NAN;
        racing[i] = isfinite(means[i]);
        if (racing[i] && (count++ == 0 || means[i] < means[leader])) {
            leader = i;
        }
    }
    if (count >= 2 && done >= 2 && done < total) {
        find_variances(variances, racing, results, setting_count, done, (double)count);
        for (size_t i = 0, n = 0; i < setting_count; i++) {
            sorted[n] = variances[i];
            n += racing[i];
        }
        /* A median, so that one wild setting keeps nobody in. */
        const double df = (double)done - 1;
        const double field = stats_median(sorted, count) * df / gsl_cdf_chisq_Pinv(0.5, df);
        const double reach = gsl_cdf_tdist_Qinv(fmin(LEAST_CHANCE / (double)total, STATS_ALPHA),
                                                (double)count * df / 2) *
                             sqrt((1 / (double)done) - (1 / (double)total));
        for (size_t i = 0; i < setting_count; i++) {
            const double variance =
                ((2 * FIELD_WEIGHT * field) + (df * (variances[i] + variances[leader]))) /
                (FIELD_WEIGHT + df);
            racing[i] = racing[i] && !(means[i] - means[leader] > reach * sqrt(variance));
        }
    }
    gsl_matrix_free(rows);
}
