#include "plan/schema.h"

#include "base/memory.h"
#include "loader/option.h"
#include "plan/host_keys.h"
#include "plan/syntax.h"

#include <string.h>

/* Takes the three strings. */
static const plugin *add_scope(schema *self, const registry *plugins, ablate_kind kind,
                               char *prefix, char *choosing_key, char *chosen) {
    scope *added = ARRAY_PUSH(self->scopes, self->count);
    added->prefix = prefix;
    added->host_keys = kind ? host_keys_of(kind) : train_keys;
    added->kind = kind;
    added->choosing_key = choosing_key;
    added->chosen = chosen;
    added->plugin = chosen ? registry_find(plugins, kind, chosen) : NULL;
    return added->plugin;
}

static char *value_or(const overrides *draft, const char *key, const char *preset) {
    const assignment *item = overrides_find(draft, key);
    return item || preset ? syntax_unquote(item ? item->value : preset) : NULL;
}

static const plugin *add_named(schema *self, const overrides *draft, const registry *plugins,
                               ablate_kind kind, char *prefix) {
    char *key = string_printf("%sname", prefix);
    return add_scope(self, plugins, kind, prefix, key, value_or(draft, key, NULL));
}

static void add_group(schema *self, const overrides *draft, const registry *plugins,
                      const char *name) {
    (void)add_named(self, draft, plugins, ABLATE_KIND_OPTIMIZER,
                    string_printf("optimizer.%s.", name));
    char *key = string_printf("optimizer.%s.schedule", name);
    (void)add_scope(self, plugins, ABLATE_KIND_SCHEDULE, string_printf("%s.", key), key,
                    value_or(draft, key, option_find(group_keys, "schedule")->preset));
}

schema schema_of(const overrides *draft, const registry *plugins) {
    schema self = {0};
    (void)add_named(&self, draft, plugins, ABLATE_KIND_DATASET, string_copy("dataset."));
    self.model = add_named(&self, draft, plugins, ABLATE_KIND_MODEL, string_copy("model."));
    (void)add_scope(&self, plugins, 0, string_copy("train."), NULL, NULL);
    for (size_t i = 0; self.model && self.model->hooks.model.groups[i]; i++) {
        add_group(&self, draft, plugins, self.model->hooks.model.groups[i]);
    }
    for (size_t i = 0; i < draft->count; i++) {
        const char *key = draft->items[i].key;
        if (key_is_trick_switch(key)) {
            char *name = key_trick_name(key);
            (void)add_scope(&self, plugins, ABLATE_KIND_TRICK, string_printf("trick.%s.", name),
                            string_copy(key), name);
        }
    }
    return self;
}

void schema_free(schema *self) {
    for (size_t i = 0; i < self->count; i++) {
        free(self->scopes[i].prefix);
        free(self->scopes[i].choosing_key);
        free(self->scopes[i].chosen);
    }
    free(self->scopes);
    *self = (schema){0};
}

const scope *schema_scope(const schema *self, const char *key) {
    /* A schedule's scope comes after its group's. */
    for (size_t i = self->count; i-- > 0;) {
        if (string_after(key, self->scopes[i].prefix)) {
            return &self->scopes[i];
        }
    }
    return NULL;
}

const ablate_option *schema_find(const schema *self, const char *key) {
    const scope *within = schema_scope(self, key);
    if (!within) {
        return NULL;
    }
    const char *name = key + strlen(within->prefix);
    const ablate_option *option = option_find(within->host_keys, name);
    return option || !within->plugin ? option : option_find(within->plugin->entry.options, name);
}

static bool may_swap_a_plugin(const overrides *top) {
    for (size_t i = 0; i < top->count; i++) {
        const char *key = top->items[i].key;
        if (string_ends_with(key, ".name") || string_ends_with(key, ".schedule")) {
            return true;
        }
    }
    return false;
}

static void drop_orphans(overrides *draft, const overrides *top, const schema *before,
                         const registry *plugins) {
    schema after = schema_of(draft, plugins);
    for (size_t i = draft->count; i-- > 0;) {
        const char *key = draft->items[i].key;
        if (!overrides_find(top, key) && schema_find(before, key) && !schema_find(&after, key)) {
            overrides_remove(draft, key);
        }
    }
    schema_free(&after);
}

void draft_stack(overrides *draft, const overrides *top, const registry *plugins) {
    schema before = may_swap_a_plugin(top) ? schema_of(draft, plugins) : (schema){0};
    for (size_t i = 0; i < top->count; i++) {
        const assignment *item = &top->items[i];
        const assignment *earlier = overrides_find(draft, item->key);
        if (!(item->implied && earlier && earlier->pinned)) {
            (void)overrides_put(draft, item);
        }
        if (key_rival(item->key)) {
            overrides_remove(draft, key_rival(item->key));
        }
    }
    if (before.count) {
        drop_orphans(draft, top, &before, plugins);
    }
    schema_free(&before);
}
