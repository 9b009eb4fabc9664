#include "run/identity.h"

#include "base/file.h"
#include "base/members.h"
#include "base/memory.h"
#include "base/status.h"
#include "base/terminal.h"
#include "data/fingerprint.h"
#include "data/set.h"
#include "loader/option.h"
#include "plan/recipe.h"
#include "plan/schema.h"
#include "run/project.h"
#include "run/python.h"
#include "trainer_digest.h"

#include <string.h>

/* What is gathered for one setting. */
typedef struct gathering {
    const plan *experiment;
    registry *plugins;
    fingerprints *files;
    data_sets data; /* kept between settings */
    json_t *definition;
    json_t *used; /* label -> hash */
    identities *known;
    char *shipped_folder;
    const json_t *python; /* see python_inspect */
} gathering;

static void use_hash(gathering *self, const char *kind, const char *name, hash content) {
    AUTO_FREE char *label = string_printf("%s %s", kind, name);
    AUTO_FREE char *safe = terminal_safe(label);
    json_object_set_new(self->used, safe, json_string(content.hex));
}

/* The program or a plugin. */
static void use_code(gathering *self, const char *kind, const char *name, bool is_shipped,
                     hash content) {
    AUTO_FREE char *label = string_printf("%s %s", kind, name);
    const earlier_build *earlier = self->known->earlier;
    const char *then = earlier && is_shipped ? member_text(earlier->sources, label) : NULL;
    json_object_set_new(self->used, label, json_string(then ? then : content.hex));
    if (is_shipped) {
        json_object_set_new(self->known->shipped, label, json_null());
    }
}

static void use_plugin_file(gathering *self, ablate_kind kind, const char *name, const char *path) {
    if (!self->shipped_folder) {
        AUTO_FREE char *folder = path_shipped("plugins");
        self->shipped_folder = path_absolute(folder);
    }
    const char *rest = string_after(path, self->shipped_folder);
    use_code(self, plugin_kind_name(kind), name, rest && rest[0] == '/',
             fingerprints_hash(self->files, path, SOURCE_READ_AT_START));
}

/* With the plugin that its section names, since two of those may have an option of one name. */
static char *qualify(const char *key, const json_t *config) {
    const char *dot = strrchr(key, '.');
    AUTO_FREE char *choosing = string_printf("%.*s.name", dot ? (int)(dot - key) : 0, key);
    return string_printf("%s %s", key, member_or_empty(config, choosing));
}

void earlier_build_note_keys(earlier_build *self, const json_t *config) {
    FOR_EACH_MEMBER (key, unused, config) {
        AUTO_FREE char *qualified = qualify(key, config);
        json_object_set_new(self->keys, qualified, json_null());
    }
}

/* An option that was added since keeps the old behaviour as its default. */
static void forget_new_options(gathering *self, const ablate_option *table, const char *prefix) {
    const earlier_build *earlier = self->known->earlier;
    for (const ablate_option *option = table; earlier && option->name; option++) {
        AUTO_FREE char *key = string_printf("%s%s", prefix, option->name);
        AUTO_FREE char *qualified = qualify(key, self->definition);
        json_auto_t *usual =
            json_object_get(earlier->keys, qualified) ? NULL : option_preset(option);
        if (json_equal(usual, json_object_get(self->definition, key))) {
            json_object_del(self->definition, key);
        }
    }
}

/* The object's sources stand for the folder in its name. */
static void use_python(gathering *self, const char *prefix, const char *option) {
    AUTO_FREE char *key = string_printf("%s%s", prefix, option);
    const char *object = member_or_empty(self->definition, key);
    const json_t *found = json_object_get(self->python, object);
    AUTO(text) meaning = {0};
    text_add(&meaning, path_name(object));
    FOR_EACH_MEMBER (name, value, json_object_get(found, "files")) {
        const hash content =
            fingerprints_hash(self->files, json_string_value(value), SOURCE_READ_BY_TRIALS);
        use_hash(self, "module", name, content);
        text_printf(&meaning, " %s", content.hex);
    }
    FOR_EACH_MEMBER (name, value, json_object_get(found, "versions")) {
        use_hash(self, "package", name,
                 hash_bytes(json_string_value(value), json_string_length(value)));
    }
    json_object_set_new(self->definition, key, json_string(text_string(&meaning)));
}

/* Uses the plugin's file, and puts the content of files that its options name in their place. */
static void use_plugin(gathering *self, recipe_part part) {
    const ablate_plugin *entry = &part.plugin->entry;
    use_plugin_file(self, entry->kind, entry->name, part.plugin->path);
    forget_new_options(self, entry->options, part.prefix);
    forget_new_options(self, host_keys_of(entry->kind), part.prefix);
    for (const ablate_option *option = entry->options; option->name; option++) {
        if (option->type == ABLATE_OPTION_PYTHON) {
            use_python(self, part.prefix, option->name);
        }
        if (option->type != ABLATE_OPTION_PATH) {
            continue;
        }
        AUTO_FREE char *key = string_printf("%s%s", part.prefix, option->name);
        const char *path = member_text(self->definition, key);
        if (path && file_is_regular(path)) {
            const hash content = fingerprints_hash(self->files, path, SOURCE_READ_BY_TRIALS);
            use_hash(self, "file", path_name(path), content);
            json_object_set_new(self->definition, key, json_string(content.hex));
        }
    }
}

/* The files stand for an option that names a folder with all of them in it. */
static void forget_data_folders(gathering *self, const data_set *set, const char *common) {
    for (const ablate_option *option = set->instance.plugin->entry.options; option->name;
         option++) {
        AUTO_FREE char *key = string_printf("dataset.%s", option->name);
        const char *path = member_text(self->definition, key);
        const char *rest = path && path[0] ? string_after(common, path) : NULL;
        if (option->type == ABLATE_OPTION_PATH && rest && rest[0] == '/') {
            json_object_set_new(self->definition, key, json_null());
        }
    }
}

/* A missing data file is left for the data set's own plugin to explain. */
static void use_data(gathering *self, const data_set *set) {
    const strings *paths = &set->paths;
    if (paths->count == 0) {
        return;
    }
    const size_t skipped = paths_common_folder(paths);
    AUTO_FREE char *common = string_slice(paths->items[0], skipped);
    forget_data_folders(self, set, common);
    if (paths->count > DATA_MOST_FILES_APART) {
        /* Pictures may be a million, and a worker reads them only once. */
        const bool streamed = set->instance.plugin->hooks.dataset.kind == ABLATE_DATA_TOKENS;
        AUTO_FREE char *name = string_printf("one of the %zu files in %s", paths->count, common);
        use_hash(self, "data", set->name,
                 fingerprints_hash_data(self->files, name, paths,
                                        streamed ? SOURCE_READ_BY_TRIALS : SOURCE_READ_AT_START));
    }
    for (size_t i = 0; i < paths->count && paths->count <= DATA_MOST_FILES_APART; i++) {
        AUTO_FREE char *name =
            path_join(set->source ? set->source->folder : "", paths->items[i] + skipped);
        const strings one = {&paths->items[i], 1};
        use_hash(self, "data", name,
                 fingerprints_hash_data(self->files, paths->items[i], &one, SOURCE_READ_BY_TRIALS));
    }
}

static ablate_status gather_built_in(gathering *self, const json_t *config, ablate_error *error) {
    AUTO(recipe) parts = {0};
    TRY(recipe_read(&parts, self->plugins, config, error));
    data_set *set = NULL;
    TRY(data_sets_open(&set, &self->data, parts.dataset.plugin, config, error));
    use_data(self, set); /* first, so that options which name its files do not read them */
    use_code(self, "program", "ablate", true, (hash){TRAINER_DIGEST});
    forget_new_options(self, train_keys, "train.");
    for (size_t i = 0; recipe_part_at(&parts, i); i++) {
        use_plugin(self, *recipe_part_at(&parts, i));
    }
    return ABLATE_OK;
}

ablate_status identities_begin(identities *self, const plan *experiment, registry *plugins,
                               fingerprints *files, ablate_error *error) {
    return identities_begin_as(self, NULL, experiment, plugins, files, error);
}

ablate_status identities_begin_as(identities *self, const earlier_build *earlier,
                                  const plan *experiment, registry *plugins, fingerprints *files,
                                  ablate_error *error) {
    *self = (identities){.digests = memory_new(experiment->setting_count, sizeof(hash)),
                         .sources = json_object(),
                         .shipped = json_object(),
                         .earlier = earlier};
    gathering gathered = {experiment, plugins, files, .known = self};
    AUTO(strings) objects =
        python_objects(experiment->settings, experiment->setting_count, plugins);
    ablate_status status = python_inspect(&gathered.python, &objects, error);
    if (objects.count) { /* the workers load it anew, unlike the program's own file */
        AUTO_FREE char *library = path_shipped("modules/program.so");
        (void)fingerprints_hash(files, library, SOURCE_READ_AT_START);
    }
    bool needs_backend = false;
    for (size_t i = 0; i < experiment->setting_count && status == ABLATE_OK; i++) {
        const plan_setting *setting = &experiment->settings[i];
        gathered.definition = json_copy(setting->definition);
        gathered.used = json_object();
        status = setting->command ? project_gather(gathered.used, self->sources, experiment,
                                                   setting, files, error)
                                  : gather_built_in(&gathered, setting->config, error);
        needs_backend = needs_backend || !setting->command;
        json_object_update(self->sources, gathered.used);
        json_auto_t *both = json_pack("[o, o]", gathered.definition, gathered.used);
        self->digests[i] = hash_json(both);
    }
    data_sets_free(&gathered.data);
    free(gathered.shipped_folder);

    /* Whichever the worker loads must be hashed by then, or a rebuild could slip in between. */
    AUTO(strings) backends = registry_names(plugins, ABLATE_KIND_BACKEND);
    for (size_t i = 0; i < backends.count && needs_backend; i++) {
        fingerprints_hash(files, registry_backend_path(plugins, backends.items[i]),
                          SOURCE_READ_AT_START);
    }
    return status;
}

void identities_finish(identities *self, const plan *experiment, const registry *plugins,
                       fingerprints *files, const char *backend, const char *kernels) {
    if (!backend) {
        return;
    }
    const char *path = registry_backend_path(plugins, backend);
    gathering gathered = {.files = files, .used = json_object(), .known = self};
    use_plugin_file(&gathered, ABLATE_KIND_BACKEND, backend, path ? path : "");
    free(gathered.shipped_folder);
    if (kernels) {
        json_object_set_new(gathered.used, "--kernels", json_string(kernels));
    }
    json_object_update(self->sources, gathered.used);
    for (size_t i = 0; i < experiment->setting_count; i++) {
        if (!experiment->settings[i].command) {
            json_auto_t *both = json_pack("[s, O]", self->digests[i].hex, gathered.used);
            self->digests[i] = hash_json(both);
        }
    }
    json_decref(gathered.used);
}

ablate_status identities_check_data(const json_t *sources, const plan *experiment,
                                    registry *plugins, fingerprints *files, ablate_error *error) {
    AUTO(identities) now = {0};
    TRY(identities_begin(&now, experiment, plugins, files, error));
    FOR_EACH_MEMBER (label, digest, now.sources) {
        if (string_after(label, "data ") && !json_equal(digest, json_object_get(sources, label))) {
            return ablate_fail(error, ABLATE_FAILED,
                               "%s changed during the run, which stops here so that old and new "
                               "results do not mix",
                               label);
        }
    }
    return ABLATE_OK;
}

void identities_free(identities *self) {
    free(self->digests);
    json_decref(self->sources);
    json_decref(self->shipped);
    *self = (identities){0};
}
