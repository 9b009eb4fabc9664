#include "data/set.h"

#include "base/file.h"
#include "base/members.h"
#include "base/memory.h"
#include "base/status.h"
#include "data/reader.h"
#include "data/source.h"
#include "loader/option.h"

static void add_path(void *paths, const char *path) {
    strings_add(paths, path);
}

void data_set_refresh(data_set *self) {
    const ablate_dataset *hooks = &self->instance.plugin->hooks.dataset;
    strings_free(&self->paths);
    if (hooks->files) {
        hooks->files(self->instance.state, self->root, add_path, &self->paths);
    } else if (self->source) {
        for (const ablate_data_file *file = self->source->files; file->name; file++) {
            strings_adopt(&self->paths, path_join(self->home, file->name));
        }
    }
}

size_t data_set_count_missing(const data_set *self) {
    size_t missing = 0;
    for (size_t i = 0; i < self->paths.count; i++) {
        missing += !file_is_regular(self->paths.items[i]);
    }
    return missing;
}

/* A choice may decide which published files are meant. */
static char *arguments_of(const plugin_instance *instance) {
    text words = {0};
    text_add(&words, instance->plugin->entry.name);
    for (const ablate_option *option = instance->plugin->entry.options; option->name; option++) {
        const json_t *value = json_object_get(instance->options, option->name);
        json_auto_t *preset = option_preset(option);
        if (option->type == ABLATE_OPTION_CHOICE && !json_equal(value, preset)) {
            text_printf(&words, " --set dataset.%s=%s", option->name, json_string_value(value));
        }
    }
    return text_take(&words);
}

/* The list takes over `instance`, whatever the outcome. */
static ablate_status add_set(data_set **added, data_sets *self, plugin_instance instance,
                             ablate_error *error) {
    const plugin *source = instance.plugin;
    const ablate_data_source *published =
        source->hooks.dataset.source ? source->hooks.dataset.source(instance.state) : NULL;
    const char *flaw = published ? source_flaw(published) : NULL;
    if (flaw) {
        plugin_instance_destroy(&instance);
        return ablate_fail(error, ABLATE_BAD_INPUT, "%s: the data set's source is unsound: %s",
                           source->path, flaw);
    }
    data_set *set = memory_new(1, sizeof *set);
    *set = (data_set){instance, source->entry.name, published, data_folder()};
    set->home = published ? path_join(set->root, published->folder) : NULL;
    set->arguments = arguments_of(&instance);
    data_set_refresh(set);
    *ARRAY_PUSH(self->items, self->count) = set;
    *added = set;
    return ABLATE_OK;
}

ablate_status data_sets_open(data_set **found, data_sets *self, const plugin *source,
                             const json_t *config, ablate_error *error) {
    plugin_instance instance;
    TRY(plugin_instantiate(&instance, source, config, "dataset.", error));
    for (size_t i = 0; i < self->count; i++) {
        const plugin_instance *known = &self->items[i]->instance;
        if (known->plugin == source && json_equal(known->options, instance.options)) {
            plugin_instance_destroy(&instance);
            *found = self->items[i];
            return ABLATE_OK;
        }
    }
    return add_set(found, self, instance, error);
}

ablate_status data_sets_open_settings(data_sets *self, const registry *plugins,
                                      const plan_setting *settings, size_t count,
                                      ablate_error *error) {
    for (size_t i = 0; i < count; i++) {
        if (settings[i].command) {
            continue;
        }
        const json_t *config = settings[i].config;
        const plugin *source = NULL;
        data_set *unused = NULL;
        TRY(registry_require(&source, plugins, ABLATE_KIND_DATASET,
                             member_text(config, "dataset.name"), error));
        TRY(data_sets_open(&unused, self, source, config, error));
    }
    return ABLATE_OK;
}

void data_sets_free(data_sets *self) {
    for (size_t i = 0; i < self->count; i++) {
        AUTO_FREE data_set *set = self->items[i];
        plugin_instance_destroy(&set->instance);
        strings_free(&set->paths);
        free(set->arguments);
        free(set->home);
        free(set->root);
    }
    free((void *)self->items);
    *self = (data_sets){0};
}
