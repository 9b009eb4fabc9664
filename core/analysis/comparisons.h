/* All that the tables say about one metric of a study, before any formatting. */
#ifndef ABLATE_ANALYSIS_COMPARISONS_H
#define ABLATE_ANALYSIS_COMPARISONS_H

#include "analysis/effects.h"
#include "analysis/selection.h"

typedef struct finding {
    const study_setting *setting;
    const sample *sample;
    comparison comparison;
    standing standing; /* zero in the fresh stage */
    double p_target;   /* one-sided, that the mean is on the goal's side of the target */
    bool target_met;   /* the mean is there, and no trial failed */
    double trial_j;    /* NaN: not measured */
} finding;

/* The rows of one stage, in the order in which they are shown. */
typedef struct finding_list {
    analysis analysis;
    finding *rows;
    size_t count;
} finding_list;

typedef struct findings {
    const study *study;
    metric metric;
    metric by;                 /* picks the winners */
    double target;             /* NaN: none */
    const char *timed_device;  /* whose times stand for the study's; "" if it is not known */
    const char *energy_device; /* whose joules the rows have, or NULL */
    finding_list main;
    finding_list fresh; /* the finalists, if the design has any */
    effect_list effects;
    rule_outcome *rule; /* or NULL */
    size_t most_rows;   /* of each arm, in the tables for people; 0: all */
} findings;

findings findings_new(const study *subject, metric measure, double target);
void findings_free(findings *self);

/* Orders two rows for qsort_r, the better mean first. `context` is their analysis. */
int findings_order_by_mean(const void *left, const void *right, void *context);

/* A copy of `list` with only the `most_rows` best of each arm, and any winner. The caller frees its
 * rows, and nothing else. */
finding_list findings_abridge(const findings *self, const finding_list *list);

/* The fresh row of `arm` at its best point, or as it came. NULL if there is none. */
const finding *findings_of_arm(const findings *self, const char *arm, bool untuned);

typedef struct timing {
    double seconds; /* NaN without any */
    bool shared;    /* no trial had the device to itself, so these are times of shared ones */
} timing;

/* The metric that holds the trials' times, or NULL. */
const char *timing_metric(const study *subject);
/* The median over the ok trials that ran on one type of device. */
timing timing_median(trial_list trials, const char *time_metric, const char *device);

#endif
