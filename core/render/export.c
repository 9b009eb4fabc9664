#include "render/print.h"

#include "analysis/selection.h"
#include "base/csv.h"
#include "base/members.h"
#include "base/memory.h"
#include "base/number.h"
#include "render/cells.h"
#include "store/import.h"
#include <math.h>
#include <string.h>

typedef struct columns {
    strings metrics;
    bool shared, stage, cause;
    bool headline; /* its name and place do not tell all that the plan says of it */
    json_t *keys;  /* those that are varied */
} columns;

/* Fresh trials belong to the finalists, though another setting may have the same identity. */
static trial_list trials_of(const results *subject, const bool *finalists, size_t setting,
                            plan_stage stage) {
    return stage == STAGE_MAIN || finalists[setting] || subject->settings[setting].foreign
               ? subject->settings[setting].trials[stage]
               : (trial_list){0};
}

static columns choose_columns(const results *subject, const bool *finalists) {
    columns chosen = {.keys = json_object()};
    const strings *names = &subject->metric_names;
    const char *headline = metric_of(subject, metric_headline(subject)).name;
    if (strings_contain(names, headline)) {
        strings_add(&chosen.metrics, headline);
        chosen.headline = subject->objective->goal || !isnan(subject->objective->target) ||
                          metric_depends_on_device(headline) || subject->from_tracker;
    }
    chosen.headline |= subject->plan->workload_count > 0;
    for (int times = 0; times <= 1; times++) {
        for (size_t i = 0; i < names->count; i++) {
            if (metric_depends_on_device(names->items[i]) == times &&
                !string_equal(names->items[i], headline) &&
                !json_object_get(subject->faults, names->items[i])) {
                strings_add(&chosen.metrics, names->items[i]);
            }
        }
    }
    for (size_t i = 0; i < subject->setting_count * STAGE_COUNT; i++) {
        const trial_list trials = trials_of(subject, finalists, i / STAGE_COUNT, i % STAGE_COUNT);
        for (size_t j = 0; j < trials.count; j++) {
            chosen.shared |= trials.items[j]->shared;
            chosen.stage |= i % STAGE_COUNT == STAGE_FRESH;
            chosen.cause |= trials.items[j]->cause && *trials.items[j]->cause;
        }
    }
    for (size_t i = 0; i < subject->setting_count; i++) {
        (void)json_object_update_missing(chosen.keys, (json_t *)subject->settings[i].changes);
    }
    for (size_t i = 0; i < names->count; i++) {
        (void)json_object_del(chosen.keys, names->items[i]);
    }
    (void)json_object_del(chosen.keys, "seed");
    return chosen;
}

static void print_text(FILE *out, const char *string) {
    (void)fputc(',', out);
    csv_write_name(out, string ? string : "");
}

/* The cells that all the trials of a setting end with. The caller frees them. */
static char *cells_of_setting(const results *subject, const columns *chosen,
                              const results_setting *setting) {
    char *cells = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&cells, &size);
    if (!out) {
        abort(); /* as memory.h does */
    }
    const plan_objective *own = setting->section < subject->plan->workload_count
                                    ? &subject->plan->workloads[setting->section].objective
                                    : subject->objective;
    if (chosen->headline) {
        print_text(out,
                   own->metric || !chosen->metrics.count ? own->metric : chosen->metrics.items[0]);
        print_text(out, own->goal ? metric_goal_names[own->goal] : "");
        (void)fprintf(out, ",%s", isnan(own->target) ? "" : number_print(own->target).string);
    }
    /* An imported identity has the setting's name after a colon. */
    const char *identity = setting->planned->identity ? setting->planned->identity : "";
    AUTO_FREE char *digest = string_slice(identity, strcspn(identity, ":"));
    print_text(out, string_after(identity, CSV_IDENTITY) ? "" : digest);
    FOR_EACH_MEMBER (key, value, chosen->keys) {
        const json_t *varied = json_object_get(setting->changes, key);
        varied = varied ? varied : plan_value(setting->planned, key);
        AUTO_FREE char *spelling =
            varied && !json_is_null(varied) ? spell_value(varied) : string_copy("");
        (void)fputc(',', out);
        (json_is_number(varied) ? csv_write_text : csv_write_name)(out, spelling);
    }
    (void)fclose(out);
    return cells;
}

static void print_trial(FILE *out, const columns *chosen, const char *setting,
                        const trial_record *trial, plan_stage stage) {
    csv_write_name(out, setting);
    (void)fprintf(out, ",%llu,%s", (unsigned long long)trial->seed,
                  trial_status_name(trial->status));
    for (size_t i = 0; i < chosen->metrics.count; i++) {
        const trial_metric *found = trial_metric_find(trial, chosen->metrics.items[i]);
        (void)fputc(',', out);
        (void)fputs(found ? number_print(found->value).string : "", out);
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
}

void export_trials(FILE *out, const results *subject) {
    AUTO_FREE bool *finalists = memory_new(subject->setting_count, sizeof *finalists);
    selection_all_finalists(finalists, subject);
    columns chosen = choose_columns(subject, finalists);
    (void)fputs("setting,seed,status", out);
    for (size_t i = 0; i < chosen.metrics.count; i++) {
        print_text(out, chosen.metrics.items[i]);
    }
    (void)fprintf(out, ",device,host%s%s%s%s,identity", chosen.shared ? ",shared" : "",
                  chosen.stage ? ",stage" : "", chosen.cause ? ",cause" : "",
                  chosen.headline ? ",headline,headline_goal,headline_target" : "");
    FOR_EACH_MEMBER (key, value, chosen.keys) {
        print_text(out, key);
    }
    (void)fputc('\n', out);
    for (int stage = 0; stage < STAGE_COUNT; stage++) {
        for (size_t i = 0; i < subject->setting_count; i++) {
            const trial_list trials = trials_of(subject, finalists, i, stage);
            AUTO_FREE char *ending = cells_of_setting(subject, &chosen, &subject->settings[i]);
            for (size_t j = 0; j < trials.count; j++) {
                print_trial(out, &chosen, subject->settings[i].name, trials.items[j], stage);
                (void)fprintf(out, "%s\n", ending);
            }
        }
    }
    json_decref(chosen.keys);
    strings_free(&chosen.metrics);
}
