#include "probe/placements.h"

#include "base/file.h"
#include "base/members.h"
#include "base/memory.h"
#include "base/status.h"
#include "base/terminal.h"
#include "base/text.h"
#include "store/run_folder.h"

#include <gsl/gsl_sort_double.h>
#include <gsl/gsl_statistics_double.h>
#include <math.h>
#include <string.h>

/* How far placements differ, and how much of that is between hosts. */

/* NAN unless the record is valid and has a positive value. */
static double placement_value(const json_t *record, probe_figure figure) {
    const double value = member_number(record, probe_figures[figure].name);
    return value > 0 && record_is_valid(record) ? value : NAN;
}

/* The values that there are, sorted, for the caller to free. */
static double *placement_values(size_t *count, const json_t *records, probe_figure figure) {
    double *values = memory_new(json_array_size(records) + 1, sizeof *values);
    *count = 0;
    for (size_t i = 0; i < json_array_size(records); i++) {
        values[*count] = placement_value(json_array_get(records, i), figure);
        *count += !isnan(values[*count]);
    }
    gsl_sort(values, 1, *count);
    return values;
}

/* A new object, from each key to the array of its records. `key_of` returns a new string. */
static json_t *placements_group(const json_t *records, char *(*key_of)(const json_t *record)) {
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

static void spread_add_rows(json_t *rows, const json_t *records, const char *machine) {
    for (int figure = 0; figure < FIGURE_COUNT; figure++) {
        size_t count = 0;
        AUTO_FREE double *values = placement_values(&count, records, (probe_figure)figure);
        if (probe_figures[figure].is_merit && count > 0) {
            (void)json_array_append_new(
                rows, describe_figure(records, (probe_figure)figure, values, count, machine));
        }
    }
}

/* Replays a retry policy on the recorded placements, in their order. Each job starts at the first
 * placement that no earlier job used, and the same jobs are also scored without retry. */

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

static void retry_add_rows(json_t *rows, const json_t *records, const char *machine,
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

enum { MOST_FILE_BYTES = 1 << 30, SNIFFED_BYTES = 16384 };

static bool holds_records(const char *path) {
    char start[SNIFFED_BYTES + 1] = "";
    FILE *file = file_is_regular(path) ? fopen(path, "re") : NULL;
    if (file) {
        start[fread(start, 1, SNIFFED_BYTES, file)] = '\0';
        (void)fclose(file);
    }
    return strstr(start, "\"probe_version\":") != NULL;
}

static strings files_at(const char *path) {
    strings files = {0};
    AUTO(strings) names = file_list(path);
    const bool is_run_folder = run_folder_exists(path);
    for (size_t i = 0; !is_run_folder && i < names.count; i++) {
        AUTO_FREE char *file = path_join(path, names.items[i]);
        if (holds_records(file)) {
            strings_add(&files, file);
        }
    }
    if (holds_records(path)) {
        strings_add(&files, path);
    }
    return files;
}

bool placements_found_at(const char *path) {
    AUTO(strings) files = files_at(path);
    return files.count > 0;
}

/* Keeps the order of time, and of reading among equals. */
static void insert(json_t *records, json_t *record) {
    const double time = member_number(record, "started_at");
    size_t place = json_array_size(records);
    while (place > 0 && member_number(json_array_get(records, place - 1), "started_at") > time) {
        place--;
    }
    for (size_t i = place;
         i > 0 && member_number(json_array_get(records, i - 1), "started_at") == time; i--) {
        if (json_equal(json_array_get(records, i - 1), record)) {
            return;
        }
    }
    (void)json_array_insert(records, place, record);
}

/* Objects one after another, on a line each or spread over many; also as one array. */
static ablate_status read_records(json_t *records, const char *path, ablate_error *error) {
    AUTO(text) content = {0};
    ablate_status status = file_read(&content, path, MOST_FILE_BYTES, error);
    const char *start = text_string(&content);
    const char *end = start + content.length;
    const char *after_bom = string_after(start, "\ufeff");
    for (const char *at = after_bom ? after_bom : start;
         status == ABLATE_OK && (at += strspn(at, " \t\r\n[,]")) < end;) {
        json_error_t read;
        json_auto_t *record = json_loadb(at, (size_t)(end - at), JSON_DISABLE_EOF_CHECK, &read);
        const double version = member_number(record, "probe_version");
        if (version > PROBE_VERSION) {
            status = ablate_fail(error, ABLATE_BAD_INPUT,
                                 "%s:%zu: a probe record of version %g needs a newer ablate", path,
                                 string_line_of(start, at), version);
        } else if (version >= 1 && *member_or_empty(record, "host")) {
            insert(records, record);
            at += read.position;
        } else {
            terminal_say("ablate: warning: %s:%zu: left out a damaged probe record", path,
                         string_line_of(start, at));
            const char *next = memmem(at, (size_t)(end - at), "\n{", 2);
            at = next ? next : end;
        }
    }
    return status;
}

ablate_status placements_read(json_t **records, const char *const *paths, size_t count,
                              ablate_error *error) {
    *records = json_array();
    for (size_t i = 0; i < count; i++) {
        AUTO(strings) files = files_at(paths[i]);
        if (files.count == 0) {
            return ablate_fail(error, ABLATE_BAD_INPUT,
                               "%s: holds no probe records, and other sources cannot go with them",
                               paths[i]);
        }
        for (size_t j = 0; j < files.count; j++) {
            TRY(read_records(*records, files.items[j], error));
        }
    }
    if (json_array_size(*records) == 0) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "%s: no probe record can be read", paths[0]);
    }
    return ABLATE_OK;
}

typedef struct column {
    const char *key, *heading;
    int decimals; /* or one of these: */
} column;
enum { AS_TEXT = -1, AS_FIGURE = -2 };

static const column spread_columns[] = {
    {"machine", "machine", AS_TEXT},
    {"figure", "figure", AS_TEXT},
    {"n", "n"},
    {"hosts", "hosts"},
    {"median", "median", AS_FIGURE},
    {"p90_p10", "p90/p10", 2},
    {"max_min", "max/min", 2},
    {"within_host", "within host", 2},
    {"between_hosts", "between hosts", 2},
    {0},
};

static const column retry_columns[] = {
    {"machine", "machine", AS_TEXT},
    {"policy", "policy", AS_TEXT},
    {"threshold", "threshold", AS_FIGURE},
    {"jobs", "jobs"},
    {"hosts", "hosts"},
    {"mean", "mean", AS_FIGURE},
    {"reached", "reached"},
    {"invalid", "invalid"},
    {"attempts", "attempts", 2},
    {"repeated_hosts", "repeated hosts"},
    {"probe_s", "probe s", 1},
    {"cost", "cost", 2},
    {0},
};

static grid *tabulate(const char *title, const column *columns, const json_t *rows,
                      grid_format format) {
    grid *table = grid_new(title);
    for (const column *each = columns; each->key; each++) {
        grid_column(table, format == GRID_CSV ? each->key : each->heading,
                    each->decimals == AS_TEXT ? GRID_LEFT : GRID_RIGHT);
    }
    for (size_t i = 0; i < json_array_size(rows); i++) {
        for (const column *each = columns; each->key; each++) {
            const double value = member_number(json_array_get(rows, i), each->key);
            if (each->decimals == AS_TEXT) {
                grid_name(table, member_or_empty(json_array_get(rows, i), each->key));
            } else if (each->decimals == AS_FIGURE || isnan(value)) {
                cell_figure(table, value);
            } else {
                grid_number(table, value, "%.*f", each->decimals, value);
            }
        }
    }
    return table;
}

static void print_spread(FILE *out, const json_t *rows, const json_t *records, grid_format format) {
    grid *table = tabulate("Spread over placements", spread_columns, rows, format);
    grid_note(table, "Within host: the largest max/min of a host seen twice or more. Between "
                     "hosts: the largest mean over the smallest.");
    grid_note(table, "Placements cluster on hosts, so there are no intervals: judge by the number "
                     "of hosts, not by n.");
    size_t invalid = 0;
    bool by_card = false;
    for (size_t i = 0; i < json_array_size(records); i++) {
        invalid += !record_is_valid(json_array_get(records, i));
        by_card = by_card || member_number(json_array_get(records, i), "host_gpus") == 1;
    }
    if (invalid) {
        grid_note(table, "Left out as invalid: %zu of %zu.", invalid, json_array_size(records));
    }
    if (by_card) {
        grid_note(table, "Where the driver showed one GPU, a host is a card.");
    }
    grid_show(out, table, format);
}

static void print_replay(FILE *out, const json_t *rows, probe_figure figure, grid_format format) {
    AUTO_FREE char *title = string_join("Retry replay on ", probe_figures[figure].name);
    grid *table = tabulate(title, retry_columns, rows, format);
    grid_note(table, "Jobs use up the placements in order; without retry, the same jobs keep their "
                     "first.");
    grid_note(table,
              "Attempts, probe seconds and cost are per job. A repeated host is a retry that "
              "landed where its job had been.");
    grid_show(out, table, format);
}

void placements_print(FILE *out, const json_t *records, const retry_policy *policy,
                      bool replay_first, grid_format format) {
    json_auto_t *by_machine = placements_group(records, record_machine);
    json_t *spread = json_array();
    json_t *replay = json_array();
    FOR_EACH_MEMBER (machine, own, by_machine) {
        spread_add_rows(spread, own, machine);
        retry_add_rows(replay, own, machine, policy);
    }
    json_auto_t *both = json_pack("{s:o, s:o}", "spread", spread, "retry", replay);
    if (format == GRID_JSON) {
        json_print(out, both, PROBE_DIGITS);
    } else if (format == GRID_CSV && replay_first) {
        print_replay(out, replay, policy->figure, format);
    } else {
        print_spread(out, spread, records, format);
        if (format != GRID_CSV && json_array_size(replay) > 0) {
            (void)fputc('\n', out);
            print_replay(out, replay, policy->figure, format);
        }
    }
}
