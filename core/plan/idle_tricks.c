#include "plan/idle_tricks.h"

#include "base/members.h"
#include "base/memory.h"
#include "loader/option.h"

#include <string.h>

static bool read_duration(ablate_duration *span, const json_t *config, const char *key) {
    const char *written = member_text(config, key);
    ablate_error ignored;
    return written && duration_parse(span, written, &ignored) == ABLATE_OK;
}

static bool is_surely_past(ablate_duration start, ablate_duration end) {
    return start.unit == ABLATE_NEVER ||
           (end.unit != ABLATE_NEVER &&
            (end.amount == 0 || (start.unit == end.unit && start.amount >= end.amount)));
}

static ablate_duration length_of(const json_t *config) {
    const double steps = json_number_value(json_object_get(config, "train.steps"));
    const double epochs = json_number_value(json_object_get(config, "train.epochs"));
    if (member_is_true(config, "train.whole_epochs") || steps + epochs == 0) {
        return (ablate_duration){ABLATE_NEVER};
    }
    return steps > 0 ? (ablate_duration){ABLATE_STEPS, steps}
                     : (ablate_duration){ABLATE_EPOCHS, epochs};
}

void idle_tricks_describe(strings *sentences, const json_t *config, int64_t steps_per_epoch,
                          int64_t steps) {
    const ablate_duration all = {ABLATE_PERCENT, 100};
    FOR_EACH_MEMBER (key, value, config) {
        ablate_duration start;
        if (!string_after(key, "trick.") || !string_ends_with(key, ".start") ||
            !read_duration(&start, config, key)) {
            continue;
        }
        AUTO_FREE char *until_key =
            string_printf("%.*s.until", (int)(strrchr(key, '.') - key), key);
        ablate_duration until;
        if (!read_duration(&until, config, until_key)) {
            until = all;
        }
        const bool is_sure = is_surely_past(start, all) || is_surely_past(start, until) ||
                             is_surely_past(start, length_of(config));
        const int64_t first = ablate_duration_steps(start, steps_per_epoch, steps);
        const bool is_idle =
            first >= steps || first >= ablate_duration_steps(until, steps_per_epoch, steps);
        if (steps == 0 ? is_sure : is_idle && !is_sure) {
            strings_printf(sentences,
                           "%s (%s) leaves the trick no step to act in; start it earlier", key,
                           json_string_value(value));
        }
    }
}
