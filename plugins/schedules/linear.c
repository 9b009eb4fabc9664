/* Linear decay, which would reach the floor one step after the last. */
#include <ablate/schedule.h>

static double shape(const void *state, const ablate_schedule_point *point) {
    (void)state;
    return 1 - point->progress;
}

static const ablate_schedule hooks = {.shape = shape};

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_SCHEDULE(hooks),
    .name = "linear",
    .summary = "Falls in a straight line",
};
