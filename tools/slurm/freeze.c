#include "slurm/freeze.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/status.h"
#include "store/run_folder.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static const size_t largest_file = (size_t)2 << 30U;

freezer freezer_for(const char *run_folder) {
    const date_text now = clock_print(clock_since_1970(), true);
    AUTO_FREE char *absolute = path_absolute(run_folder);
    freezer self = {run_folder_path(absolute, RUN_SLURM, "%s-%d", now.string, (int)getpid())};
    return self;
}

static ablate_status make_folder(freezer *self, const char *path, ablate_error *error) {
    if (file_is_folder(path)) {
        return ABLATE_OK;
    }
    AUTO_FREE char *above = path_folder(path);
    TRY(make_folder(self, above, error));
    if (mkdir(path, 0777) == 0) {
        strings_add(&self->created, path);
    } else if (!file_is_folder(path)) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "cannot create the folder %s: %s", path,
                           strerror(errno));
    }
    return ABLATE_OK;
}

/* Makes the folders above a file that is about to be written. The path is the freezer's. */
static ablate_status reserve(const char **path, freezer *self, const char *name,
                             ablate_error *error) {
    char *whole = path_join(self->folder, name);
    AUTO_FREE char *above = path_folder(whole);
    const ablate_status status = make_folder(self, above, error);
    strings_adopt(&self->created, whole);
    *path = whole;
    return status;
}

static ablate_status add_program(freezer *self, const char *name, const text *content,
                                 ablate_error *error) {
    const char *path = NULL;
    TRY(reserve(&path, self, name, error));
    TRY(file_write(path, content, error));
    if (chmod(path, 0755) != 0) {
        return ablate_fail(error, ABLATE_FAILED, "%s: cannot make it executable: %s", path,
                           strerror(errno));
    }
    return ABLATE_OK;
}

/* A hard link would not do: a compiler may write over its output in place. Takes `name`. */
static ablate_status copy(freezer *self, char *name, const char *from, ablate_error *error) {
    AUTO_FREE char *own = name;
    AUTO(text) content = {0};
    TRY(file_read(&content, from, largest_file, error));
    return add_program(self, own, &content, error);
}

static ablate_status copy_plugins(freezer *self, const registry *plugins, ablate_error *error) {
    for (size_t i = 0; i < registry_count(plugins); i++) {
        const plugin *each = registry_at(plugins, i);
        if (each->entry.kind != ABLATE_KIND_BACKEND) {
            const char *kind = plugin_kind_name(each->entry.kind);
            TRY(copy(self, string_printf("plugins/%ss/%s.so", kind, each->entry.name), each->path,
                     error));
        }
    }
    AUTO(strings) backends = registry_names(plugins, ABLATE_KIND_BACKEND);
    for (size_t i = 0; i < backends.count; i++) {
        TRY(copy(self, string_printf("plugins/backends/%s.so", backends.items[i]),
                 registry_backend_path(plugins, backends.items[i]), error));
    }
    return ABLATE_OK;
}

static ablate_status copy_modules(freezer *self, ablate_error *error) {
    AUTO_FREE char *folder = path_shipped("modules");
    AUTO(strings) names = file_list(folder);
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *from = path_join(folder, names.items[i]);
        TRY(copy(self, path_join("modules", names.items[i]), from, error));
    }
    return ABLATE_OK;
}

/* From here on it is a run folder, which a command's `depends` passes over. */
static ablate_status mark_run_folder(freezer *self, ablate_error *error) {
    ablate_status status = make_folder(self, self->folder, error);
    AUTO_FREE char *run_folder = path_join(self->folder, "../..");
    for (run_folder_part part = RUN_PLANS; part <= RUN_TRIALS && status == ABLATE_OK; part++) {
        AUTO_FREE char *path = run_folder_path(run_folder, part, "%s", "");
        status = make_folder(self, path, error);
    }
    return status;
}

ablate_status freezer_fill(freezer *self, const plan *experiment, const registry *plugins,
                           const text *script, ablate_error *error) {
    const char *path = NULL;
    TRY(mark_run_folder(self, error));
    TRY(reserve(&path, self, FROZEN_EXPERIMENT, error));
    TRY(snapshot_save(experiment->files, path, error));
    TRY(copy(self, string_copy("ablate"), "/proc/self/exe", error));
    TRY(copy_plugins(self, plugins, error));
    TRY(copy_modules(self, error));
    return add_program(self, FROZEN_SCRIPT, script, error);
}

void freezer_undo(const freezer *self) {
    for (size_t i = self->created.count; i > 0; i--) {
        (void)remove(self->created.items[i - 1]);
    }
}

void freezer_free(freezer *self) {
    free(self->folder);
    strings_free(&self->created);
}
