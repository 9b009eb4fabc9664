/* A plan, for people to read. */
#ifndef ABLATE_PLAN_DESCRIBE_H
#define ABLATE_PLAN_DESCRIBE_H

#include "plan/plan.h"

/* Sentences on its size, its seeds and its rules. */
strings describe_plan(const plan *self);
/* "key=value, ..." for up to `most` keys that the setting's name does not already give. The caller
 * frees it. */
char *describe_changes(const plan_setting *setting, size_t most);

/* Indented, with 0.24 as 0.24 wherever that loses nothing. */
void describe_json(FILE *out, const json_t *value);

#endif
