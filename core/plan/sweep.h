/* [sweep]: a grid or a random search, as values that are still text. */
#ifndef ABLATE_PLAN_SWEEP_H
#define ABLATE_PLAN_SWEEP_H

#include "plan/experiment_file.h"

/* One line of the section: a key, or several that move together. */
typedef struct axis {
    strings keys;
    strings *values; /* a list for each key, all of one length */
    /* In a random search `values` has one for each point. This tells which of the `written_count`
     * in the file it is, or SIZE_MAX for a draw from an interval. */
    size_t *origins;
    size_t written_count;
    place at;
    bool log;
    bool may_be_decimal; /* written like `7,5`, and read as two values */
} axis;

typedef struct sweep {
    axis *axes;
    size_t axis_count;
    size_t point_count; /* 1 without axes */
    bool random;
} sweep;

/* Free the result whatever the outcome. */
ablate_status sweep_read(sweep *self, const experiment_file *file, ablate_error *error);
void sweep_free(sweep *self);
void sweep_add_warnings(strings *warnings, const sweep *self);

/* Which of the axis's values the point takes. In a grid, the last axis moves fastest. */
size_t sweep_position(const sweep *self, size_t axis_index, size_t point);
/* Adds the point's keys to the empty layer. */
ablate_status sweep_point(overrides *keys, const sweep *self, size_t point, ablate_error *error);

#endif
