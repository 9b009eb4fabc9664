/* A stored plan says once, under "common", what the objects of all its settings agree on. A sweep
 * of 10,000 points then holds one configuration, not 10,000. */
#ifndef ABLATE_STORE_STORED_PLAN_H
#define ABLATE_STORE_STORED_PLAN_H

#include "base/text.h"

#include <jansson.h>

/* A new plan in that form. It shares values with `plan`, which stays as it is. */
json_t *stored_plan_compact(json_t *plan);

/* The whole of a setting's object, such as "config", as a new one. Takes either form of plan. */
json_t *stored_setting_object(const json_t *plan, const json_t *setting, const char *field);

/* What differs between two stored plans, in words. */

typedef struct plan_changes {
    size_t settings; /* how many have kept their name but not their identity */
    strings reasons; /* "train.epochs: 8 -> 4", "trick tta changed"; the caller's to free */
} plan_changes;

/* Both have an "identity" for each setting, and "sources". `before` may be NULL. */
plan_changes changes_between(const json_t *before, const json_t *now);

#endif
