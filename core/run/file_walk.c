#include "run/file_walk.h"

#include "base/file.h"
#include "base/members.h"
#include "base/memory.h"
#include "data/fingerprint.h"
#include "store/run_folder.h"

#include <dirent.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *const code_endings[] = {".py",  ".pyx", ".sh", ".bash", ".r",   ".R",   ".jl",
                                           ".lua", ".pl",  ".rb", ".js",   ".ts",  ".m",   ".c",
                                           ".cc",  ".cpp", ".cu", ".h",    ".hpp", ".cuh", ".so"};
static const char *const lock_files[] = {"uv.lock", "poetry.lock", "pixi.lock"};
/* What editors and tools write beside a project's files, while trials run. */
static const char *const clutter[] = {
    "__pycache__", ".git",   ".hg", ".svn",  ".*cache",      ".ipynb_checkpoints",
    ".DS_Store",   ".*.sw?", ".#*", ".nfs*", ".fingerprints"};
static const char *const environment_marks[] = {"pyvenv.cfg", "conda-meta", NULL};

bool path_is_code(const char *path) {
    const char *name = path_name(path);
    const char *ending = strrchr(name, '.');
    bool found = false;
    for (size_t i = 0; ending && i < COUNT_OF(code_endings) && !found; i++) {
        found = string_equal(ending, code_endings[i]);
    }
    for (size_t i = 0; i < COUNT_OF(lock_files) && !found; i++) {
        found = string_equal(name, lock_files[i]);
    }
    return found;
}

static const char *without_dot(const char *path) {
    const char *rest = string_after(path, "./");
    return rest ? rest : path;
}

bool path_is_excluded(const strings *depends, const char *path) {
    bool excluded = false;
    for (size_t i = 0; i < depends->count && !excluded; i++) {
        const char *pattern = string_after(depends->items[i], "!");
        if (!pattern) {
            continue;
        }
        pattern = without_dot(pattern);
        AUTO_FREE char *name =
            string_slice(pattern, strlen(pattern) - string_ends_with(pattern, "/"));
        excluded = fnmatch(name, without_dot(path), FNM_LEADING_DIR) == 0;
    }
    return excluded;
}

static bool is_clutter(const char *entry) {
    bool found = false;
    for (size_t i = 0; i < COUNT_OF(clutter) && strchr("._", *entry) && !found; i++) {
        found = fnmatch(clutter[i], entry, 0) == 0;
    }
    return found;
}

static bool is_environment(const char *path) {
    return string_equal(path_name(path), "node_modules") || folder_has_any(path, environment_marks);
}

/* A link may lead back to a folder that holds it. */
static bool leads_back(const file_walk *self, size_t parent, const char *path) {
    struct stat facts;
    if (stat(path, &facts) != 0) {
        return true;
    }
    for (size_t at = parent; at != SIZE_MAX; at = self->listings[at].parent) {
        if (self->listings[at].device == facts.st_dev && self->listings[at].inode == facts.st_ino) {
            return true;
        }
    }
    AUTO_FREE char *target = path_absolute(path);
    const char *rest = string_after(self->real_folder, target);
    return rest && (rest[0] == '/' || string_equal(target, "/"));
}

static void add_file(file_walk *self, size_t listing, const char *name) {
    if ((self->code_only && !path_is_code(name)) || !members_insert(self->seen, name)) {
        return;
    }
    if (!self->finished) {
        strings_add(&self->files, name);
        self->listings[listing].has_match = true;
    } else if (self->code_only && !self->listings[listing].has_match) {
        strings_add(&self->appeared, name);
    } else if (!self->intruder) {
        self->intruder = string_copy(name);
    }
}

/* NULL past the pattern's end, where everything matches. */
static const char *part_at(const file_walk *self, size_t part) {
    return part < self->parts.count ? self->parts.items[part] : NULL;
}

static bool is_literal(const char *part) {
    return part && !strpbrk(part, "*?[");
}

static bool is_any_depth(const char *part) {
    return !part || string_equal(part, "**");
}

static void add_listing(file_walk *self, size_t parent, const char *name, size_t part) {
    AUTO_FREE char *key = string_printf("/%zu//%s", part, name); /* no file has such a name */
    if (!members_insert(self->seen, key)) {
        return;
    }
    AUTO_FREE char *path = path_join(self->folder, name);
    struct stat facts = {0};
    (void)stat(path, &facts);
    if (self->code_only && parent != SIZE_MAX && facts.st_dev == self->device &&
        facts.st_ino == self->inode) {
        return;
    }
    *ARRAY_PUSH(self->listings, self->listing_count) = (walk_listing){
        string_copy(name), string_copy(path), part, parent, facts.st_dev, facts.st_ino};
    file_walk_revisit(self, self->listing_count - 1, NULL);
    if (part_at(self, part) && is_any_depth(part_at(self, part))) {
        add_listing(self, parent, name, part + 1);
    }
}

static bool matches(const file_walk *self, const char *part, const char *entry) {
    if (is_literal(part)) {
        return string_equal(part, entry);
    }
    if (string_equal(entry, ".") || string_equal(entry, "..") || is_clutter(entry)) {
        return false;
    }
    return part || self->code_only ? fnmatch(part ? part : "*", entry, FNM_PERIOD) == 0 : true;
}

/* `type` is as in a `dirent`, and saves asking about each of a large folder's files. */
static void enter(file_walk *self, size_t listing, const char *entry, unsigned char type) {
    const size_t index = self->listings[listing].part;
    const char *part = part_at(self, index);
    if ((type == DT_REG && self->code_only && !path_is_code(entry)) ||
        !matches(self, part, entry)) {
        return;
    }
    AUTO_FREE char *name = path_join(self->listings[listing].name, entry);
    AUTO_FREE char *path = path_join(self->folder, name);
    if (path_is_excluded(&self->depends, name)) {
        self->has_excluded = true;
    } else if (type == DT_REG || (type != DT_DIR && file_is_regular(path))) {
        if (index + 1 >= self->parts.count) {
            add_file(self, listing, name);
        }
    } else if (file_is_folder(path) &&
               (is_literal(part) ||
                !(run_folder_exists(path) || (self->code_only && is_environment(path)) ||
                  (type != DT_DIR && leads_back(self, listing, path))))) {
        add_listing(self, listing, name, index + !is_any_depth(part));
    }
}

static int by_name(const struct dirent **a, const struct dirent **b) {
    return strcmp((*a)->d_name, (*b)->d_name);
}

void file_walk_revisit(file_walk *self, size_t listing, const char *entry) {
    walk_listing *own = &self->listings[listing];
    const char *part = part_at(self, own->part);
    if (entry || is_literal(part)) {
        enter(self, listing, entry ? entry : part, DT_UNKNOWN);
        return;
    }
    if (files_keep_stamp(&own->stamp, &(strings){&own->path, 1})) {
        return;
    }
    struct dirent **entries = NULL;
    const int count = scandir(own->path, &entries, NULL, by_name);
    for (int i = 0; i < count; i++) {
        enter(self, listing, entries[i]->d_name, entries[i]->d_type);
        free(entries[i]);
    }
    free((void *)entries);
}

file_walk *file_walk_new(const walk_request *request) {
    file_walk *self = memory_new(1, sizeof *self);
    *self = (file_walk){.folder = string_copy(request->folder),
                        .real_folder = path_absolute(request->folder),
                        .code_only = request->code_only,
                        .depends = strings_copy(request->depends),
                        .seen = json_object()};
    struct stat facts = {0};
    (void)stat(self->folder, &facts);
    self->device = facts.st_dev;
    self->inode = facts.st_ino;
    AUTO(strings) parts = string_split(request->pattern ? request->pattern : "", "/");
    for (size_t i = 0; i < parts.count; i++) {
        /* At the end, `**` says no more than the folder before it. */
        if (!string_equal(parts.items[i], i + 1 == parts.count ? "**" : "") &&
            !string_equal(parts.items[i], ".")) {
            strings_add(&self->parts, parts.items[i]);
        }
    }
    AUTO_FREE char *start = path_join(self->folder, request->start);
    if (file_is_regular(start)) {
        strings_add(&self->files, request->start);
    } else {
        add_listing(self, SIZE_MAX, request->start, 0);
    }
    self->finished = true;
    return self;
}

void file_walk_free(file_walk *self) {
    for (size_t i = 0; i < self->listing_count; i++) {
        free(self->listings[i].name);
        free(self->listings[i].path);
    }
    free(self->listings);
    strings_free(&self->files);
    strings_free(&self->appeared);
    strings_free(&self->parts);
    strings_free(&self->depends);
    json_decref(self->seen);
    free(self->intruder);
    free(self->real_folder);
    free(self->folder);
    free(self);
}
