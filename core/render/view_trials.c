#include "render/views.h"

#include "base/clock.h"
#include "base/members.h"
#include "base/memory.h"
#include "render/cells.h"

#include <math.h>
#include <string.h>
#include <time.h>

enum { MOST_SEEDS_LISTED = 12 };

static void add_trials(trial_list *all, const results_setting *setting) {
    for (const trial_list *own = setting->trials; own < setting->trials + STAGE_COUNT; own++) {
        for (size_t i = 0; i < own->count; i++) {
            *ARRAY_PUSH(all->items, all->count) = own->items[i];
        }
    }
}

trial_list all_trials(const results *subject) {
    trial_list all = {0};
    for (size_t i = 0; i < subject->setting_count; i++) {
        add_trials(&all, &subject->settings[i]);
    }
    return all;
}

static const char *or_empty(const char *string) {
    return string ? string : "";
}

typedef int (*trial_order)(const trial_record *a, const trial_record *b);

static int by_group_and_seed(const void *left, const void *right, void *order) {
    const trial_record *a = *(const trial_record *const *)left;
    const trial_record *b = *(const trial_record *const *)right;
    const int group = (*(const trial_order *)order)(a, b);
    return group ? group : (a->seed > b->seed) - (a->seed < b->seed);
}

static void sort_trials(trial_list trials, trial_order order) {
    if (trials.count > 0) {
        qsort_r((void *)trials.items, trials.count, sizeof(void *), by_group_and_seed,
                (void *)&order);
    }
}

/* The sorted trials from `first` on that `order` does not tell apart. */
static trial_list group_at(trial_list trials, size_t first, trial_order order) {
    size_t end = first + 1;
    while (end < trials.count && order(trials.items[first], trials.items[end]) == 0) {
        end++;
    }
    return (trial_list){trials.items + first, end - first};
}

static int by_failure(const trial_record *a, const trial_record *b) {
    return a->status != b->status ? (int)a->status - (int)b->status
                                  : strcmp(or_empty(a->cause), or_empty(b->cause));
}

static int by_machine(const trial_record *a, const trial_record *b) {
    const int order = strcmp(or_empty(a->host), or_empty(b->host));
    return order ? order : strcmp(trial_device(a), trial_device(b));
}

static void add_failure(grid *table, const char *setting, trial_list group) {
    AUTO(text) seeds = {0};
    for (size_t i = 0; i < group.count && i < MOST_SEEDS_LISTED; i++) {
        text_printf(&seeds, "%s%llu", i ? ", " : "", (unsigned long long)group.items[i]->seed);
    }
    grid_name(table, setting);
    grid_text(table, "%s", trial_status_name(group.items[0]->status));
    cell_count(table, group.count);
    grid_text(table, "%s%s", seeds.data, group.count > MOST_SEEDS_LISTED ? ", \u2026" : "");
    grid_text(table, "%s", or_empty(group.items[0]->cause));
}

/* Takes over the table. */
static grid *unless_empty(grid *table, size_t rows) {
    if (rows == 0) {
        grid_free(table);
    }
    return rows ? table : NULL;
}

grid *view_failures(const results *subject) {
    grid *table = grid_headed(NULL, "setting,status,>trials,seeds,cause");
    size_t rows = 0;
    for (size_t i = 0; i < subject->setting_count; i++) {
        trial_list trials = {0};
        add_trials(&trials, &subject->settings[i]);
        sort_trials(trials, by_failure);
        for (size_t first = 0; first < trials.count;) {
            const trial_list group = group_at(trials, first, by_failure);
            if (group.items[0]->status != TRIAL_OK) {
                add_failure(table, subject->settings[i].label, group);
                rows++;
            }
            first += group.count;
        }
        free((void *)trials.items);
    }
    grid_note(table, "Failed trials are left out of every mean and figure.");
    return unless_empty(table, rows);
}

static void cell_date(grid *table, double seconds) {
    date_text date = clock_print(seconds, false);
    const int shown = seconds > 0 && seconds < 1e11 ? 16 : 0; /* up to the minutes */
    *strchr(date.string, 'T') = ' ';
    grid_text(table, "%.*s", shown, date.string);
}

static void add_machine(grid *table, trial_list group) {
    size_t failed = 0;
    size_t shared = 0;
    double first = INFINITY;
    double last = 0;
    for (size_t i = 0; i < group.count; i++) {
        failed += group.items[i]->status != TRIAL_OK;
        shared += group.items[i]->shared;
        first = fmin(first, group.items[i]->ended_at);
        last = fmax(last, group.items[i]->ended_at);
    }
    const trial_record *any = group.items[0];
    grid_name(table, any->host ? any->host : "unknown");
    grid_name(table, *trial_device(any) ? any->device : "unknown");
    cell_count(table, group.count);
    cell_count(table, failed);
    cell_count(table, shared);
    cell_date(table, first);
    cell_date(table, last);
}

grid *view_machines(const results *subject) {
    grid *table = grid_headed(
        "Machines", "host,device,>trials,>failed,>sharing it,>first ended (UTC),>last ended");
    const trial_list trials = all_trials(subject);
    sort_trials(trials, by_machine);
    for (size_t first = 0; first < trials.count;) {
        const trial_list group = group_at(trials, first, by_machine);
        add_machine(table, group);
        first += group.count;
    }
    free((void *)trials.items);
    return unless_empty(table, trials.count);
}

grid *view_changes(const results *subject) {
    grid *table = grid_headed("Settings", "setting,identity,varied keys");
    for (size_t i = 0; i < subject->setting_count; i++) {
        const results_setting *setting = &subject->settings[i];

        AUTO(text) listed = {0};
        FOR_EACH_MEMBER (key, value, setting->changes) {
            AUTO_FREE char *spelling = spell_value(value);
            text_printf(&listed, "%s%s=%s", listed.length ? ", " : "", key, spelling);
        }
        grid_name(table, setting->label);
        grid_text(table, "%.8s", or_empty(setting->planned->identity));
        grid_text(table, "%s", text_string(&listed));
    }
    /* Trials from a CSV have neither. */
    return unless_empty(table, json_object_size(subject->plan->sources));
}

grid *view_common_keys(const results *subject) {
    json_auto_t *common = NULL;
    for (size_t i = 0; i < subject->setting_count; i++) {
        json_auto_t *own = plan_config(subject->settings[i].planned);
        common = common ? common : json_copy(own);
        members_keep_equal(common, own);
    }
    return grid_of_members(common, "Common to all settings", "key,value");
}

grid *view_sources(const results *subject) {
    return grid_of_members(subject->plan->sources, "Code and data", "source,digest");
}
