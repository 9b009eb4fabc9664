#include "plan/resolve.h"

#include "base/file.h"
#include "base/members.h"
#include "base/memory.h"
#include "base/status.h"
#include "base/suggest.h"
#include "loader/option.h"
#include "loader/registry.h"
#include "plan/command.h"
#include "plan/recipe.h"
#include "plan/schema.h"
#include "plan/syntax.h"

#include <string.h>

typedef struct resolver {
    json_t *values;
    const overrides *draft;
    const registry *plugins;
    schema keys;
    place file;
    ablate_error *error;
} resolver;

/* Unknown keys */

static void add_names(strings *names, const char *prefix, const ablate_option *table) {
    for (; table->name; table++) {
        strings_adopt(names, string_join(prefix, table->name));
    }
}

static void add_scope_names(strings *names, const char *prefix, const scope *within) {
    add_names(names, prefix, within->host_keys);
    if (within->plugin) {
        add_names(names, prefix, within->plugin->entry.options);
    }
}

/* A key elsewhere that ends alike, for `lr` written under [train]. The caller frees it. */
static char *find_misplaced(const schema *keys, const char *key) {
    const char *dot = strrchr(key, '.');
    const char *name = dot ? dot + 1 : key;
    for (size_t i = 0; i < keys->count; i++) {
        char *candidate = string_join(keys->scopes[i].prefix, name);
        if (schema_find(keys, candidate)) {
            return candidate;
        }
        free(candidate);
    }
    return NULL;
}

/* `names` are those that may follow `prefix`. */
static ablate_status refuse_key(const resolver *self, const assignment *item, const char *prefix,
                                const strings *names) {
    const char *name = item->key + strlen(prefix);
    const char *nearest = suggest_nearest(name, names);
    AUTO_FREE char *meant =
        nearest ? string_join(prefix, nearest) : find_misplaced(&self->keys, item->key);
    AUTO_FREE char *hint =
        meant ? string_printf("; did you mean '%s'?", meant) : suggest_hint(name, names);
    return refuse(self->error, item->at, "unknown key '%.190s'%s", item->key, hint);
}

static ablate_status check_key_in_scope(const resolver *self, const assignment *item,
                                        const scope *within, const char *name) {
    AUTO(strings) names = {0};
    add_scope_names(&names, "", within);
    if (within->kind == ABLATE_KIND_OPTIMIZER) {
        add_scope_names(&names, "schedule.", within + 1);
    }
    /* Without its plugin, a scope's keys cannot be judged, but a mistyped `name` may be why. */
    const char *nearest = suggest_nearest(name, &names);
    const bool judged = !within->kind || within->plugin ||
                        (!within->chosen && nearest && string_equal(nearest, "name"));
    AUTO_FREE char *prefix = string_slice(item->key, (size_t)(name - item->key));
    return judged ? refuse_key(self, item, prefix, &names) : ABLATE_OK;
}

static ablate_status refuse_group(const resolver *self, const assignment *item, const char *rest) {
    AUTO(strings) groups = strings_of(self->keys.model->hooks.model.groups, SIZE_MAX);
    AUTO_FREE char *group = string_slice(rest, strcspn(rest, "."));
    AUTO_FREE char *hint = suggest_hint(group, &groups);
    return refuse(self->error, item->at, "%.190s: model '%s' has no parameter group '%.80s'%s",
                  item->key, self->keys.model->entry.name, group, hint);
}

static ablate_status check_unknown_key(const resolver *self, const assignment *item) {
    const char *name = NULL;
    const scope *within = schema_scope(&self->keys, item->key, &name);
    const char *group = string_after(item->key, "optimizer.");
    if (within) {
        return check_key_in_scope(self, item, within, name);
    }
    if (group) {
        return self->keys.model ? refuse_group(self, item, group) : ABLATE_OK;
    }
    if (string_after(item->key, "command.")) {
        return refuse(self->error, item->at, "'%.190s' needs a [command] section with a 'run' key",
                      item->key);
    }
    AUTO(strings) names = {0};
    for (size_t i = 0; i < self->keys.count; i++) {
        add_scope_names(&names, self->keys.scopes[i].prefix, &self->keys.scopes[i]);
    }
    return refuse_key(self, item, "", &names);
}

static ablate_status check_keys(const resolver *self) {
    for (size_t i = 0; i < self->draft->count; i++) {
        const assignment *item = &self->draft->items[i];
        if (!item->droppable && !string_after(item->key, "experiment.") &&
            !schema_find(&self->keys, item->key)) {
            TRY(check_unknown_key(self, item));
        }
    }
    return ABLATE_OK;
}

/* Values */

ablate_status resolve_value(json_t **value, const ablate_option *option, const assignment *item,
                            ablate_error *error) {
    AUTO_FREE char *written = syntax_unquote(item->value);
    AUTO_FREE char *folder = path_folder(item->at.file); /* "." for a flag */
    const ablate_status status = option_parse(value, option, written, folder, error);
    return status == ABLATE_OK ? status
                               : refuse(error, item->at, "%s: %s", item->key, error->message);
}

static ablate_status refuse_missing(const resolver *self, const char *prefix,
                                    const ablate_option *option) {
    return refuse(self->error, self->file, "%s%s is missing: add '%s = ...' under [%.*s]", prefix,
                  option->name, option->name, (int)strlen(prefix) - 1, prefix);
}

/* `key` is the option's own, which only leads to others. They may be written under an alias. */
static ablate_status add_keywords(const resolver *self, const ablate_option *option,
                                  const char *key) {
    const assignment *bare = schema_lookup(&self->keys, self->draft, key);
    if (bare) {
        return refuse(self->error, bare->at, "write each value as %s.NAME = VALUE", key);
    }
    AUTO_FREE char *marker = string_printf(".%s.", option->name);
    for (size_t i = 0; i < self->draft->count; i++) {
        const char *found = strstr(self->draft->items[i].key, marker);
        AUTO_FREE char *full = string_printf("%s.%s", key, found ? found + strlen(marker) : "");
        const assignment *item = found ? schema_lookup(&self->keys, self->draft, full) : NULL;
        json_t *value = NULL;
        if (item && item->value[0]) {
            TRY(resolve_value(&value, option, item, self->error));
            (void)json_object_set_new(self->values, full, value);
        }
    }
    return ABLATE_OK;
}

static ablate_status add_values(const resolver *self, const ablate_option *table,
                                const char *prefix) {
    for (const ablate_option *option = table; option->name; option++) {
        AUTO_FREE char *key = string_join(prefix, option->name);
        if (option->type == ABLATE_OPTION_KEYWORDS) {
            TRY(add_keywords(self, option, key));
            continue;
        }
        const assignment *item = schema_lookup(&self->keys, self->draft, key);
        json_t *value = item ? NULL : option_preset(option);
        TRY(item ? resolve_value(&value, option, item, self->error) : ABLATE_OK);
        (void)json_object_set_new(self->values, key, value);
    }
    return ABLATE_OK;
}

static ablate_status require_values(const resolver *self, const ablate_option *table,
                                    const char *prefix) {
    for (const ablate_option *option = table; option->name; option++) {
        AUTO_FREE char *key = option->preset ? NULL : string_join(prefix, option->name);
        const bool missing = key && !json_object_get(self->values, key);
        if (missing) {
            return refuse_missing(self, prefix, option);
        }
    }
    return ABLATE_OK;
}

/* Plugins */

static place place_of(const resolver *self, const char *key) {
    const assignment *item = schema_lookup(&self->keys, self->draft, key);
    return item ? item->at : self->file;
}

static ablate_status run_plugin_check(const resolver *self, const scope *within) {
    plugin_instance instance;
    if (plugin_instantiate(&instance, within->plugin, self->values, within->prefix, self->error) !=
        ABLATE_OK) {
        return refuse(self->error, place_of(self, within->choosing_key), "[%.*s]: %s",
                      (int)strlen(within->prefix) - 1, within->prefix, self->error->message);
    }
    plugin_instance_destroy(&instance);
    return ABLATE_OK;
}

static ablate_status add_plugin(const resolver *self, const scope *within) {
    const plugin *chosen = NULL;
    const place at = place_of(self, within->choosing_key);
    if (registry_require(&chosen, self->plugins, within->kind, within->chosen, self->error) !=
        ABLATE_OK) {
        return refuse(self->error, at, "%s", self->error->message);
    }
    for (const ablate_option *option = chosen->entry.options; option->name; option++) {
        if (option_find(within->host_keys, option->name)) {
            return refuse(self->error, at, "%s declares the option '%s', which is the host's own",
                          chosen->path, option->name);
        }
    }
    if (within->kind != ABLATE_KIND_TRICK) {
        (void)json_object_set_new(self->values, within->choosing_key,
                                  json_string(chosen->entry.name));
    }
    TRY(add_values(self, chosen->entry.options, within->prefix));
    if (json_is_false(json_object_get(self->values, within->choosing_key))) {
        return ABLATE_OK;
    }
    TRY(require_values(self, chosen->entry.options, within->prefix));
    return chosen->entry.check ? run_plugin_check(self, within) : ABLATE_OK;
}

static ablate_status add_scope(const resolver *self, const scope *within) {
    TRY(add_values(self, within->host_keys, within->prefix));
    if (within->chosen) {
        TRY(add_plugin(self, within));
    }
    return require_values(self, within->host_keys, within->prefix);
}

/* Keys that are wrong together */

static double number_at(const resolver *self, const char *key) {
    return json_number_value(json_object_get(self->values, key));
}

static ablate_status check_schedule(const resolver *self, const scope *within) {
    AUTO_FREE char *warmup_key = string_printf("%swarmup", within->prefix);
    AUTO_FREE char *until_key = string_printf("%suntil", within->prefix);
    const char *warmup_text = member_text(self->values, warmup_key);
    const char *until_text = member_text(self->values, until_key);
    ablate_duration warmup;
    ablate_duration until;
    (void)duration_parse(&warmup, warmup_text, self->error);
    (void)duration_parse(&until, until_text, self->error);
    ablate_status status = ABLATE_OK;
    if (warmup.unit == ABLATE_NEVER || until.unit == ABLATE_NEVER) {
        const char *key = warmup.unit == ABLATE_NEVER ? warmup_key : until_key;
        status = refuse(self->error, place_of(self, key), "%s cannot be 'never'", key);
    } else if ((warmup.unit == until.unit || until.amount == 0) && warmup.amount > until.amount) {
        status =
            refuse(self->error, place_of(self, warmup_key),
                   "%s (%s) ends after schedule.until (%s)", warmup_key, warmup_text, until_text);
    }
    return status;
}

static ablate_status check_sizes(const resolver *self) {
    if (number_at(self, "train.epochs") == 0 && number_at(self, "train.steps") == 0) {
        return refuse(self->error, place_of(self, "train.epochs"),
                      "give train.epochs or train.steps, above 0");
    }
    const double limit = number_at(self, "dataset.train_limit");
    if (limit > 0 && number_at(self, "dataset.validation") >= limit) {
        return refuse(self->error, place_of(self, "dataset.validation"),
                      "dataset.validation leaves nothing to train on: train_limit is %.0f", limit);
    }
    return ABLATE_OK;
}

static ablate_status check_parts(const resolver *self) {
    AUTO(recipe) parts = {0};
    AUTO_FREE char *key = NULL;
    if (recipe_read(&parts, self->plugins, self->values, self->error) ||
        recipe_check(&parts, &key, self->error)) {
        return refuse(self->error, key ? place_of(self, key) : self->file, "%s",
                      self->error->message);
    }
    return ABLATE_OK;
}

static ablate_status add_general(const resolver *self, json_t *general, const assignment *item) {
    const ablate_option *option =
        json_object_get(self->values, item->key) ? NULL : schema_find(&self->keys, item->key);
    json_t *value = NULL;
    const ablate_status status =
        option ? resolve_value(&value, option, item, self->error) : ABLATE_OK;
    (void)json_object_set_new(general, item->key, value);
    return status;
}

ablate_status resolve_recipe(json_t *values, json_t *general, const overrides *draft,
                             const registry *plugins, place file, ablate_error *error) {
    AUTO(schema) keys = schema_of(draft, plugins);
    const resolver self = {values, draft, plugins, keys, file, error};
    TRY(check_keys(&self));
    for (const scope *within = keys.scopes; within < keys.scopes + keys.count; within++) {
        TRY(add_scope(&self, within));
        TRY(within->kind == ABLATE_KIND_SCHEDULE ? check_schedule(&self, within) : ABLATE_OK);
    }
    for (size_t i = 0; i < draft->count; i++) {
        TRY(add_general(&self, general, &draft->items[i]));
    }
    TRY(check_sizes(&self));
    return check_parts(&self);
}

ablate_status resolve_table(json_t *values, const overrides *draft, const ablate_option *table,
                            const char *prefix, place file, ablate_error *error) {
    const resolver self = {.values = values, .draft = draft, .file = file, .error = error};
    for (size_t i = 0; i < draft->count; i++) {
        const char *name = string_after(draft->items[i].key, prefix);
        if (name && !option_find(table, name)) {
            AUTO(strings) names = option_names(table);
            return refuse_key(&self, &draft->items[i], prefix, &names);
        }
    }
    return add_values(&self, table, prefix);
}

static bool belongs_to_off_trick(const json_t *values, const char *key) {
    AUTO_FREE char *trick = key_trick_name(key);
    AUTO_FREE char *toggle = trick ? string_printf("trick.%s.enabled", trick) : NULL;
    return toggle && !member_is_true(values, toggle);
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
