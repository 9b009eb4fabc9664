#include "run/globs.h"

#include "base/file.h"
#include "store/run_folder.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

typedef struct search {
    const char *folder;
    strings parts;
    strings found;
} search;

static bool is_generated(const char *path) {
    return string_ends_with(path, "/__pycache__") || run_folder_exists(path);
}

/* A link to a folder could lead in a circle. */
static bool may_descend(const char *path) {
    struct stat facts;
    return lstat(path, &facts) == 0 && S_ISDIR(facts.st_mode);
}

static void match(search *self, const char *prefix, size_t part);

static void match_entries(search *self, const char *prefix, size_t part) {
    const char *pattern = part < self->parts.count ? self->parts.items[part] : NULL;
    bool any_depth = !pattern || string_equal(pattern, "**");
    char *folder = path_join(self->folder, prefix);
    strings names = file_list(folder);
    for (size_t i = 0; i < names.count; i++) {
        char *entry = path_join(prefix, names.items[i]);
        char *full = path_join(folder, names.items[i]);
        bool matches = any_depth ? may_descend(full) || (!pattern && file_is_regular(full))
                                 : fnmatch(pattern, names.items[i], 0) == 0;
        if (matches && !is_generated(full)) {
            match(self, entry, any_depth ? part : part + 1);
        }
        free(full);
        free(entry);
    }
    strings_free(&names);
    free(folder);
}

/* `prefix` has matched the parts before `part`. */
static void match(search *self, const char *prefix, size_t part) {
    const char *pattern = part < self->parts.count ? self->parts.items[part] : NULL;
    if (pattern && !strpbrk(pattern, "*?[")) {
        char *entry = string_equal(pattern, ".") ? string_copy(prefix) : path_join(prefix, pattern);
        match(self, entry, part + 1);
        free(entry);
        return;
    }
    char *full = path_join(self->folder, prefix);
    if (!pattern && file_is_regular(full)) {
        strings_add(&self->found, prefix);
    } else {
        match_entries(self, prefix, part);
    }
    if (pattern && string_equal(pattern, "**") && part + 1 < self->parts.count) {
        match(self, prefix, part + 1);
    }
    free(full);
}

strings globs_expand(const char *pattern, const char *folder) {
    search self = {.folder = folder, .parts = string_split(pattern, "/")};
    /* At the end, `**` says no more than the folder before it. */
    if (self.parts.count && string_equal(self.parts.items[self.parts.count - 1], "**")) {
        free(self.parts.items[--self.parts.count]);
    }
    match(&self, pattern[0] == '/' ? "/" : "", 0);
    strings_free(&self.parts);
    return self.found;
}

static const char *without_dot(const char *path) {
    const char *rest = string_after(path, "./");
    return rest ? rest : path;
}

bool globs_exclude(const strings *patterns, const char *path) {
    bool excluded = false;
    for (size_t i = 0; i < patterns->count && !excluded; i++) {
        const char *pattern = string_after(patterns->items[i], "!");
        if (!pattern) {
            continue;
        }
        pattern = without_dot(pattern);
        char *name = string_slice(pattern, strlen(pattern) - string_ends_with(pattern, "/"));
        excluded = fnmatch(name, without_dot(path), FNM_LEADING_DIR) == 0;
        free(name);
    }
    return excluded;
}
