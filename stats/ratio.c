#include "stats/stats.h"

#include <math.h>
#include <stdlib.h>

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
