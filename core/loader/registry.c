#include "loader/registry.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/status.h"
#include "base/suggest.h"
#include "loader/descriptor.h"
#include "loader/option.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

/* Shared objects are never unloaded: libraries such as OpenBLAS and CUDA leave threads running. */
struct registry {
    plugin **plugins;
    size_t count;
    strings shipped_files, own_files;     /* all that were seen, so that none loads twice */
    strings backend_names, backend_paths; /* side by side */
    strings unusable_names, unusable_reasons;
    bool yielding; /* the shipped folders are being read, after the user's */
    strings notices;
    const registry *original; /* of a copy, which borrows the plugins that it has not loaded anew */
};

registry *registry_new(void) {
    return memory_new(1, sizeof(registry));
}

void registry_close(registry *self) {
    if (!self) {
        return;
    }
    for (size_t i = 0; i < self->count; i++) {
        if (!self->original || self->plugins[i] != self->original->plugins[i]) {
            descriptor_free(self->plugins[i]);
        }
    }
    free((void *)self->plugins);
    strings_free(&self->shipped_files);
    strings_free(&self->backend_names);
    strings_free(&self->backend_paths);
    strings_free(&self->unusable_names);
    strings_free(&self->unusable_reasons);
    strings_free(&self->own_files);
    strings_free(&self->notices);
    free(self);
}

static int compare_plugins(const void *left, const void *right) {
    const ablate_plugin *a = &(*(plugin *const *)left)->entry;
    const ablate_plugin *b = &(*(plugin *const *)right)->entry;
    return a->kind != b->kind ? (int)a->kind - (int)b->kind : strcmp(a->name, b->name);
}

/* The second plugin of a name is left out. That is no fault if it is shipped and the first is not,
 * or else each plugin that a release adds could break a user's. */
static ablate_status judge_duplicate(registry *self, ablate_kind kind, const char *name,
                                     const char *path, const char *first_path,
                                     ablate_error *error) {
    if (self->yielding && strings_contain(&self->own_files, first_path)) {
        strings_printf(&self->notices, "%s takes the place of the shipped %s '%s'.", first_path,
                       plugin_kind_name(kind), name);
        return ABLATE_OK;
    }
    return ablate_fail(error, ABLATE_BAD_INPUT,
                       "%s: duplicate name: there is already a %s '%s', in %s; rename one", path,
                       plugin_kind_name(kind), name, first_path);
}

static const char *path_of(const registry *self, ablate_kind kind, const char *name) {
    if (kind == ABLATE_KIND_BACKEND) {
        return registry_backend_path(self, name);
    }
    const plugin *found = registry_find(self, kind, name);
    return found ? found->path : NULL;
}

ablate_status registry_add(registry *self, const ablate_plugin *entry, const char *path,
                           ablate_error *error) {
    plugin *copy = NULL;
    TRY(descriptor_copy(&copy, entry, path, error));
    const char *taken = path_of(self, entry->kind, entry->name);
    if (taken && (registry_find(self, entry->kind, entry->name) || !string_equal(taken, path))) {
        descriptor_free(copy);
        return judge_duplicate(self, entry->kind, entry->name, path, taken, error);
    }
    if (self->yielding && strings_contain(&self->unusable_names, entry->name)) {
        descriptor_free(copy); /* it must not pass for the user's, which did not load */
        return ABLATE_OK;
    }
    *ARRAY_PUSH(self->plugins, self->count) = copy;
    qsort((void *)self->plugins, self->count, sizeof(plugin *), compare_plugins);
    return ABLATE_OK;
}

/* The loader's words start with the file at fault. If that is a library which this machine lacks,
 * and the plugin is not `needed` now, the refusal waits until someone asks for it. */
static ablate_status refuse_file(registry *self, const char *path, bool needed,
                                 ablate_error *error) {
    const char *reason = dlerror();
    (void)ablate_fail(error, ABLATE_BAD_INPUT, "cannot load the plugin %s: %s", path, reason);
    if (needed || string_after(reason, path)) {
        return ABLATE_BAD_INPUT;
    }
    strings_adopt(&self->unusable_names, path_stem(path));
    strings_add(&self->unusable_reasons, error->message);
    return ABLATE_OK;
}

static ablate_status load_file(registry *self, const char *path, bool needed, ablate_error *error) {
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library) {
        return refuse_file(self, path, needed, error);
    }
    const ablate_plugin *entry = dlsym(library, ABLATE_ENTRY_SYMBOL);
    if (!entry) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "%s: not a plugin, as it lacks the symbol " ABLATE_ENTRY_SYMBOL
                           "; define `ABLATE_EXPORT const ablate_plugin " ABLATE_ENTRY_SYMBOL "`",
                           path);
    }
    library_detach(entry);
    return registry_add(self, entry, path, error);
}

static ablate_status note_backend(registry *self, const char *file, const char *path,
                                  ablate_error *error) {
    AUTO_FREE char *name = path_stem(file);
    const char *taken = registry_backend_path(self, name);
    if (taken) {
        return judge_duplicate(self, ABLATE_KIND_BACKEND, name, path, taken, error);
    }
    strings_add(&self->backend_names, name);
    strings_add(&self->backend_paths, path);
    return ABLATE_OK;
}

ablate_status registry_add_folder(registry *self, const char *folder, ablate_error *error) {
    AUTO_FREE char *absolute = path_absolute(folder);
    const bool on_demand = string_ends_with(absolute, "/backends");
    AUTO(strings) files = file_list(absolute);
    for (size_t i = 0; i < files.count; i++) {
        AUTO_FREE char *joined = path_join(absolute, files.items[i]);
        AUTO_FREE char *path = path_absolute(joined);
        if (string_ends_with(joined, ".so") && !strings_contain(&self->shipped_files, path) &&
            !strings_contain(&self->own_files, path)) {
            strings_add(self->yielding ? &self->shipped_files : &self->own_files, path);
            TRY(on_demand ? note_backend(self, joined, path, error)
                          : load_file(self, path, false, error));
        }
    }
    return ABLATE_OK;
}

static ablate_status add_folders(registry *self, const char *parent, strings folders,
                                 ablate_error *error) {
    ablate_status status = ABLATE_OK;
    for (size_t i = 0; i < folders.count && status == ABLATE_OK; i++) {
        AUTO_FREE char *folder = path_join(parent, folders.items[i]);
        status = registry_add_folder(self, folder, error);
    }
    strings_free(&folders);
    return status;
}

ablate_status registry_open(registry **opened, ablate_error *error) {
    *opened = registry_new();
    const char *own = getenv("ABLATE_PLUGIN_PATH");
    ablate_status status = add_folders(*opened, "", string_split(own ? own : "", ":"), error);
    if (status == ABLATE_OK) {
        AUTO_FREE char *shipped = path_shipped("plugins");
        (*opened)->yielding = true;
        status = add_folders(*opened, shipped, file_list(shipped), error);
        (*opened)->yielding = false;
    }
    if (status != ABLATE_OK) {
        registry_close(*opened);
        *opened = NULL;
    }
    return status;
}

/* The loader knows a library by its file and by its name, so both must be new. */
static plugin *load_anew(const plugin *first, int copy) {
    const int file = open(first->path, O_RDONLY | O_CLOEXEC);
    while (sendfile(copy, file, NULL, INT_MAX) > 0) {
    }
    (void)close(file);
    AUTO_FREE char *name = string_printf("/proc/%d/fd/%d", gettid(), copy);
    void *library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    const ablate_plugin *entry = library ? dlsym(library, ABLATE_ENTRY_SYMBOL) : NULL;
    plugin *loaded = NULL;
    ablate_error ignored;
    return entry && descriptor_copy(&loaded, entry, first->path, &ignored) == ABLATE_OK ? loaded
                                                                                        : NULL;
}

registry *registry_copy(const registry *original) {
    registry *self = registry_new();
    self->original = original;
    AUTO_FREE int *copies = NULL;
    size_t copy_count = 0;
    for (size_t i = 0; i < original->count; i++) {
        plugin *first = original->plugins[i];
        plugin *own = NULL;
        if (first->entry.kind != ABLATE_KIND_BACKEND &&
            strings_contain(&original->own_files, first->path)) {
            const int copy = memfd_create(first->entry.name, MFD_CLOEXEC);
            *ARRAY_PUSH(copies, copy_count) = copy;
            own = load_anew(first, copy);
        }
        *ARRAY_PUSH(self->plugins, self->count) = own ? own : first;
    }
    for (size_t i = 0; i < copy_count; i++) {
        (void)close(copies[i]);
    }
    return self;
}

size_t registry_count(const registry *self) {
    return self->count;
}

const plugin *registry_at(const registry *self, size_t index) {
    return self->plugins[index];
}

const plugin *registry_find(const registry *self, ablate_kind kind, const char *name) {
    for (size_t i = 0; i < self->count; i++) {
        const ablate_plugin *entry = &self->plugins[i]->entry;
        if (entry->kind == kind && string_equal_fold(entry->name, name)) {
            return self->plugins[i];
        }
    }
    return NULL;
}

strings registry_names(const registry *self, ablate_kind kind) {
    strings names = kind == ABLATE_KIND_BACKEND ? strings_copy(&self->backend_names) : (strings){0};
    for (size_t i = 0; i < self->count; i++) {
        const ablate_plugin *entry = &self->plugins[i]->entry;
        if (entry->kind == kind) {
            strings_add_once(&names, entry->name);
        }
    }
    strings_sort(&names);
    return names;
}

ablate_status registry_require(const plugin **found, const registry *self, ablate_kind kind,
                               const char *name, ablate_error *error) {
    *found = registry_find(self, kind, name);
    if (*found) {
        return ABLATE_OK;
    }
    for (size_t i = 0; i < self->unusable_names.count; i++) {
        if (string_equal_fold(self->unusable_names.items[i], name)) {
            return ablate_fail(error, ABLATE_BAD_INPUT, "%s", self->unusable_reasons.items[i]);
        }
    }
    AUTO(strings) names = registry_names(self, kind);
    AUTO_FREE char *hint = suggest_hint(name, &names);
    const char *advice =
        kind == ABLATE_KIND_BACKEND
            ? " (this build has no other: the one for GPUs needs the CUDA toolkit when it is built)"
            : " (plugins of your own go in a folder on ABLATE_PLUGIN_PATH)";
    return ablate_fail(error, ABLATE_BAD_INPUT, "unknown %s '%.80s'%s%s", plugin_kind_name(kind),
                       name, hint, suggest_nearest(name, &names) ? "" : advice);
}

const strings *registry_notices(const registry *self) {
    return &self->notices;
}

const strings *registry_unusable(const registry *self) {
    return &self->unusable_reasons;
}

const char *registry_backend_path(const registry *self, const char *name) {
    for (size_t i = 0; i < self->backend_names.count; i++) {
        if (string_equal_fold(self->backend_names.items[i], name)) {
            return self->backend_paths.items[i];
        }
    }
    const plugin *loaded = registry_find(self, ABLATE_KIND_BACKEND, name);
    return loaded ? loaded->path : NULL;
}

ablate_status registry_load_backend(const plugin **backend, registry *self, const char *name,
                                    ablate_error *error) {
    const char *path = registry_backend_path(self, name);
    if (!path || registry_find(self, ABLATE_KIND_BACKEND, name)) {
        return registry_require(backend, self, ABLATE_KIND_BACKEND, name, error);
    }
    TRY(load_file(self, path, true, error));
    *backend = registry_find(self, ABLATE_KIND_BACKEND, name);
    return *backend ? ABLATE_OK
                    : ablate_fail(error, ABLATE_BAD_INPUT, "%s: holds no back end named '%s'", path,
                                  name);
}

ablate_status plugin_instantiate(plugin_instance *self, const plugin *source, const json_t *config,
                                 const char *prefix, ablate_error *error) {
    const ablate_plugin *entry = &source->entry;
    *self = (plugin_instance){
        .plugin = source, .state = memory_new(1, entry->state_size), .options = json_object()};
    ablate_status status =
        options_fill(self->state, self->options, entry->options, config, prefix, error);
    if (status == ABLATE_OK && entry->check) {
        (void)ablate_fail(error, ABLATE_BAD_INPUT, "'%s' refuses its options", entry->name);
        status = entry->check(self->state, error);
    }
    if (status != ABLATE_OK) {
        plugin_instance_destroy(self);
    }
    return status;
}

void plugin_instance_destroy(plugin_instance *self) {
    if (self->plugin && self->plugin->entry.destroy) {
        self->plugin->entry.destroy(self->state);
    }
    free(self->state);
    json_decref(self->options);
    *self = (plugin_instance){0};
}
