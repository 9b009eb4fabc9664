/* One axis of a stored plan's sweep. */
#ifndef ABLATE_TABLES_AXIS_H
#define ABLATE_TABLES_AXIS_H

#include <jansson.h>

/* Never NULL. */
const char *axis_name(const json_t *axis);
size_t axis_length(const json_t *axis);
/* The axis's length if the value is not on it. */
size_t axis_index(const json_t *axis, const json_t *value);
/* For the caller to free. */
char *axis_label(const json_t *axis, size_t index);

#endif
