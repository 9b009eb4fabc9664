/* The schedule of most classic recipes for images, such as ResNet's. */
#include <ablate/schedule.h>

typedef struct step {
    ablate_durations at;
    double factor;
} step;

static const ablate_option options[] = {
    {ABLATE_OPTION(step, at, DURATIONS), .preset = "50% 75%",
     .help = "When the rate drops, counted from the end of the warm-up"},
    {ABLATE_OPTION(step, factor, REAL), .preset = "0.1", .min = 0, .max = 1,
     .help = "The share of the rate that each drop leaves"},
    {0},
};

static double shape(const void *state, const ablate_schedule_point *point) {
    const step *self = state;
    double share = 1;
    for (int64_t i = 0; i < self->at.count; i++) {
        if (point->step >=
            ablate_duration_steps(self->at.values[i], point->steps_per_epoch, point->steps)) {
            share *= self->factor;
        }
    }
    return share;
}

static const ablate_schedule hooks = {.shape = shape};

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_SCHEDULE(hooks),
    .name = "step",
    .summary = "Multiplies the rate by a factor at each of some points",
    .options = options,
    .state_size = sizeof(step),
};
