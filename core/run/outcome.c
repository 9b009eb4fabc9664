#include "run/outcome.h"

#include "base/members.h"
#include "base/memory.h"
#include "base/terminal.h"

#include <math.h>

json_t *outcome_new(trial_status status, const char *cause, json_t *metrics) {
    AUTO_FREE char *line = cause && *cause ? terminal_safe(cause) : NULL;
    return json_pack("{s:s, s:s*, s:o}", "status", trial_status_name(status), "cause", line,
                     "metrics", metrics);
}

json_t *outcome_failed(trial_status status, const char *cause) {
    return outcome_new(status, cause, json_object());
}

json_t *outcome_of_training(const engine_result *result) {
    json_t *metrics = json_object();
    for (size_t i = 0; i < result->metric_count; i++) {
        if (isfinite(result->metrics[i].value)) {
            json_object_set_new(metrics, result->metrics[i].name,
                                json_real(result->metrics[i].value));
        }
    }
    return outcome_new(result->status, result->cause, metrics);
}

trial_status outcome_status(const json_t *outcome) {
    const char *name = member_text(outcome, "status");
    trial_status status = TRIAL_CRASHED;
    return name && trial_status_parse(&status, name) ? status : TRIAL_CRASHED;
}

const char *outcome_cause(const json_t *outcome) {
    return member_text(outcome, "cause");
}
