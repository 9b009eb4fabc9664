#include "engine/rate.h"

rate rate_of(const recipe_group *group, const plugin_instance *schedule, int64_t steps_per_epoch,
             int64_t steps) {
    return (rate){.schedule = schedule,
                  .start = group->start,
                  .floor = group->floor,
                  .warmup = ablate_duration_steps(group->warmup, steps_per_epoch, steps),
                  .until = ablate_duration_steps(group->until, steps_per_epoch, steps),
                  .steps_per_epoch = steps_per_epoch};
}

double rate_at(const rate *self, int64_t step) {
    if (step >= self->until) {
        return self->floor;
    }
    if (step < self->warmup) {
        return self->start + (1 - self->start) * (double)step / (double)self->warmup;
    }
    ablate_schedule_point point = {.step = step - self->warmup,
                                   .steps = self->until - self->warmup,
                                   .steps_per_epoch = self->steps_per_epoch};
    point.progress = (double)point.step / (double)point.steps;
    const double shape =
        self->schedule->plugin->hooks.schedule.shape(self->schedule->state, &point);
    return self->floor + (1 - self->floor) * shape;
}
