#include "render/export.h"

#include "analysis/selection.h"
#include "base/csv.h"
#include "base/members.h"
#include "base/memory.h"
#include "base/number.h"
#include "store/csv_import.h"

typedef struct columns {
    strings metrics;
    bool shared, stage, cause;
    /* The headline, if its name and place do not tell all that the plan says of it; else NULL. */
    const char *headline, *goal;
    const json_t *target;
} columns;

/* Fresh trials belong to the finalists, though another setting may have the same identity. */
static trial_list trials_of(const results *subject, const bool *finalists, size_t setting,
                            plan_stage stage) {
    return stage == STAGE_MAIN || finalists[setting] ? subject->settings[setting].trials[stage]
                                                     : (trial_list){0};
}

static columns choose_columns(const results *subject, const bool *finalists) {
    columns chosen = {0};
    const strings *names = &subject->metric_names;
    const char *headline = metric_of(subject, metric_headline(subject)).name;
    if (strings_contain(names, headline)) {
        strings_add(&chosen.metrics, headline);
        chosen.goal = member_text(subject->plan, "goal");
        chosen.target = json_object_get(subject->plan, "target");
        if (chosen.goal || json_is_number(chosen.target) || metric_depends_on_device(headline)) {
            chosen.headline = headline;
        }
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
        const trial_list trials = trials_of(subject, finalists, i / STAGE_COUNT, i % STAGE_COUNT);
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
                        const trial_record *trial, plan_stage stage) {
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
    if (chosen->headline) {
        print_text(out, chosen->headline);
        print_text(out, chosen->goal);
        (void)fprintf(out, ",%s",
                      json_is_number(chosen->target)
                          ? number_print(json_number_value(chosen->target)).string
                          : "");
    }
    (void)fputc('\n', out);
}

void export_trials(FILE *out, const results *subject) {
    bool *finalists = memory_new(subject->setting_count, sizeof *finalists);
    selection_finalists(finalists, subject);
    columns chosen = choose_columns(subject, finalists);
    (void)fputs("setting,seed,status", out);
    for (size_t i = 0; i < chosen.metrics.count; i++) {
        print_text(out, chosen.metrics.items[i]);
    }
    (void)fprintf(out, ",device,host%s%s%s%s\n", chosen.shared ? ",shared" : "",
                  chosen.stage ? ",stage" : "", chosen.cause ? ",cause" : "",
                  chosen.headline ? ",headline,headline_goal,headline_target" : "");
    for (int stage = 0; stage < STAGE_COUNT; stage++) {
        for (size_t i = 0; i < subject->setting_count; i++) {
            const trial_list trials = trials_of(subject, finalists, i, stage);
            for (size_t j = 0; j < trials.count; j++) {
                print_trial(out, &chosen, subject->settings[i].name, trials.items[j], stage);
            }
        }
    }
    strings_free(&chosen.metrics);
    free(finalists);
}
