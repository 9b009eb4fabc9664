#include "plan/experiment_file.h"

#include "base/decode.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/suggest.h"
#include "plan/schema.h"
#include "plan/syntax.h"

#include <string.h>

#define EXTENDS "experiment.extends"

typedef enum section_role { ROLE_UNKNOWN, ROLE_RECIPE, ROLE_DESIGN, ROLE_SETTING } section_role;

static const struct {
    const char *name;
    section_role role;
} known_sections[] = {
    {"experiment", ROLE_RECIPE}, {"dataset", ROLE_RECIPE},   {"model", ROLE_RECIPE},
    {"train", ROLE_RECIPE},      {"optimizer", ROLE_RECIPE}, {"trick", ROLE_RECIPE},
    {"command", ROLE_RECIPE},    {"ablation", ROLE_DESIGN},  {"sweep", ROLE_DESIGN},
    {"select", ROLE_DESIGN},     {"minimum", ROLE_DESIGN},   {"setting", ROLE_SETTING},
};

/* Of a section's name or a full key, in lower case. */
static section_role role_of(const char *name) {
    for (size_t i = 0; i < COUNT_OF(known_sections); i++) {
        const char *rest = string_after(name, known_sections[i].name);
        if (rest && (*rest == '.' || !*rest)) {
            return known_sections[i].role;
        }
    }
    return ROLE_UNKNOWN;
}

static ablate_status refuse_section(const experiment_file *self, const char *name, place at,
                                    ablate_error *error) {
    const char *rest = name + strcspn(name, ". \t");
    char *head = string_slice(name, (size_t)(rest - name));
    strings heads = {0};
    for (size_t i = 0; i < COUNT_OF(known_sections); i++) {
        strings_add(&heads, known_sections[i].name);
    }
    const char *nearest = suggest_nearest(head, &heads);
    if (registry_find(self->plugins, ABLATE_KIND_TRICK, name)) {
        (void)refuse(error, at, "unknown section [%s]; did you mean [trick.%s]?", name, name);
    } else if (nearest) {
        (void)refuse(error, at, "unknown section [%s]; did you mean [%s%s%s]?", name, nearest,
                     *rest ? "." : "", rest + (*rest != '\0'));
    } else {
        (void)refuse_unknown(error, at, "section", name, &heads);
    }
    strings_free(&heads);
    free(head);
    return ABLATE_BAD_INPUT;
}

/* `prefix` may be empty. */
static ablate_status add_section_keys(overrides *keys, const char *prefix,
                                      const ini_section *section, ablate_error *error) {
    ablate_status status = ABLATE_OK;
    for (size_t i = 0; i < section->keys.count && status == ABLATE_OK; i++) {
        const assignment *item = &section->keys.items[i];
        char *key = string_printf("%s%s%s", prefix, *prefix ? "." : "", item->key);
        const bool short_form = string_equal(key, "extends") || string_equal(key, "seeds") ||
                                string_equal(key, "timeout");
        char *full = string_printf("%s%s", short_form ? "experiment." : "", key);
        status = overrides_assign(keys, full, item->value, item->at, error);
        free(full);
        free(key);
    }
    return status;
}

static ablate_status add_setting(experiment_file *self, const ini_section *section,
                                 ablate_error *error) {
    const char *dot = strchr(section->name, '.');
    if (!dot || !dot[1]) {
        return refuse(error, section->at, "a setting needs a name, as in [setting.random-flip]");
    }
    ini_section *setting = ARRAY_PUSH(self->settings, self->setting_count);
    setting->name = string_copy(dot + 1);
    setting->at = section->at;
    return add_section_keys(&setting->keys, "", section, error);
}

static ablate_status add_section(experiment_file *self, overrides *own, const ini_section *section,
                                 ablate_error *error) {
    char *name = string_lower(string_copy(section->name));
    const char *trick = string_after(name, "trick.");
    const section_role role = role_of(name);
    const bool inherited = own != &self->own;
    ablate_status status = ABLATE_OK;
    if (role == ROLE_UNKNOWN) {
        status = refuse_section(self, name, section->at, error);
    } else if (role == ROLE_RECIPE) {
        if (trick && own->count >= OVERRIDES_MOST_KEYS) {
            status = refuse(error, section->at, "over the limit of %d keys", OVERRIDES_MOST_KEYS);
        } else if (trick) {
            overrides_imply_trick(own, trick, section->at);
        }
        status = status == ABLATE_OK ? add_section_keys(own, name, section, error) : status;
    } else if (!inherited) {
        status = role == ROLE_SETTING ? add_setting(self, section, error)
                                      : add_section_keys(&self->design, name, section, error);
    }
    free(name);
    return status;
}

/* Returns the lasting copy of the path through `path`. */
static ablate_status read_sections(experiment_file *self, overrides *own, const char **path,
                                   ablate_error *error) {
    strings_add(&self->paths, *path);
    *path = self->paths.items[self->paths.count - 1];
    ini_file file;
    ablate_status status = snapshot_read(self->files, &file, *path, error);
    if (status == ABLATE_OK && !file.count) {
        status = refuse(error, (place){*path, 0}, "the file is empty: it has no [section]");
    }
    for (size_t i = 0; i < file.count && status == ABLATE_OK; i++) {
        status = add_section(self, own, &file.sections[i], error);
    }
    for (size_t i = 0; i < own->count; i++) {
        own->items[i].declared = true;
    }
    ini_file_free(&file);
    return status;
}

/* Parents */

/* The folder of the file that names the parent, then the shipped experiments. */
static strings folders_for_parent(const assignment *extends) {
    strings folders = {0};
    strings_adopt(&folders,
                  strchr(extends->at.file, '/') ? path_folder(extends->at.file) : string_copy(""));
    strings_adopt(&folders, path_shipped("experiments"));
    return folders;
}

static void add_ini_files(strings *names, const char *folder, const char *below) {
    char *path = string_printf("%s/%s", *folder ? folder : ".", below);
    strings files = file_list(path);
    for (size_t i = 0; i < files.count; i++) {
        if (string_ends_with(files.items[i], ".ini")) {
            strings_adopt(names, path_join(below, files.items[i]));
        }
    }
    strings_free(&files);
    free(path);
}

static void refuse_parent(const assignment *extends, const char *name, const strings *folders,
                          ablate_error *error) {
    strings names = {0};
    for (size_t i = 0; i < folders->count; i++) {
        add_ini_files(&names, folders->items[i], "recipes");
        add_ini_files(&names, folders->items[i], "");
    }
    char *hint = suggest_nearest(name, &names) ? suggest_hint(name, &names) : string_copy("");
    (void)refuse(error, extends->at,
                 "extends: no file '%.190s' beside this one or among the shipped experiments%s",
                 name, hint);
    free(hint);
    strings_free(&names);
}

/* The caller frees it. NULL comes with a message. */
static char *find_parent(snapshot *files, const assignment *extends, ablate_error *error) {
    char *name = syntax_unquote(extends->value);
    strings folders = folders_for_parent(extends);
    char *found = NULL;
    for (size_t i = 0; i < folders.count && !found; i++) {
        char *path = path_join(folders.items[i], name);
        found = file_is_regular(path) ? string_copy(path) : NULL;
        free(path);
    }
    const char *noted = snapshot_parent(files, extends->at.file, name);
    if (noted) {
        free(found);
        found = string_copy(noted);
    } else if (found) {
        snapshot_note_parent(files, extends->at.file, name, found);
    } else {
        refuse_parent(extends, name, &folders, error);
    }
    strings_free(&folders);
    free(name);
    return found;
}

/* `chain` holds the files that are being read, each extending the next. */
static ablate_status enter_parent(strings *chain, const char *path, place at, ablate_error *error) {
    char *absolute = path_absolute(path);
    bool cycle = false;
    for (size_t i = 0; i < chain->count; i++) {
        char *earlier = path_absolute(chain->items[i]);
        cycle = cycle || string_equal(earlier, absolute);
        free(earlier);
    }
    free(absolute);
    strings_add(chain, path);
    if (cycle) {
        char *route = strings_join(chain, " -> ");
        (void)refuse(error, at, "extends forms a cycle: %s", route);
        free(route);
        return ABLATE_BAD_INPUT;
    }
    if (chain->count > EXPERIMENT_MOST_PARENTS + 1) {
        return refuse(error, at, "extends goes over the limit of %d parents",
                      EXPERIMENT_MOST_PARENTS);
    }
    return ABLATE_OK;
}

static ablate_status stack_parent(overrides *draft, experiment_file *self,
                                  const assignment *extends, strings *chain, ablate_error *error) {
    char *found = find_parent(self->files, extends, error);
    const char *path = found;
    overrides own = {0};
    ablate_status status = found ? enter_parent(chain, path, extends->at, error) : ABLATE_BAD_INPUT;
    if (status == ABLATE_OK) {
        status = read_sections(self, &own, &path, error);
    }
    if (status == ABLATE_OK && overrides_find(&own, EXTENDS)) {
        status = stack_parent(draft, self, overrides_find(&own, EXTENDS), chain, error);
    }
    draft_stack(draft, &own, self->plugins);
    overrides_free(&own);
    free(found);
    return status;
}

static ablate_status stack_parents(overrides *draft, experiment_file *self,
                                   const assignment *extends, ablate_error *error) {
    strings chain = {0};
    strings_add(&chain, self->at.file);
    const ablate_status status = stack_parent(draft, self, extends, &chain, error);
    strings_free(&chain);
    return status;
}

/* The file itself */

static ablate_status add_override(experiment_file *self, const char *written, ablate_error *error) {
    const place at = {"--set", 0};
    const size_t key_length = strcspn(written, "=");
    if (!utf8_valid(written)) {
        return refuse(error, at, "'%.80s' is not valid UTF-8", written);
    }
    char *key = string_lower(string_trim(string_slice(written, key_length)));
    char *value = string_trim(string_copy(written + key_length + (written[key_length] != '\0')));
    ablate_status status = ABLATE_OK;
    if (!*key || !*value) {
        status =
            refuse(error, at, "expected KEY=VALUE, as in train.epochs=4, not '%.80s'", written);
    } else if (syntax_has_control_character(written)) {
        status = refuse(error, at, "a control character in '%.80s'", written);
    } else if (role_of(key) == ROLE_SETTING) {
        status = refuse(error, at, "'%.80s': a named setting can only be changed in the file", key);
    } else {
        overrides *keys = role_of(key) == ROLE_DESIGN ? &self->design : &self->set_flags;
        status = overrides_assign(keys, key, value, at, error);
    }
    free(value);
    free(key);
    return status;
}

ablate_status experiment_file_read(experiment_file *self, snapshot *files,
                                   const char *const *set_flags, size_t override_count,
                                   const registry *plugins, ablate_error *error) {
    *self = (experiment_file){.at.file = snapshot_root(files), .plugins = plugins, .files = files};
    ablate_status status = read_sections(self, &self->own, &self->at.file, error);
    for (size_t i = 0; i < override_count && status == ABLATE_OK; i++) {
        status = add_override(self, set_flags[i], error);
    }
    const assignment *extends = overrides_find(&self->set_flags, EXTENDS);
    extends = extends ? extends : overrides_find(&self->own, EXTENDS);
    self->has_parent = extends != NULL;
    if (status == ABLATE_OK && extends) {
        status = stack_parents(&self->base, self, extends, error);
    }
    draft_stack(&self->base, &self->own, plugins);
    draft_stack(&self->base, &self->set_flags, plugins);
    return status;
}

static void stack_droppable(overrides *draft, const overrides *top, const registry *plugins) {
    overrides copy = overrides_copy(top);
    for (size_t i = 0; i < copy.count; i++) {
        copy.items[i].droppable = true;
    }
    draft_stack(draft, &copy, plugins);
    overrides_free(&copy);
}

ablate_status experiment_file_rebase(overrides *draft, experiment_file *self,
                                     const assignment *extends, ablate_error *error) {
    const ablate_status status = stack_parents(draft, self, extends, error);
    if (self->has_parent) {
        stack_droppable(draft, &self->own, self->plugins);
    }
    stack_droppable(draft, &self->set_flags, self->plugins);
    return status;
}

void experiment_file_free(experiment_file *self) {
    overrides_free(&self->own);
    overrides_free(&self->set_flags);
    overrides_free(&self->base);
    overrides_free(&self->design);
    ini_file_free(&(ini_file){self->settings, self->setting_count});
    strings_free(&self->paths);
    *self = (experiment_file){0};
}
