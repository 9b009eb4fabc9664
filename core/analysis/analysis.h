/* One metric of the results in one stage: each setting's sample, and the comparisons between them.
 */
#ifndef ABLATE_ANALYSIS_ANALYSIS_H
#define ABLATE_ANALYSIS_ANALYSIS_H

#include "analysis/metric.h"
#include "stats/stats.h"

typedef struct sample {
    const trial_record **trials; /* the ok ones that have the metric, by seed */
    double *values;
    stats_summary summary;
    size_t failed; /* also counts ok trials whose metric is not finite */
    size_t failures[TRIAL_STATUS_COUNT];
    const char *cause; /* of the first failure that has one */
    size_t lacking;    /* ok trials without the metric */
} sample;

static inline bool sample_is_empty(const sample *self) {
    return self->summary.n + self->failed == 0;
}

/* Whether no trial failed, and the mean is at most, or else at least, `limit`. */
bool sample_meets(const sample *self, double limit, bool at_most);

typedef struct comparison {
    size_t versus; /* NO_SETTING: there is none, and the numbers are NaN */
    bool paired;
    size_t pair_count;
    stats_estimate difference;
    double p_holm;
    bool identical; /* every result is the same on every shared seed, and hardly by chance */
    /* If it is unresolved: the seeds a side that would resolve a difference as large as the
     * observed one, and the difference that today's seeds would resolve. */
    double seeds_needed, detectable;
} comparison;

typedef struct analysis {
    const results *results;
    metric metric;
    plan_stage stage;
    sample *samples; /* one for each setting */
} analysis;

analysis analysis_new(const results *subject, metric measure, plan_stage stage);
void analysis_free(analysis *self);

/* Compares each setting i with `versus[i]`, as one family for Holm. If those were `picked` as their
 * groups' best, `p_holm` allows for that too. The caller frees the array. */
comparison *analysis_compare(const analysis *self, const size_t *versus, bool picked);
/* Fills in `seeds_needed` and `detectable`. */
void analysis_plan_seeds(const analysis *self, comparison *observed);
/* Whether the data tell the two apart. An untestable difference is neither. */
bool comparison_resolved(const comparison *self);
bool comparison_unresolved(const comparison *self);

/* Holm's correction, in place, of one field of `count` structs that are `size` bytes apart. */
void correct_family(double *first_p, size_t count, size_t size);

/* Whether `a` has the better mean, on the seeds that the two share if those are not all. */
bool analysis_beats(const analysis *self, const sample *a, const sample *b);
/* For each group, the setting with the best mean among those that fail least often, or NO_SETTING.
 * Two settings with different seeds meet on those that they share. The caller frees the array. */
size_t *analysis_leaders(const analysis *self);
/* Whether the settings' `expected` values, where they have any, are of this metric and these
 * trials. They then choose the leaders. */
bool analysis_is_modelled(const analysis *self);
/* A leader wins only if none of its trials failed, and no race has dropped it. */
bool analysis_may_win(const analysis *self, size_t setting);

#endif
