/* One axis of a stored plan's sweep. */
#ifndef ABLATE_ANALYSIS_AXIS_H
#define ABLATE_ANALYSIS_AXIS_H

#include <jansson.h>

/* Never NULL. */
const char *axis_name(const json_t *axis);
size_t axis_length(const json_t *axis);
/* The axis's length if the value is not on it. */
size_t axis_index(const json_t *axis, const json_t *value);
/* For the caller to free. */
char *axis_label(const json_t *axis, size_t index);

/* The keys that move together on it; at least one. */
size_t axis_key_count(const json_t *axis);
/* Never NULL. */
const char *axis_key(const json_t *axis, size_t key);
/* That key's share of a value on the axis. */
const json_t *axis_part(const json_t *axis, const json_t *value, size_t key);

#endif
