#include "plan/setting.h"

#include "base/members.h"
#include "base/memory.h"
#include "plan/command.h"
#include "plan/resolve.h"

#include <string.h>

static bool belongs_to_off_trick(const json_t *values, const char *key) {
    AUTO_FREE char *trick = key_trick_name(key);
    AUTO_FREE char *toggle = trick ? string_printf("trick.%s.enabled", trick) : NULL;
    return toggle && !json_is_true(json_object_get(values, toggle));
}

ablate_status setting_resolve(plan_setting *self, resolution *found, const overrides *draft,
                              const experiment_file *file, ablate_error *error) {
    if (overrides_find(draft, "command.run")) {
        const ablate_status status = command_resolve(self, &found->unused, draft, error);
        found->values = json_incref(self->config);
        return status;
    }
    found->values = json_object();
    self->config = json_object();
    self->definition = json_object();
    json_t *general = json_object();
    const ablate_status status =
        resolve_recipe(found->values, general, draft, file->plugins, file->at, error);
    FOR_EACH_MEMBER (key, value, found->values) {
        const bool off = belongs_to_off_trick(found->values, key);
        if (!off || key_is_trick_switch(key)) {
            (void)json_object_set_nocheck(self->config, key, value);
        }
        if (!off) {
            (void)json_object_set_nocheck(self->definition, key, value);
        }
    }
    (void)json_object_update_new(found->values, general);
    return status;
}

void resolution_free(resolution *found) {
    json_decref(found->values);
    strings_free(&found->unused);
}

/* Printing numbers in full would be a quarter of the time that a large plan takes. */
static void hash_value(hasher *sum, const json_t *value) {
    const struct {
        int64_t type, size, whole;
        double real;
    } head = {json_typeof(value), (int64_t)(json_array_size(value) + json_string_length(value)),
              json_integer_value(value), json_real_value(value)};
    hasher_add(sum, &head, sizeof head);
    hasher_add(sum, json_string_value(value), json_string_length(value));
    for (size_t i = 0; i < json_array_size(value); i++) {
        hash_value(sum, json_array_get(value, i));
    }
}

hash setting_training_key(const plan_setting *self, const registry *plugins) {
    AUTO(strings) keys = {0};
    FOR_EACH_MEMBER (key, value, self->definition) {
        AUTO_FREE char *name = key_trick_name(key);
        const plugin *trick = name ? registry_find(plugins, ABLATE_KIND_TRICK, name) : NULL;
        if (!trick || !trick->hooks.trick.prediction_only) {
            strings_add(&keys, key);
        }
    }
    strings_sort(&keys);
    hasher *sum = hasher_new();
    for (size_t i = 0; i < keys.count; i++) {
        hasher_add(sum, keys.items[i], strlen(keys.items[i]) + 1);
        hash_value(sum, json_object_get(self->definition, keys.items[i]));
    }
    return hasher_end(sum);
}

void setting_note_differences(plan_setting *self, const plan_setting *other) {
    FOR_EACH_MEMBER (key, value, self->definition) {
        if (!json_equal(value, json_object_get(other->definition, key))) {
            (void)json_object_set(self->changes, key, json_object_get(self->config, key));
        }
    }
    FOR_EACH_MEMBER (key, value, other->definition) {
        if (key_is_trick_switch(key) && !json_object_get(self->definition, key)) {
            (void)json_object_set_new(self->changes, key, json_false());
        }
    }
}
