/* No decay. A warm-up still applies, and `until` drops the rate to the floor at once. */
#include <ablate/schedule.h>

static double shape(const void *state, const ablate_schedule_point *point) {
    (void)state;
    (void)point;
    return 1;
}

static const ablate_schedule hooks = {.shape = shape};

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_SCHEDULE(hooks),
    .name = "constant",
    .summary = "Keeps the peak rate",
};
