/* One setting's configuration, from its draft. */
#ifndef ABLATE_PLAN_SETTING_H
#define ABLATE_PLAN_SETTING_H

#include "base/hash.h"
#include "plan/experiment_file.h"
#include "plan/plan.h"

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
