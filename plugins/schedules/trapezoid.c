/* A plateau and then a linear fall. With a warm-up this is the trapezoid of Zhai et al., "Scaling
 * Vision Transformers", arXiv 2106.04560, also known as warmup-stable-decay. */
#include <ablate/schedule.h>

typedef struct trapezoid {
    double cooldown;
} trapezoid;

static const ablate_option options[] = {
    {ABLATE_OPTION(trapezoid, cooldown, REAL), .preset = "0.2", .min = 0, .max = 1,
     .help = "The share of the steps after the warm-up over which the rate falls"},
    {0},
};

static double shape(const void *state, const ablate_schedule_point *point) {
    const trapezoid *self = state;
    const double left = 1 - point->progress;
    return left < self->cooldown ? left / self->cooldown : 1;
}

static const ablate_schedule hooks = {.shape = shape};

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_SCHEDULE(hooks),
    .name = "trapezoid",
    .summary = "Keeps the peak rate, then falls in a straight line",
    .options = options,
    .state_size = sizeof(trapezoid),
};
