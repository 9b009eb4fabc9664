#include "tables/export.h"

#include "base/number.h"
#include "records/csv.h"
#include "records/csv_import.h"
#include "tables/metric.h"

#include <math.h>

typedef struct columns {
    strings metrics;
    bool shared, stage, cause;
} columns;

static columns choose_columns(const study *subject) {
    columns chosen = {0};
    const strings *names = &subject->metric_names;
    const char *headline = metric_of(subject, metric_headline(subject)).name;
    if (strings_contain(names, headline)) {
        strings_add(&chosen.metrics, headline);
    }
    for (int times = 0; times <= 1; times++) {
        for (size_t i = 0; i < names->count; i++) {
            if (metric_depends_on_device(names->items[i]) == times &&
                !string_equal(names->items[i], headline)) {
                strings_add(&chosen.metrics, names->items[i]);
            }
        }
    }
    for (size_t i = 0; i < subject->setting_count * STAGE_COUNT; i++) {
        const trial_list trials = subject->settings[i / STAGE_COUNT].trials[i % STAGE_COUNT];
        for (size_t j = 0; j < trials.count; j++) {
            chosen.shared |= trials.items[j]->shared;
            chosen.stage |= i % STAGE_COUNT == STAGE_FRESH;
            chosen.cause |= trials.items[j]->cause && *trials.items[j]->cause;
        }
    }
    return chosen;
}

static void print_text(FILE *out, const char *string) {
    (void)fputc(',', out);
    csv_write_name(out, string ? string : "");
}

static void print_trial(FILE *out, const columns *chosen, const char *setting,
                        const trial_record *trial, study_stage stage) {
    csv_write_name(out, setting);
    (void)fprintf(out, ",%llu,%s", (unsigned long long)trial->seed,
                  trial_status_name(trial->status));
    for (size_t i = 0; i < chosen->metrics.count; i++) {
        const trial_metric *found = trial_metric_find(trial, chosen->metrics.items[i]);
        (void)fprintf(out, ",%s", found ? number_print(found->value).string : "");
    }
    print_text(out, trial->device);
    print_text(out, trial->host);
    if (chosen->shared) {
        print_text(out, trial->shared ? "true" : "false");
    }
    if (chosen->stage) {
        print_text(out, stage == STAGE_FRESH ? CSV_FRESH_STAGE : "main");
    }
    if (chosen->cause) {
        print_text(out, trial->cause);
    }
    (void)fputc('\n', out);
}

void export_trials(FILE *out, const study *subject) {
    columns chosen = choose_columns(subject);
    (void)fputs("setting,seed,status", out);
    for (size_t i = 0; i < chosen.metrics.count; i++) {
        print_text(out, chosen.metrics.items[i]);
    }
    (void)fprintf(out, ",device,host%s%s%s\n", chosen.shared ? ",shared" : "",
                  chosen.stage ? ",stage" : "", chosen.cause ? ",cause" : "");
    for (int stage = 0; stage < STAGE_COUNT; stage++) {
        for (size_t i = 0; i < subject->setting_count; i++) {
            const study_setting *setting = &subject->settings[i];
            for (size_t j = 0; j < setting->trials[stage].count; j++) {
                print_trial(out, &chosen, setting->name, setting->trials[stage].items[j], stage);
            }
        }
    }
    strings_free(&chosen.metrics);
}
