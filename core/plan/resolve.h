/* From a draft to typed values, or to a message that says where it is wrong. */
#ifndef ABLATE_PLAN_RESOLVE_H
#define ABLATE_PLAN_RESOLVE_H

#include "loader/registry.h"
#include "plan/overrides.h"

#include <jansson.h>

/* Adds every key of the built-in trainer to `values`, with defaults, and with the options of tricks
 * that are off. Those that name groups in general, as `optimizer.*.lr` does, go to `general`, which
 * may be NULL. `file` is blamed for what is missing. It skips the keys of [experiment]. */
ablate_status resolve_recipe(json_t *values, json_t *general, const overrides *draft,
                             const registry *plugins, place file, ablate_error *error);

/* Parses one value, and gives a new reference. */
ablate_status resolve_value(json_t **value, const ablate_option *option, const assignment *item,
                            ablate_error *error);

/* As `resolve_recipe`, for one table of the host's, whose keys are all those that start with
 * `prefix`. */
ablate_status resolve_table(json_t *values, const overrides *draft, const ablate_option *table,
                            const char *prefix, place file, ablate_error *error);

#endif
