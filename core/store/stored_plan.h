/* A stored plan says once, under "common", what the objects of all its settings agree on. A sweep
 * of 10,000 points then holds one configuration, not 10,000. */
#ifndef ABLATE_STORE_STORED_PLAN_H
#define ABLATE_STORE_STORED_PLAN_H

#include <jansson.h>

/* A new plan in that form. It shares values with `plan`, which stays as it is. */
json_t *stored_plan_compact(json_t *plan);

/* The whole of a setting's object, such as "config", as a new one. Takes either form of plan. */
json_t *stored_setting_object(const json_t *plan, const json_t *setting, const char *field);

#endif
