/* The axes of an experiment's sweeps, and each arm's search space, with values that are still text.
 *
 * A point has a *position* in [0, 1) on each axis of the sweep, or NaN where it lacks the axis. The
 * axis's items share that range equally, and an interval is spread over its part. */
#ifndef ABLATE_PLAN_SWEEP_H
#define ABLATE_PLAN_SWEEP_H

#include "plan/experiment_file.h"
#include "plan/plan.h"
#include "plan/range.h"

typedef struct axis_item {
    char *text; /* NULL for an interval */
    range interval;
    bool whole; /* the interval is of whole numbers */
    bool real;  /* it comes of a range of real numbers, even where it looks whole */
} axis_item;

typedef struct axis_key {
    char *name;
    axis_item *items; /* the keys of an axis have equally many */
    size_t count;
} axis_key;

/* One line of a sweep: a key, or several that move together. */
typedef struct axis {
    axis_key *keys;
    size_t key_count;
    const assignment *line;
    const named_section *owner; /* a setting or a workload; NULL for [sweep] */
    bool crossed;               /* every value is run; otherwise they are sampled */
} axis;

/* Its axes are numbered as the plan's. */
typedef struct sweep {
    axis *axes;
    size_t axis_count;
    size_t samples; /* 0 for a grid */
    uint64_t seed;
} sweep;

/* One arm on one workload. */
typedef struct space {
    const named_section *setting, *workload; /* either may be NULL */
    overrides draft;                         /* all but the point */
    size_t *axes;                            /* those that it has, rising */
    size_t axis_count;
    strings lacking; /* "AXIS KEY" for the keys of those axes that it does not take */
} space;

/* Reads the axes into `self` and `result`, and gives each space its own. Free `self` whatever the
 * outcome. */
ablate_status sweep_read(sweep *self, plan *result, space *spaces, size_t space_count,
                         const experiment_file *file, ablate_error *error);
void sweep_free(sweep *self);
void space_free(space *self);

/* Whether that key of that axis is swept in the space. */
bool space_takes(const space *self, size_t axis_index, const char *key);
/* The combinations of its crossed axes. It may be too many for an integer. */
double space_cells(const space *self, const sweep *grid);
/* Sets the positions on the crossed axes, of which the last moves fastest. */
void space_cross(double *point, const space *self, const sweep *grid, size_t cell);
/* Up to `count` different points, as [point][axis], with positions on the sampled axes only. More
 * of them leave the earlier ones as they are. The caller frees them. */
double *space_sample(size_t *count, const space *self, const sweep *grid, plan_search search);

size_t axis_item_at(const axis *self, double position);
/* The value of one of its keys there, for the caller to free. */
char *axis_text(const axis *self, size_t key, double position);

#endif
