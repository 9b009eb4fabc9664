#include "store/phases.h"

#include "base/number.h"

#include <math.h>

enum { DIGITS = 7 };

static const struct {
    const char *field, *label;
} names[RUN_PHASE_COUNT] = {
    [RUN_PHASE_START] = {"start_s", "start"},
    [RUN_PHASE_CONTEXT] = {"context_s", "context"},
    [RUN_PHASE_DATA] = {"data_s", "data"},
    [RUN_PHASE_WARM_UP] = {"warm_up_s", "warm-up"},
    [RUN_PHASE_TRAIN] = {"train_s", "train"},
    [RUN_PHASE_EVALUATION] = {"evaluation_s", "evaluation"},
    [RUN_PHASE_OTHER] = {"other_s", "other"},
};

const char *phase_field(run_phase phase) {
    return names[phase].field;
}

const char *phase_label(run_phase phase) {
    return names[phase].label;
}

void phases_add(phase_times *self, const json_t *object, double weight) {
    for (run_phase phase = 0; phase < RUN_PHASE_COUNT; phase++) {
        self->seconds[phase] +=
            weight * json_number_value(json_object_get(object, phase_field(phase)));
    }
}

json_t *phases_to_json(const phase_times *self, double total_s) {
    json_t *object = json_pack("{s:f}", "total_s", number_round(total_s, DIGITS));
    double rest_s = total_s;
    for (run_phase phase = 0; phase < RUN_PHASE_COUNT; phase++) {
        const double seconds = phase == RUN_PHASE_OTHER ? fmax(rest_s, 0) : self->seconds[phase];
        (void)json_object_set_new(object, phase_field(phase),
                                  json_real(number_round(seconds, DIGITS)));
        rest_s -= seconds;
    }
    return object;
}
