#include "analysis/metric.h"

#include "base/memory.h"
#include "store/trackers.h"

#include <ctype.h>
#include <string.h>

const char *const metric_goal_names[] = {"auto", "min", "max", NULL};

/* The name's words in lower case, with a space on both sides of each. A word also ends at a capital
 * (valLoss, MSELoss), and with `at_digits` before its digits (acc1). */
static char *spaced_words(const char *name, bool at_capitals, bool at_digits) {
    text words = {0};
    text_add_char(&words, ' ');
    for (const unsigned char *at = (const unsigned char *)name; *at; at++) {
        const int before = at > (const unsigned char *)name ? at[-1] : ' ';
        const bool capital = isupper(*at) && (!isupper(before) || islower(at[1]));
        if ((at_capitals && capital) || (at_digits && isdigit(*at) && isalpha(before))) {
            text_add_char(&words, ' ');
        }
        text_add_char(&words, (char)(isalnum(*at) || *at > '~' ? tolower(*at) : ' '));
    }
    text_add_char(&words, ' ');
    return text_take(&words);
}

/* Whether a word of `name` is among `words`, which has a space on both sides of each. */
static bool has_word(const char *name, const char *words) {
    bool found = false;
    for (int cuts = 0; cuts < 3 && !found; cuts++) {
        AUTO_FREE char *own = spaced_words(name, cuts > 0, cuts > 1);
        for (const char *at = own; at[1] && !found; at = strchr(at + 1, ' ')) {
            const size_t length = strcspn(at + 1, " ");
            found = length > 0 && memmem(words, strlen(words), at, length + 2);
        }
    }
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

/* neg_mean_squared_error, -loss, 1-accuracy, accuracy_drop, error_reduction. */
static bool is_negated(const char *name) {
    return *name == '-' || string_after(name, "1-") || string_after(name, "1 - ") ||
           has_word(name, " neg negative negated minus inverse inv drop reduction decrease ");
}

static plan_goal goal_of_words(const char *name) {
    if (is_rate(name)) {
        return GOAL_MAX;
    }
    if (metric_depends_on_device(name) ||
        has_word(name, " loss logloss error err nll perplexity ppl bpb bpc mse mae mape rmse wer "
                       "cer fid ece regret cost memory crossentropy brier lpips ")) {
        return GOAL_MIN;
    }
    if (has_word(name, " accuracy acc top1 top5 score f1 auc auroc map iou miou bleu rouge psnr "
                       "dice ssim r2 likelihood recall precision reward return ")) {
        return GOAL_MAX;
    }
    return GOAL_UNKNOWN;
}

plan_goal metric_goal_of_name(const char *name) {
    const plan_goal goal = goal_of_words(name);
    if (goal == GOAL_UNKNOWN || !is_negated(name)) {
        return goal;
    }
    return goal == GOAL_MIN ? GOAL_MAX : GOAL_MIN;
}

/* Only the built-in trainer's units are known: another program's accuracy may be a fraction. */
static const char *unit_of(const results *subject, const char *name) {
    size_t first = 0;
    while (first < subject->setting_count && subject->settings[first].hidden) {
        first++;
    }
    if (first == subject->setting_count ||
        !plan_value(subject->settings[first].planned, "model.name")) {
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

/* How much it looks like a result: 0 for a time, a counter or a parameter. */
static int promise_of(const results *subject, const char *name) {
    const bool known = metric_goal_of_name(name) != GOAL_UNKNOWN;
    const bool counts =
        has_word(name, " id index run trial fold seed epoch epochs step steps ") ||
        (!known && has_word(name, " number iter iteration iterations pid timestamp unnamed "
                                  "datetime version ended count "));
    if (metric_depends_on_device(name) || tracker_is_parameter(name) ||
        string_equal(name, GENERAL_OPS) || (counts && !(known && subject->from_tracker))) {
        return 0;
    }
    if (!subject->from_tracker) {
        return known || varies_with_seed(subject, name) ? 2 : 1;
    }
    /* Optuna's objective. A tracker's columns come in any order, and --by may leave parameters
     * varying within a setting. */
    if (string_equal_fold(name, "value") || string_after(name, "values_")) {
        return 7;
    }
    const bool varies = varies_with_seed(subject, name);
    return 1 + (2 * known) + varies + (known && !has_word(name, " train training scale weight "));
}

const char *metric_headline(const results *subject) {
    const strings *names = &subject->metric_names;
    if (subject->objective->metric) {
        return subject->objective->metric;
    }
    /* An export has its headline first; a command's metrics come in any order. */
    if (subject->plan->seeds.count > 0 && strings_contain(names, "accuracy")) {
        return "accuracy";
    }
    const char *headline = names->count ? names->items[0] : "";
    int best = 0;
    for (size_t i = 0; i < names->count && (best < 2 || subject->from_tracker); i++) {
        const int promise = promise_of(subject, names->items[i]);
        headline = promise > best ? names->items[i] : headline;
        best = promise > best ? promise : best;
    }
    return headline;
}

static const char *spelling_of(const results *subject, const char *name) {
    const strings *names = &subject->metric_names;
    for (size_t i = 0; i < names->count && !strings_contain(names, name); i++) {
        if (string_equal_fold(names->items[i], name) ||
            (string_equal_fold(tracker_bare_name(names->items[i]), name) &&
             !tracker_is_parameter(names->items[i]))) {
            return names->items[i];
        }
    }
    return name;
}

metric metric_of(const results *subject, const char *name) {
    metric measure = {.name = spelling_of(subject, name), .goal = metric_goal_of_name(name)};
    measure.unit = unit_of(subject, measure.name);
    measure.guessed = measure.goal == GOAL_UNKNOWN || is_negated(name);
    if (subject->objective->goal && string_equal_fold(name, metric_headline(subject))) {
        measure.goal = subject->objective->goal;
        measure.guessed = false;
    }
    if (subject->devices.count > 1 && metric_depends_on_device(name)) {
        measure.device = subject->devices.items[0];
    }
    return measure;
}

bool metric_prefers(metric measure, double a, double b) {
    return measure.goal == GOAL_MIN ? a < b : a > b;
}
