#include "cost/expenses.h"

#include "base/members.h"
#include "base/memory.h"
#include "base/terminal.h"
#include "render/journals.h"
#include "stats/stats.h"
#include "store/journal.h"

#include <math.h>
#include <string.h>

enum { MANY_TRIALS = 100 };

/* A record and a journal read two clocks at slightly different moments. */
static const double clock_slack_s = 0.25;

json_t *expenses_read_runs(const char *const *folders, size_t count) {
    json_t *runs = json_array();
    json_auto_t *writers = json_object();
    for (size_t i = 0; i < count; i++) {
        json_auto_t *found = journals_read(folders[i], "run");
        FOR_EACH_ELEMENT (run, found) {
            if (members_insert(writers, member_or_empty(run, "writer"))) {
                (void)json_array_append(runs, run);
            }
        }
    }
    return runs;
}

static bool ran_on(const trial_record *trial, const char *device) {
    return string_equal(priced_name(trial->device), device);
}

double expenses_per_trial(const results_setting *settings, size_t count, const char *device) {
    double sums[2] = {0}; /* alone, and shared */
    double counts[2] = {0};
    for (size_t i = 0; i < count * STAGE_COUNT; i++) {
        const trial_list trials = settings[i / STAGE_COUNT].trials[i % STAGE_COUNT];
        for (size_t j = 0; j < trials.count; j++) {
            const trial_record *trial = trials.items[j];
            const double seconds = trial_metric_value(trial, "wall_s");
            if (trial->status == TRIAL_OK && ran_on(trial, device) && isfinite(seconds)) {
                sums[trial->shared] += seconds;
                counts[trial->shared]++;
            }
        }
    }
    const bool shared = counts[0] == 0;
    return counts[shared] > 0 ? sums[shared] / counts[shared] : NAN;
}

/* A run that was killed is counted up to its last trial. */
static double length_of(const json_t *run, const records_store *store) {
    const double recorded = member_number(json_object_get(run, "whole"), "total_s");
    if (!isnan(recorded)) {
        return recorded;
    }
    const double started_at = member_number(run, "started_at");
    double longest = 0;
    for (size_t i = 0; i < records_count(store); i++) {
        const trial_record *trial = records_at(store, i);
        const double since_start = trial_metric_value(trial, "since_start_s");
        if (fabs(trial->ended_at - since_start - started_at) < clock_slack_s) {
            longest = fmax(longest, since_start);
        }
    }
    return longest;
}

/* The journal has an entry for each worker, and workers may share a device. */
static size_t count_devices(const json_t *run, const char *device) {
    const json_t *workers = json_object_get(run, "devices");
    AUTO(strings) ids = {0};
    FOR_EACH_ELEMENT (worker, workers) {
        const char *id = member_or_empty(worker, "id");
        if (string_equal(member_or_empty(worker, "name"), device)) {
            strings_add_once(&ids, id);
        }
    }
    return ids.count;
}

expenses expenses_on(const char *device, const sources *read, const json_t *runs) {
    AUTO_FREE double *firsts = memory_new(json_array_size(runs), sizeof *firsts);
    AUTO_FREE double *setups = memory_new(json_array_size(runs), sizeof *setups);
    size_t count = 0;
    double whole_s = NAN;
    FOR_EACH_ELEMENT (run, runs) {
        const size_t devices = count_devices(run, device);
        if (devices > 0) {
            whole_s = fmax(whole_s, 0) + ((double)devices * length_of(run, read->store));
        }
        const json_t *first = json_object_get(run, "first_result");
        const double total_s = member_number(first, "total_s");
        const trial_record *trial = records_find(read->store, member_or_empty(first, "identity"),
                                                 (uint64_t)member_int(first, "seed"));
        if (trial && total_s >= 0 && string_equal(member_or_empty(first, "device"), device)) {
            firsts[count] = total_s;
            setups[count++] = fmax(total_s - trial_metric_value(trial, "wall_s"), 0);
        }
    }
    const expenses found = {
        stats_median(firsts, count), stats_median(setups, count),
        expenses_per_trial(read->results->settings, read->results->setting_count, device), whole_s};
    return found;
}

static void add_row(grid *table, const char *device, const char *what, double seconds,
                    double cost) {
    grid_name(table, device);
    grid_text(table, "%s", what);
    if (isnan(seconds)) {
        grid_blank(table);
    } else {
        grid_number(table, seconds, "%.*f", seconds < 1 ? 3 : 2, seconds);
    }
    if (isnan(cost)) {
        grid_blank(table);
    } else {
        grid_number(table, cost, "%s", show_money(cost).string);
    }
}

/* Those of failed and earlier trials too, since they were paid for. */
static strings devices_used(const records_store *store, const char *wanted) {
    strings devices = {0};
    for (size_t i = 0; i < records_count(store); i++) {
        const char *device = priced_name(records_at(store, i)->device);
        if (!wanted || strcasestr(device, wanted)) {
            strings_add_once(&devices, device);
        }
    }
    strings_sort(&devices);
    return devices;
}

static grid *empty_table(const price_list *prices) {
    grid *table = grid_titled("Cost in %s, at the prices of %s", prices->currency, prices->date);
    grid_columns(table, "device,for,>seconds,>cost");
    grid_note(table, "The first result and 100 trials include the program's start. The whole "
                     "experiment is every run in the folder, times its devices.");
    return table;
}

grid *expenses_table(const sources *read, const json_t *runs, const price_list *prices,
                     const char *wanted) {
    grid *table = empty_table(prices);
    AUTO(strings) devices = devices_used(read->store, wanted);
    double all_s = 0;
    double all_cost = 0;
    for (size_t i = 0; i < devices.count; i++) {
        const char *device = devices.items[i];
        const double rate = prices_per_second(prices, device);
        const expenses spent = expenses_on(device, read, runs);
        const double many_s = spent.setup_s + (MANY_TRIALS * spent.trial_s);
        add_row(table, device, "first result", spent.first_result_s, spent.first_result_s * rate);
        add_row(table, device, "one trial", spent.trial_s, spent.trial_s * rate);
        add_row(table, device, "100 trials", many_s, many_s * rate);
        add_row(table, device, "whole experiment", spent.whole_s, spent.whole_s * rate);
        all_s += spent.whole_s;
        all_cost += spent.whole_s * rate;
        if (isnan(rate)) {
            grid_note(table, "%s has no [device.%s].", prices->path, device);
        }
    }
    if (devices.count == 0 && wanted) {
        grid_note(table, "No device has '%s' in its name.", wanted);
    }
    if (devices.count > 1) {
        add_row(table, "all", "whole experiment", all_s, all_cost);
    }
    return table;
}

static grid *view_cost(const sources *read, const sources_request *request, const char *device) {
    json_auto_t *runs = expenses_read_runs(request->paths, request->path_count);
    if (json_array_size(runs) == 0) {
        return NULL;
    }
    AUTO(price_list) prices = {0};
    ablate_error error;
    grid *table = prices_read(&prices, &error) ? NULL : expenses_table(read, runs, &prices, device);
    if (!table) {
        terminal_say("The page has no costs: %s", error.message);
    }
    return table;
}

cost_tables cost_tables_gather(const sources *read, const sources_request *request,
                               const char *device) {
    static const table_part parts[] = {PART_COST, PART_PHASES, PART_ENERGY, PART_TIMING};
    cost_tables self = {(grid **)memory_new(COUNT_OF(parts) + 1, sizeof(void *))};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        grid *table = parts[i] == PART_COST
                          ? view_cost(read, request, device)
                          : journals_table(parts[i], request->paths, request->path_count,
                                           request->older, device);
        if (table) {
            self.tables[self.count++] = table;
        }
    }
    return self;
}

void cost_tables_free(cost_tables *self) {
    for (size_t i = 0; i < self->count; i++) {
        grid_free(self->tables[i]);
    }
    free((void *)self->tables);
}
