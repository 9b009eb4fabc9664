/* Comparisons with the best of several settings, allowing for its having been picked. */
#ifndef ABLATE_STATS_BEST_H
#define ABLATE_STATS_BEST_H

#include "stats/stats.h"

enum { STATS_LEAD_STEPS = 256 };

/* How far the best of `settings` equal settings leads any other one, by luck alone. */
typedef struct stats_lead {
    size_t settings;
    double tail[STATS_LEAD_STEPS];
    double tail_of_two[STATS_LEAD_STEPS], log_lead[STATS_LEAD_STEPS]; /* kept for speed */
} stats_lead;

stats_lead stats_lead_of_best(size_t settings);

/* The chance of so large a t between a setting and the best, if all were equal. It lies between
 * the plain p and `settings` / 2 times that. A table's comparisons still need Holm's correction. */
double stats_p_against_best(const stats_lead *lead, stats_estimate difference);

#endif
