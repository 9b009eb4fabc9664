#include "stats/best.h"

#include <math.h>

/* Leads, in standard errors of one mean, lie at (i + 1/2) STEP. The best's own mean is integrated
 * from LOWEST, in the same steps. */
#define STEP 0.05
#define LOWEST (-6.0)
#define NEGLIGIBLE (-20.0) /* of the log density, beyond its peak */
enum { MEAN_STEPS = 340 };

static double normal_cdf(double x) {
    return erfc(-x * M_SQRT1_2) / 2;
}

static double lead_at(size_t i) {
    return ((double)i + 0.5) * STEP;
}

/* P(lead > d) = k ∫ φ(x) Φ(x)^(k - 2) Φ(x - d) dx */
stats_lead stats_lead_of_best(size_t settings) {
    stats_lead lead = {.settings = settings};
    double below[MEAN_STEPS + STATS_LEAD_STEPS];
    for (size_t i = 0; i < MEAN_STEPS + STATS_LEAD_STEPS; i++) {
        below[i] = normal_cdf(LOWEST + ((double)i * STEP) - lead_at(STATS_LEAD_STEPS - 1));
    }
    for (size_t i = 0; i < STATS_LEAD_STEPS; i++) {
        lead.tail_of_two[i] = erfc(lead_at(i) / 2);
        lead.log_lead[i] = log(lead_at(i));
    }
    const double k = (double)settings;
    for (size_t j = 0; j < MEAN_STEPS && settings >= 2; j++) {
        const double x = LOWEST + ((double)j * STEP);
        const double weight =
            STEP * k * exp(-x * x / 2) / sqrt(2 * M_PI) * pow(normal_cdf(x), k - 2);
        for (size_t i = 0; i < STATS_LEAD_STEPS; i++) {
            lead.tail[i] += weight * below[j + STATS_LEAD_STEPS - 1 - i];
        }
    }
    return lead;
}

/* The tail is averaged over the chi distribution of the standard error. The same sum for two
 * settings stands for the plain p, so that the errors of the two sums cancel in their ratio. */
double stats_p_against_best(const stats_lead *lead, stats_estimate difference) {
    if (!(difference.p > 0) || lead->settings <= 2) {
        return difference.p;
    }
    const double observed = M_SQRT2 * fabs(difference.value) / difference.se;
    const double log_observed = log(observed);
    double of_best = 0;
    double of_two = 0;
    for (size_t i = 0; i < STATS_LEAD_STEPS; i++) {
        const double s = lead_at(i) / observed;
        const double log_s = lead->log_lead[i] - log_observed;
        const double exponent = (difference.df * (log_s + ((1 - (s * s)) / 2))) - log_s;
        if (s > 1 && exponent < NEGLIGIBLE) {
            break;
        }
        const double density = exp(exponent);
        of_best += density * lead->tail[i];
        of_two += density * lead->tail_of_two[i];
    }
    /* Without any weight the ratio is NaN, and the upper bound holds. */
    const double factor = fmax(1, fmin(of_best / of_two, (double)lead->settings / 2));
    return fmin(1, factor * difference.p);
}
