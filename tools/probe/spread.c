/* How far placements differ, and how much of that is between hosts. */
#include "probe/placements.h"

#include "base/members.h"
#include "base/memory.h"
#include "base/text.h"

#include <gsl/gsl_sort_double.h>
#include <gsl/gsl_statistics_double.h>
#include <math.h>

double placement_value(const json_t *record, probe_figure figure) {
    const double value = member_number(record, probe_figures[figure].name);
    return value > 0 && record_is_valid(record) ? value : NAN;
}

double *placement_values(size_t *count, const json_t *records, probe_figure figure) {
    double *values = memory_new(json_array_size(records) + 1, sizeof *values);
    *count = 0;
    for (size_t i = 0; i < json_array_size(records); i++) {
        values[*count] = placement_value(json_array_get(records, i), figure);
        *count += !isnan(values[*count]);
    }
    gsl_sort(values, 1, *count);
    return values;
}

json_t *placements_group(const json_t *records, char *(*key_of)(const json_t *record)) {
    json_t *groups = json_object();
    FOR_EACH_ELEMENT (record, records) {
        AUTO_FREE char *key = key_of(record);
        members_append(groups, key, json_incref(record));
    }
    return groups;
}

static char *host_of(const json_t *record) {
    return string_copy(member_or_empty(record, "host"));
}

typedef struct host_spread {
    size_t hosts;
    double within, between; /* NAN without a host seen twice, and without two hosts */
} host_spread;

static host_spread compare_hosts(const json_t *records, probe_figure figure) {
    json_auto_t *by_host = placements_group(records, host_of);
    host_spread spread = {.within = NAN};
    double lowest_mean = NAN;
    double highest_mean = NAN;
    FOR_EACH_MEMBER (host, own, by_host) {
        size_t count = 0;
        AUTO_FREE double *values = placement_values(&count, own, figure);
        const double mean = count > 0 ? gsl_stats_mean(values, 1, count) : NAN;
        spread.hosts += count > 0;
        spread.within = fmax(spread.within, count > 1 ? values[count - 1] / values[0] : NAN);
        lowest_mean = fmin(lowest_mean, mean);
        highest_mean = fmax(highest_mean, mean);
    }
    spread.between = spread.hosts > 1 ? highest_mean / lowest_mean : NAN;
    return spread;
}

static json_t *describe_figure(const json_t *records, probe_figure figure, const double *sorted,
                               size_t count, const char *machine) {
    const host_spread spread = compare_hosts(records, figure);
    const double p10 = gsl_stats_quantile_from_sorted_data(sorted, 1, count, 0.1);
    const double p90 = gsl_stats_quantile_from_sorted_data(sorted, 1, count, 0.9);
    return json_pack("{s:s, s:I, s:I, s:o, s:o, s:o, s:o, s:o, s:s}", "figure",
                     probe_figures[figure].name, "n", (json_int_t)count, "hosts",
                     (json_int_t)spread.hosts, "median",
                     json_real_or_null(gsl_stats_median_from_sorted_data(sorted, 1, count)),
                     "p90_p10", json_real_or_null(count > 1 ? p90 / p10 : NAN), "max_min",
                     json_real_or_null(count > 1 ? sorted[count - 1] / sorted[0] : NAN),
                     "within_host", json_real_or_null(spread.within), "between_hosts",
                     json_real_or_null(spread.between), "machine", machine);
}

void spread_add_rows(json_t *rows, const json_t *records, const char *machine) {
    for (int figure = 0; figure < FIGURE_COUNT; figure++) {
        size_t count = 0;
        AUTO_FREE double *values = placement_values(&count, records, (probe_figure)figure);
        if (probe_figures[figure].is_merit && count > 0) {
            (void)json_array_append_new(
                rows, describe_figure(records, (probe_figure)figure, values, count, machine));
        }
    }
}
