/* The values of one axis of a sweep. */
#ifndef ABLATE_ANALYSIS_AXIS_H
#define ABLATE_ANALYSIS_AXIS_H

#include "plan/plan.h"

/* 0 where it is sampled. */
static inline size_t axis_size(const plan_axis *axis) {
    return json_array_size(axis->values);
}

/* The axis's size if the value is not on it. */
size_t axis_index(const plan_axis *axis, const json_t *value);
/* For the caller to free. */
char *axis_label(const plan_axis *axis, size_t index);

/* The keys that move together on it; at least one. */
static inline size_t axis_key_count(const plan_axis *axis) {
    return axis->keys.count ? axis->keys.count : 1;
}

static inline const char *axis_key(const plan_axis *axis, size_t key) {
    return axis->keys.count ? axis->keys.items[key] : axis->name;
}

/* That key's share of a value on the axis. */
static inline const json_t *axis_part(const plan_axis *axis, const json_t *value, size_t key) {
    return axis->keys.count > 1 ? json_array_get(value, key) : value;
}

/* Whether it gives the length of training, and does not also change the data set. */
bool axis_is_length(const plan_axis *axis);
/* The key that names a data set, or else the first. */
size_t axis_dataset_key(const plan_axis *axis);

#endif
