#include "analysis/metric.h"

#include "base/members.h"
#include "base/memory.h"
#include "store/stored_plan.h"

#include <string.h>

const char *const metric_goal_names[] = {"auto", "min", "max", NULL};

/* Whether a word of `name` is among `words`, which has a space on both sides of each. */
static bool has_word(const char *name, const char *words) {
    char *lower = string_lower(string_copy(name));
    strings parts = string_split(lower, "_-./@ ()[]%");
    bool found = false;
    for (size_t i = 0; i < parts.count && !found; i++) {
        char *spaced = string_printf(" %s ", parts.items[i]);
        found = strstr(words, spaced) != NULL;
        free(spaced);
    }
    strings_free(&parts);
    free(lower);
    return found;
}

static bool is_rate(const char *name) {
    return string_ends_with(name, "_per_s") || string_ends_with(name, "_per_sec") ||
           string_ends_with(name, "_per_second") || has_word(name, " throughput speed tflops ");
}

bool metric_depends_on_device(const char *name) {
    return is_rate(name) || string_ends_with(name, "_s") || string_ends_with(name, "_j") ||
           has_word(name, " time runtime duration seconds sec secs ms latency joules ");
}

plan_goal metric_goal_of_name(const char *name) {
    if (is_rate(name)) {
        return GOAL_MAX;
    }
    if (metric_depends_on_device(name) ||
        has_word(name, " loss error err nll perplexity ppl bpb bpc mse mae rmse wer cer fid ece "
                       "regret cost memory ")) {
        return GOAL_MIN;
    }
    if (has_word(name, " accuracy acc top1 top5 score f1 auc auroc map iou miou bleu rouge psnr "
                       "recall precision reward return ")) {
        return GOAL_MAX;
    }
    return GOAL_UNKNOWN;
}

/* Only the built-in trainer's units are known: another program's accuracy may be a fraction. */
static const char *unit_of(const results *subject, const char *name) {
    const json_t *first = json_array_get(json_object_get(subject->plan, "settings"), 0);
    json_t *config = stored_setting_object(subject->plan, first, "config");
    const bool built_in = json_object_get(config, "model.name") != NULL;
    json_decref(config);
    if (!built_in) {
        return NULL;
    }
    const char *split = string_after(name, "val_");
    const char *kind = split ? split : name;
    if (string_equal(kind, "accuracy") || string_equal(kind, "error")) {
        return "%";
    }
    return string_equal(kind, "loss") ? "nats" : NULL;
}

/* A column that only labels its setting, such as a learning rate, does not. */
static bool varies_with_seed(const results *subject, const char *name) {
    for (size_t i = 0; i < subject->setting_count; i++) {
        const trial_list trials = subject->settings[i].trials[STAGE_MAIN];
        for (size_t j = 1; j < trials.count; j++) {
            const double change = trial_metric_value(trials.items[j], name) -
                                  trial_metric_value(trials.items[j - 1], name);
            if (change > 0 || change < 0) {
                return true;
            }
        }
    }
    return false;
}

const char *metric_headline(const results *subject) {
    const char *planned = member_text(subject->plan, "metric");
    if (planned) {
        return planned;
    }
    /* An export has its headline first; a command's metrics come in any order. */
    if (subject->seeds.count > 0 && strings_contain(&subject->metric_names, "accuracy")) {
        return "accuracy";
    }
    const char *fallback = NULL;
    for (size_t i = 0; i < subject->metric_names.count; i++) {
        const char *name = subject->metric_names.items[i];
        if (metric_depends_on_device(name) ||
            has_word(name, " id index run trial fold seed epoch epochs step steps ")) {
            continue;
        }
        if (metric_goal_of_name(name) != GOAL_UNKNOWN || varies_with_seed(subject, name)) {
            return name;
        }
        fallback = fallback ? fallback : name;
    }
    if (fallback) {
        return fallback;
    }
    return subject->metric_names.count ? subject->metric_names.items[0] : "";
}

static const char *spelling_of(const results *subject, const char *name) {
    const strings *names = &subject->metric_names;
    for (size_t i = 0; i < names->count && !strings_contain(names, name); i++) {
        if (string_equal_fold(names->items[i], name)) {
            return names->items[i];
        }
    }
    return name;
}

metric metric_of(const results *subject, const char *name) {
    metric measure = {.name = spelling_of(subject, name), .goal = metric_goal_of_name(name)};
    measure.unit = unit_of(subject, measure.name);
    const char *goal = member_text(subject->plan, "goal");
    if (goal && string_equal_fold(name, metric_headline(subject))) {
        measure.goal = string_equal(goal, "min") ? GOAL_MIN : GOAL_MAX;
    }
    if (subject->devices.count > 1 && metric_depends_on_device(name)) {
        measure.device = subject->devices.items[0];
    }
    return measure;
}

bool metric_prefers(metric measure, double a, double b) {
    return measure.goal == GOAL_MIN ? a < b : a > b;
}
