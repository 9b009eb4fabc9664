/* The arms side by side on one workload: each at its best point, and how much sooner than the
 * baseline it reaches a target. In a grid without arms, each point counts as one. */
#ifndef ABLATE_ANALYSIS_WORKLOADS_H
#define ABLATE_ANALYSIS_WORKLOADS_H

#include "analysis/comparisons.h"
#include "stats/speedup.h"

/* An arm's best point at one length. */
typedef struct arm_point {
    size_t setting;
    double length; /* NaN without an axis of lengths */
    timing time;
} arm_point;

typedef struct arm_result {
    char *name, *label;
    arm_point *points; /* by rising length; at least one */
    size_t point_count;
    const char *length_key; /* or NULL */
    size_t failed;          /* trials, at those points */

    size_t shown;          /* the setting that stands for it: that of the longest common length */
    comparison comparison; /* of that with the baseline's */
    bool best, tie;
    stats_speedup speedup; /* if the workload has them. Its `reach` is for the goal's direction */
} arm_result;

typedef struct workload_result {
    results *view;
    const char *name, *label;
    analysis measured; /* on fresh seeds if each point was confirmed on them */
    const char *timed_device;
    bool tuned; /* some point was picked from several */
    arm_result *arms;
    size_t arm_count, baseline;
    double shown_length; /* NaN if there is none that all arms have */
    bool has_speedups;
    bool own_target; /* none was given, so it is the baseline's best */
    double target;
} workload_result;

typedef struct workload_list {
    workload_result *items;
    size_t count;
    bool unmatched; /* as `workloads_need_arms` has it */
} workload_list;

/* Whether some arm shares no point with the reference arm, and no fresh seeds bring them together.
 * Only their best points can then be compared. */
bool workloads_need_arms(const results *subject);
/* Whether there is anything to compare: those, several workloads, or an axis of lengths. */
bool workloads_apply(const results *subject);
/* Adds a workload, unless it has no result. Takes over `view`, which `results_of_workload` made.
 * `target` may be NaN. */
void workloads_add(workload_list *self, results *view, size_t workload, metric measure,
                   double target);
void workload_list_free(workload_list *self);

/* The arms of all workloads, in the order of first sight. The caller frees the array. */
const arm_result **workloads_list_arms(const workload_list *all, size_t *count);
/* NULL if the workload has no such arm. */
const arm_result *workload_arm(const workload_result *self, const char *name);
/* The geometric mean of an arm's speed-ups, over the workloads that have any. NaN if the arm lacks
 * one of those, since to leave that out would flatter it. */
double workloads_mean_speedup(const workload_list *self, const char *arm);

#endif
