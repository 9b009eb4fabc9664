#include "store/trackers.h"

#include "base/text.h"

#include <string.h>

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

static const char *const parameter_prefixes[] = {"params.", "params_", "Param ",
                                                 "config/", "config.", NULL};

static const char *after_any(const char *string, const char *const *prefixes) {
    while (*prefixes && !string_after(string, *prefixes)) {
        prefixes++;
    }
    return *prefixes && string[strlen(*prefixes)] ? string + strlen(*prefixes) : NULL;
}

/* From 1; 0 if it is not among them. */
static int place_among(const char *word, const char *const *words) {
    return string_find_fold(words, word) + 1;
}

const char *tracker_bare_name(const char *column) {
    const char *bare = after_any(column, parameter_prefixes);
    if (!bare) {
        bare = after_any(column, WORDS("metrics.", "summary.", "user_attrs_", "UserAttribute ",
                                       "tags.mlflow.", "tags."));
    }
    return bare ? bare : column;
}

bool tracker_is_parameter(const char *column) {
    return after_any(column, parameter_prefixes) != NULL;
}

bool tracker_is_seed(const char *column) {
    const char *bare = tracker_bare_name(column);
    return place_among(bare, WORDS("seed", "random_state")) || string_ends_with(bare, "_seed") ||
           string_ends_with(bare, ".seed") || string_ends_with(bare, "/seed");
}

bool tracker_is_run_id(const char *column) {
    return place_among(column,
                       WORDS("trial_id", "run_id", "run id", "run_uuid", "run", "dir_name"));
}

bool tracker_is_label(const char *column) {
    return place_among(tracker_bare_name(column), WORDS("name", "run name", "runName", "group"));
}

bool tracker_ends_chart(const char *column) {
    return strstr(column, " - ") && string_ends_with(column, "__MAX");
}

int tracker_step_rank(const char *column) {
    return place_among(column, WORDS("epoch", "iter", "iteration", "global_step",
                                     "trainer/global_step", "step", "_step", "training_iteration"));
}

tracker_state tracker_read_state(trial_status *status, const char *word) {
    if (trial_status_parse(status, word)) {
        return STATE_ENDED;
    }
    if (place_among(word, WORDS("finished", "complete", "completed", "terminated"))) {
        *status = TRIAL_OK;
        return STATE_ENDED;
    }
    /* What a pruned or killed run last reported is not its result. */
    if (place_among(word, WORDS("failed", "fail", "error", "killed", "preempted", "pruned"))) {
        *status = TRIAL_CRASHED;
        return STATE_ENDED;
    }
    return place_among(word,
                       WORDS("running", "pending", "waiting", "scheduled", "paused", "preempting"))
               ? STATE_UNDER_WAY
               : STATE_UNKNOWN;
}
