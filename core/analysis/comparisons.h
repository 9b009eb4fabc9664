/* All that the tables say about one metric of the results, before any formatting. */
#ifndef ABLATE_ANALYSIS_COMPARISONS_H
#define ABLATE_ANALYSIS_COMPARISONS_H

#include "analysis/effects.h"
#include "analysis/selection.h"
#include "stats/seeds.h"

typedef struct comparison_row {
    const results_setting *setting;
    const sample *sample;
    comparison comparison;
    rank rank;       /* zero in the fresh stage */
    double p_target; /* one-sided, that the mean is on the goal's side of the target */
    bool target_met; /* the mean is there, and no trial failed */
    double trial_j;  /* NaN: not measured */
    stats_outliers outliers;
} comparison_row;

/* The rows of one stage, in the order in which they are shown. */
typedef struct comparison_list {
    analysis analysis;
    comparison_row *rows;
    size_t count;
} comparison_list;

typedef struct comparisons {
    const results *results;
    metric metric;
    metric by;                 /* picks the winners */
    double target;             /* NaN: none */
    const char *timed_device;  /* whose times stand for the results'; "" if it is not known */
    const char *energy_device; /* whose joules the rows have, or NULL */
    comparison_list main;
    comparison_list fresh; /* the finalists, if the design has any */
    effect_list effects;
    rule_outcome *rule; /* or NULL */
    size_t most_rows;   /* of each arm, in the tables for people; 0: all */
} comparisons;

comparisons comparisons_new(const results *subject, metric measure, double target);
void comparisons_free(comparisons *self);

/* Orders two rows for qsort_r, the better mean first. `context` is their analysis. */
int comparisons_order_by_mean(const void *left, const void *right, void *context);

/* A copy of `list` with only the `most_rows` best of each arm, and any winner. The caller frees its
 * rows, and nothing else. */
comparison_list comparisons_abridge(const comparisons *self, const comparison_list *list);

/* The fresh row of a group at its best point. NULL if there is none. */
const comparison_row *comparisons_finalist(const comparisons *self, size_t group);

typedef struct timing {
    double seconds; /* NaN without any */
    bool shared;    /* no trial had the device to itself, so these are times of shared ones */
    bool general;   /* some layers ran on a general GPU kernel: see GENERAL_OPS */
} timing;

/* The metric that holds the trials' times, or NULL. */
const char *timing_metric(const results *subject);
/* The median over the ok trials that ran on one type of device. */
timing timing_median(trial_list trials, const char *time_metric, const char *device);

/* Normal noise raises a flag in at most one table of twenty, and one of its `rows` in a hundred. */
stats_outliers comparisons_find_outliers(const sample *observed, size_t rows);

#endif
