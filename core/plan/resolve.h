/* From a draft to typed values, or to a message that says where it is wrong. */
#ifndef ABLATE_PLAN_RESOLVE_H
#define ABLATE_PLAN_RESOLVE_H

#include "base/hash.h"
#include "loader/registry.h"
#include "plan/experiment_file.h"
#include "plan/overrides.h"
#include "plan/plan.h"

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

/* One setting's configuration, from its draft. */

/* What resolving learns besides the setting's own fields. */
typedef struct resolution {
    json_t *values; /* `config`, `optimizer.*` and the options of tricks that are off */
    strings unused; /* a command's keys, and "command.seed", that its line leaves out */
} resolution;

/* Sets `config`, `definition` and `command`. Free both results whatever the outcome. */
ablate_status setting_resolve(plan_setting *self, resolution *found, const overrides *draft,
                              const experiment_file *file, ablate_error *error);
void resolution_free(resolution *found);

/* Equal for settings of the built-in trainer that can share a training. */
hash setting_training_key(const plan_setting *self, const registry *plugins);

/* Adds to `changes` all in which the configuration differs from the other's. */
void setting_note_differences(plan_setting *self, const plan_setting *other);

#endif
