/* Replays a retry policy on the recorded placements, in their order. Each job starts at the first
 * placement that no earlier job used, and the same jobs are also scored without retry. */
#include "probe/placements.h"

#include "base/members.h"
#include "base/memory.h"
#include "base/text.h"

#include <gsl/gsl_statistics_double.h>
#include <math.h>
#include <stdlib.h>

typedef struct tally {
    json_int_t jobs, reached, invalid, attempts, repeats;
    double sum, seconds;
    json_t *hosts; /* a set */
} tally;

/* A job that tried the placements from `first` to `last`, and kept the last. */
static void count_job(tally *self, const json_t *records, size_t first, size_t last,
                      const retry_policy *policy) {
    json_t *tried = json_object();
    for (size_t i = first; i <= last; i++) {
        const json_t *record = json_array_get(records, i);
        const char *host = member_or_empty(record, "host");
        self->attempts++;
        self->repeats += !members_insert(tried, host);
        self->seconds += member_number(record, "seconds");
    }
    (void)json_object_update_new(self->hosts, tried);
    const double value = placement_value(json_array_get(records, last), policy->figure);
    self->jobs++;
    self->reached += value >= policy->threshold;
    self->invalid += isnan(value) ? 1 : 0;
    self->sum += isnan(value) ? 0 : value;
}

/* Frees the tally. */
static json_t *describe_tally(tally *self, const char *name, const char *machine,
                              const retry_policy *policy) {
    const double jobs = (double)self->jobs;
    const double attempts = (double)self->attempts / jobs;
    const json_int_t hosts = (json_int_t)json_object_size(self->hosts);
    json_decref(self->hosts);
    return json_pack(
        "{s:s, s:s, s:o, s:I, s:I, s:o, s:I, s:I, s:o, s:I, s:o, s:o, s:s}", "policy", name,
        "figure", probe_figures[policy->figure].name, "threshold",
        json_real_or_null(policy->threshold), "jobs", self->jobs, "hosts", hosts, "mean",
        json_real_or_null(self->sum / (jobs - (double)self->invalid)), "reached", self->reached,
        "invalid", self->invalid, "attempts", json_real_or_null(attempts), "repeated_hosts",
        self->repeats, "probe_s", json_real_or_null(self->seconds / jobs), "cost",
        json_real_or_null(policy->attempt_cost > 0 ? attempts * policy->attempt_cost : NAN),
        "machine", machine);
}

static size_t attempts_allowed(const retry_policy *policy) {
    const double affordable = policy->budget > 0 && policy->attempt_cost > 0
                                  ? floor(policy->budget / policy->attempt_cost + 1e-9)
                                  : INFINITY;
    return (size_t)fmax(fmin((double)policy->attempts, affordable), 1);
}

void retry_add_rows(json_t *rows, const json_t *records, const char *machine,
                    const retry_policy *policy) {
    size_t measured = 0;
    AUTO_FREE double *values = placement_values(&measured, records, policy->figure);
    retry_policy used = *policy;
    if (isnan(used.threshold)) {
        used.threshold = gsl_stats_median_from_sorted_data(values, 1, measured);
    }
    if (measured == 0) {
        return;
    }
    const size_t allowed = attempts_allowed(policy);
    tally without = {.hosts = json_object()};
    tally with = {.hosts = json_object()};
    for (size_t first = 0, i = 0; i < json_array_size(records); i++) {
        if (placement_value(json_array_get(records, i), used.figure) >= used.threshold ||
            i + 1 - first == allowed) {
            count_job(&without, records, first, first, &used);
            count_job(&with, records, first, i, &used);
            first = i + 1;
        }
    }
    AUTO_FREE char *name = string_printf("up to %zu attempt%s", allowed, plural(allowed));
    (void)json_array_append_new(rows, describe_tally(&without, "no retry", machine, &used));
    (void)json_array_append_new(rows, describe_tally(&with, name, machine, &used));
}
