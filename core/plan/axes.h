/* A sweep's axes with typed values, which are known only once a setting has been resolved. */
#ifndef ABLATE_PLAN_AXES_H
#define ABLATE_PLAN_AXES_H

#include "plan/sweep.h"

#include "plan/plan.h"

/* Gives the plan its axes, still without values. */
void axes_begin(plan *result, const sweep *grid);

/* Gives the point's coordinates, and adds "key=value" for each key to `name`. `values` are those of
 * a setting at this point. Points come in order, so that `axes` can gain what it has not yet. */
json_t *axes_place(plan_axis *axes, text *name, const sweep *grid, size_t point,
                   const json_t *values);

/* Refuses an axis that has a value twice, however it is spelled. */
ablate_status axes_check(const plan_axis *axes, const sweep *grid, ablate_error *error);

#endif
