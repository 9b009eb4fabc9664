#include "store/trial.h"

#include "base/text.h"

#include <math.h>

static const char *const status_names[TRIAL_STATUS_COUNT + 1] = {"ok", "diverged", "crashed",
                                                                 "timeout"};

const char *trial_status_name(trial_status status) {
    return status_names[status];
}

bool trial_status_parse(trial_status *status, const char *name) {
    const int index = string_find_fold(status_names, name);
    *status = index < 0 ? *status : (trial_status)index;
    return index >= 0;
}

const trial_metric *trial_metric_find(const trial_record *trial, const char *name) {
    for (size_t i = 0; i < trial->metric_count; i++) {
        if (*trial->metrics[i].name == *name && string_equal(trial->metrics[i].name, name)) {
            return &trial->metrics[i];
        }
    }
    return NULL;
}

double trial_metric_value(const trial_record *trial, const char *name) {
    const trial_metric *metric = trial_metric_find(trial, name);
    return metric ? metric->value : NAN;
}
