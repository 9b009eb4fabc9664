/* A schedule: the shape of the rate's decay. The host adds the warm-up and the floor. */
#include <ablate/schedule.h>

#include <math.h>

typedef struct schedule {
    double power; /* the host fills in the options */
} schedule;

static const ablate_option options[] = {
    {ABLATE_OPTION(schedule, power, REAL), .preset = "2", .min = 0, .max = 100,
     .help = "1 is a straight line; more falls sooner"},
    {0},
};

/* 1 stands for the peak rate, 0 for the floor. */
static double shape(const void *state, const ablate_schedule_point *point) {
    const schedule *self = state;
    return pow(1 - point->progress, self->power);
}

static const ablate_schedule hooks = {.shape = shape};

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_SCHEDULE(hooks),
    .name = "starter",
    .summary = "Falls as a power of the steps that are left",
    .options = options,
    .state_size = sizeof(schedule),
};
