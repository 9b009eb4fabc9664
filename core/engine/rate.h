/* A parameter group's learning rate over the steps: warm-up, the schedule's decay, floor. */
#ifndef ABLATE_ENGINE_RATE_H
#define ABLATE_ENGINE_RATE_H

#include "loader/instance.h"
#include "plan/recipe.h"

typedef struct rate {
    const plugin_instance *schedule;
    double start, floor;
    int64_t warmup, until; /* in steps */
    int64_t steps_per_epoch;
} rate;

rate rate_of(const recipe_group *group, const plugin_instance *schedule, int64_t steps_per_epoch,
             int64_t steps);
/* The share of the peak rate in `step`, which counts from 0. */
double rate_at(const rate *self, int64_t step);

#endif
