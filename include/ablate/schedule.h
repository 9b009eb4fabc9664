/* Schedules: the shape of a learning rate's decay.
 *
 * The host owns what all schedules share. The rate rises in a line from `start` to 1 over the
 * `warmup`, decays from 1 to `floor` by the plugin's shape, and stays there from `until` on. */
#ifndef ABLATE_SCHEDULE_H
#define ABLATE_SCHEDULE_H

#include <ablate/plugin.h>

typedef struct ablate_schedule_point {
    /* Counted from the end of the warm-up; `steps` is what lies between that and `until`. */
    int64_t step, steps;
    int64_t steps_per_epoch;
    double progress; /* step / steps, in [0, 1] */
} ablate_schedule_point;

typedef struct ablate_schedule {
    /* 1 stands for the peak rate, 0 for the floor. */
    double (*shape)(const void *state, const ablate_schedule_point *point);
} ablate_schedule;

#define ABLATE_SCHEDULE(table) ABLATE_PLUGIN_OF(ABLATE_KIND_SCHEDULE, table)

#endif
