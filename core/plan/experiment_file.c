#include "plan/experiment_file.h"

#include "base/decode.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/status.h"
#include "base/suggest.h"
#include "plan/schema.h"
#include "plan/syntax.h"

#include <string.h>

#define EXTENDS "experiment.extends"

typedef enum section_role { ROLE_UNKNOWN, ROLE_RECIPE, ROLE_DESIGN, ROLE_NAMED } section_role;

static const struct {
    const char *name;
    section_role role;
} known_sections[] = {
    {"experiment", ROLE_RECIPE}, {"dataset", ROLE_RECIPE},   {"model", ROLE_RECIPE},
    {"train", ROLE_RECIPE},      {"optimizer", ROLE_RECIPE}, {"trick", ROLE_RECIPE},
    {"command", ROLE_RECIPE},    {"ablation", ROLE_DESIGN},  {"sweep", ROLE_DESIGN},
    {"select", ROLE_DESIGN},     {"minimum", ROLE_DESIGN},   {"setting", ROLE_NAMED},
    {"workload", ROLE_NAMED},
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
    AUTO_FREE char *head = string_slice(name, (size_t)(rest - name));
    AUTO(strings) heads = {0};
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
    return ABLATE_BAD_INPUT;
}

static ablate_status add_section_keys(overrides *keys, const char *prefix,
                                      const ini_section *section, ablate_error *error) {
    for (size_t i = 0; i < section->keys.count; i++) {
        const assignment *item = &section->keys.items[i];
        AUTO_FREE char *key = string_printf("%s.%s", prefix, item->key);
        TRY(overrides_assign(keys, key, item->value, item->at, error));
    }
    return ABLATE_OK;
}

/* Of [experiment], a setting may have the first four, and a workload all; with or without the
 * prefix. */
static ablate_status add_named_key(named_section *self, bool is_workload, const assignment *item,
                                   ablate_error *error) {
    static const char *const own[] = {"extends", "seeds", "timeout", "label",
                                      "metric",  "goal",  "target",  "by"};
    const char *bare = string_after(item->key, "experiment.");
    for (size_t i = 0; i < (is_workload ? COUNT_OF(own) : 4); i++) {
        if (string_equal(bare ? bare : item->key, own[i])) {
            AUTO_FREE char *key = string_printf("experiment.%s", own[i]);
            return overrides_add(&self->keys, key, item->value, item->at, error);
        }
    }
    if (bare) {
        return refuse(error, item->at, "'%s': of [experiment], a %s", item->key,
                      is_workload ? "workload can have only its own extends, seeds, timeout, "
                                    "metric, goal and target"
                                  : "setting can have only its own extends, seeds and timeout");
    }
    return overrides_assign(string_after(item->key, "sweep.") ? &self->sweep : &self->keys,
                            item->key, item->value, item->at, error);
}

static ablate_status add_named(experiment_file *self, bool is_workload, const ini_section *section,
                               ablate_error *error) {
    const char *dot = strchr(section->name, '.');
    if (!dot || !dot[1]) {
        return refuse(error, section->at, "a %s",
                      is_workload ? "workload needs a name, as in [workload.cifar]"
                                  : "setting needs a name, as in [setting.random-flip]");
    }
    if (is_workload && self->workload_count == EXPERIMENT_MOST_WORKLOADS) {
        return refuse(error, section->at, "over the limit of %d workloads",
                      EXPERIMENT_MOST_WORKLOADS);
    }
    named_section *added = is_workload ? ARRAY_PUSH(self->workloads, self->workload_count)
                                       : ARRAY_PUSH(self->settings, self->setting_count);
    added->name = string_copy(dot + 1);
    added->at = section->at;
    for (size_t i = 0; i < section->keys.count; i++) {
        TRY(add_named_key(added, is_workload, &section->keys.items[i], error));
    }
    return ABLATE_OK;
}

char *section_label(const named_section *self) {
    const assignment *label = overrides_find(&self->keys, "experiment.label");
    return label ? syntax_unquote(label->value) : NULL;
}

static ablate_status add_section(experiment_file *self, overrides *own, const ini_section *section,
                                 ablate_error *error) {
    AUTO_FREE char *name = string_lower(string_copy(section->name));
    const char *trick = string_after(name, "trick.");
    const section_role role = role_of(name);
    if (role == ROLE_UNKNOWN) {
        return refuse_section(self, name, section->at, error);
    }
    if (trick && own->count >= OVERRIDES_MOST_KEYS) {
        return refuse(error, section->at, "over the limit of %d keys", OVERRIDES_MOST_KEYS);
    }
    if (trick) {
        overrides_imply_trick(own, trick, section->at);
    }
    if (role == ROLE_RECIPE) {
        return add_section_keys(own, name, section, error);
    }
    if (own != &self->own) {
        return ABLATE_OK; /* only the recipe is inherited */
    }
    return role == ROLE_NAMED ? add_named(self, *name == 'w', section, error)
                              : add_section_keys(&self->design, name, section, error);
}

/* Returns the lasting copy of the path through `path`. */
static ablate_status read_sections(experiment_file *self, overrides *own, const char **path,
                                   ablate_error *error) {
    strings_add(&self->paths, *path);
    *path = self->paths.items[self->paths.count - 1];
    AUTO(ini_file) file = {0};
    TRY(snapshot_read(self->files, &file, *path, error));
    if (!file.count) {
        return refuse(error, (place){*path, 0}, "the file is empty: it has no [section]");
    }
    for (size_t i = 0; i < file.count; i++) {
        TRY(add_section(self, own, &file.sections[i], error));
    }
    for (size_t i = 0; i < own->count; i++) {
        own->items[i].declared = true;
    }
    return ABLATE_OK;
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
    AUTO_FREE char *path = string_printf("%s/%s", *folder ? folder : ".", below);
    AUTO(strings) files = file_list(path);
    for (size_t i = 0; i < files.count; i++) {
        if (string_ends_with(files.items[i], ".ini")) {
            strings_adopt(names, path_join(below, files.items[i]));
        }
    }
}

static void refuse_parent(const assignment *extends, const char *name, const strings *folders,
                          ablate_error *error) {
    AUTO(strings) names = {0};
    for (size_t i = 0; i < folders->count; i++) {
        add_ini_files(&names, folders->items[i], "recipes");
        add_ini_files(&names, folders->items[i], "");
    }
    AUTO_FREE char *hint =
        suggest_nearest(name, &names) ? suggest_hint(name, &names) : string_copy("");
    (void)refuse(error, extends->at,
                 "extends: no file '%.190s' beside this one or among the shipped experiments%s",
                 name, hint);
}

/* The caller frees it. NULL comes with a message. */
static char *find_parent(snapshot *files, const assignment *extends, ablate_error *error) {
    AUTO_FREE char *name = syntax_unquote(extends->value);
    const char *noted = snapshot_parent(files, extends->at.file, name);
    if (noted) {
        return string_copy(noted);
    }
    AUTO(strings) folders = folders_for_parent(extends);
    for (size_t i = 0; i < folders.count; i++) {
        AUTO_FREE char *path = path_join(folders.items[i], name);
        if (file_is_regular(path)) {
            snapshot_note_parent(files, extends->at.file, name, path);
            return string_copy(path);
        }
    }
    refuse_parent(extends, name, &folders, error);
    return NULL;
}

/* `chain` holds the files that are being read, each extending the next. */
static ablate_status enter_parent(strings *chain, const char *path, place at, ablate_error *error) {
    AUTO_FREE char *absolute = path_absolute(path);
    bool cycle = false;
    for (size_t i = 0; i < chain->count; i++) {
        AUTO_FREE char *earlier = path_absolute(chain->items[i]);
        cycle = cycle || string_equal(earlier, absolute);
    }
    strings_add(chain, path);
    if (cycle) {
        AUTO_FREE char *route = strings_join(chain, " -> ");
        return refuse(error, at, "extends forms a cycle: %s", route);
    }
    if (chain->count > EXPERIMENT_MOST_PARENTS + 1) {
        return refuse(error, at, "extends goes over the limit of %d parents",
                      EXPERIMENT_MOST_PARENTS);
    }
    return ABLATE_OK;
}

static ablate_status stack_parent(overrides *draft, experiment_file *self,
                                  const assignment *extends, strings *chain, ablate_error *error) {
    AUTO_FREE char *found = find_parent(self->files, extends, error);
    const char *path = found;
    AUTO(overrides) own = {0};
    TRY(found ? enter_parent(chain, path, extends->at, error) : ABLATE_BAD_INPUT);
    TRY(read_sections(self, &own, &path, error));
    if (overrides_find(&own, EXTENDS)) {
        TRY(stack_parent(draft, self, overrides_find(&own, EXTENDS), chain, error));
    }
    draft_stack(draft, &own, self->plugins);
    return ABLATE_OK;
}

static ablate_status stack_parents(overrides *draft, experiment_file *self,
                                   const assignment *extends, ablate_error *error) {
    AUTO(strings) chain = {0};
    strings_add(&chain, self->at.file);
    return stack_parent(draft, self, extends, &chain, error);
}

/* The file itself */

static ablate_status add_override(experiment_file *self, const char *written, ablate_error *error) {
    const place at = {"--set", 0};
    const size_t key_length = strcspn(written, "=");
    if (!utf8_valid(written)) {
        return refuse(error, at, "'%.80s' is not valid UTF-8", written);
    }
    AUTO_FREE char *key = string_lower(string_trim(string_slice(written, key_length)));
    AUTO_FREE char *value =
        string_trim(string_copy(written + key_length + (written[key_length] != '\0')));
    ablate_status status = ABLATE_OK;
    if (!*key || !*value) {
        status =
            refuse(error, at, "expected KEY=VALUE, as in train.epochs=4, not '%.80s'", written);
    } else if (syntax_has_control_character(written)) {
        status = refuse(error, at, "a control character in '%.80s'", written);
    } else if (role_of(key) == ROLE_NAMED) {
        status = refuse(
            error, at,
            "'%.80s': a named setting can only be changed in the file, as can a workload", key);
    } else {
        overrides *keys = role_of(key) == ROLE_DESIGN ? &self->design : &self->set_flags;
        status = overrides_assign(keys, key, value, at, error);
    }
    return status;
}

static void stack_keys(overrides *draft, const overrides *top, bool droppable,
                       const registry *plugins) {
    AUTO(overrides) copy = overrides_copy(top);
    for (size_t i = 0; i < copy.count; i++) {
        copy.items[i].droppable = droppable;
    }
    draft_stack(draft, &copy, plugins);
}

/* `workload` may be NULL. With one, the file's keys need not suit every recipe. */
static ablate_status add_base(experiment_file *self, const named_section *workload,
                              const assignment *extends, ablate_error *error) {
    overrides *base = ARRAY_PUSH(self->bases, self->base_count);
    AUTO(overrides) keys = workload ? overrides_copy(&workload->keys) : (overrides){0};
    extends = overrides_find(&keys, EXTENDS) ? overrides_find(&keys, EXTENDS) : extends;
    const ablate_status status = extends ? stack_parents(base, self, extends, error) : ABLATE_OK;
    overrides_remove(&keys, "experiment.seeds");
    overrides_remove(&keys, "experiment.label");
    overrides_remove(&keys, "experiment.by");
    for (size_t i = 0; i < keys.count; i++) {
        keys.items[i].declared = true;
    }
    stack_keys(base, &self->own, workload, self->plugins);
    draft_stack(base, &keys, self->plugins);
    stack_keys(base, &self->set_flags, workload, self->plugins);
    return status;
}

/* A key is passed over only where it does not suit, and another workload has it. */
static void insist_on_keys(experiment_file *self) {
    AUTO(strings) known = {0};
    for (size_t pass = 0; pass < 2 * self->workload_count; pass++) {
        overrides *base = &self->bases[pass % self->base_count];
        AUTO(schema) keys = schema_of(base, self->plugins);
        for (assignment *item = base->items; item < base->items + base->count; item++) {
            const bool suits = item->droppable && schema_claim(&keys, base, item->key);
            if (pass >= self->workload_count) {
                item->droppable = item->droppable && !suits && strings_contain(&known, item->key);
            } else if (suits) {
                strings_add_once(&known, item->key);
            }
        }
    }
}

ablate_status experiment_file_read(experiment_file *self, snapshot *files,
                                   const char *const *set_flags, size_t override_count,
                                   const registry *plugins, ablate_error *error) {
    *self = (experiment_file){.at.file = snapshot_root(files), .plugins = plugins, .files = files};
    TRY(read_sections(self, &self->own, &self->at.file, error));
    for (size_t i = 0; i < override_count; i++) {
        TRY(add_override(self, set_flags[i], error));
    }
    const assignment *extends = overrides_find(&self->set_flags, EXTENDS);
    extends = extends ? extends : overrides_find(&self->own, EXTENDS);
    self->has_parent = extends != NULL;
    for (size_t i = 0; i == 0 || i < self->workload_count; i++) {
        TRY(add_base(self, self->workload_count ? &self->workloads[i] : NULL, extends, error));
    }
    insist_on_keys(self);
    self->base = self->bases;
    return ABLATE_OK;
}

ablate_status experiment_file_rebase(overrides *draft, experiment_file *self,
                                     const assignment *extends, ablate_error *error) {
    if (self->workload_count) {
        return refuse(error, extends->at,
                      "a setting cannot extend a recipe where each workload gives one");
    }
    const ablate_status status = stack_parents(draft, self, extends, error);
    if (self->has_parent) {
        stack_keys(draft, &self->own, true, self->plugins);
    }
    stack_keys(draft, &self->set_flags, true, self->plugins);
    return status;
}

static void sections_free(named_section *sections, size_t count) {
    for (size_t i = 0; i < count; i++) {
        free(sections[i].name);
        overrides_free(&sections[i].keys);
        overrides_free(&sections[i].sweep);
    }
    free(sections);
}

void experiment_file_free(experiment_file *self) {
    for (size_t i = 0; i < self->base_count; i++) {
        overrides_free(&self->bases[i]);
    }
    free(self->bases);
    overrides_free(&self->own);
    overrides_free(&self->set_flags);
    overrides_free(&self->design);
    sections_free(self->settings, self->setting_count);
    sections_free(self->workloads, self->workload_count);
    strings_free(&self->paths);
}
