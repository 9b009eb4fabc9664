#include "run/fingerprints.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/members.h"
#include "base/memory.h"
#include "data/fingerprint.h"

#include <errno.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

/* Up to so many paths, asking about each after every trial takes under a millisecond. */
enum { MOST_PATHS_SWEPT = 400 };
/* The kernel knows nothing of writes from another machine. So all paths are still swept, as often
 * as takes this share of the time. */
static const double sweeping_share = 0.01;

typedef struct source {
    char *name;
    strings paths;
    source_use use;
    hash seen; /* the stamp */
    hash content;
} source;

struct fingerprints {
    source *items;
    size_t count;
    json_t *positions; /* name -> index into `items` */
    file_walk **walks;
    size_t walk_count;
    json_t *walk_positions;
    json_t *memo;

    size_t path_count; /* of those that trials read */
    int notices;       /* an inotify descriptor, or -1 */
    bool notices_failed;
    size_t noticed;      /* the sources that it covers */
    json_t *entries;     /* a set of "WATCH/NAME": the files and folders that matter */
    double sweep_due_at; /* by `clock_seconds` */
};

fingerprints *fingerprints_new(void) {
    fingerprints *self = memory_new(1, sizeof *self);
    *self = (fingerprints){.positions = json_object(),
                           .walk_positions = json_object(),
                           .memo = json_object(),
                           .notices = -1,
                           .entries = json_object()};
    return self;
}

void fingerprints_free(fingerprints *self) {
    if (!self) {
        return;
    }
    for (size_t i = 0; i < self->count; i++) {
        free(self->items[i].name);
        strings_free(&self->items[i].paths);
    }
    for (size_t i = 0; i < self->walk_count; i++) {
        file_walk_free(self->walks[i]);
    }
    if (self->notices >= 0) {
        (void)close(self->notices);
    }
    free((void *)self->walks);
    json_decref(self->walk_positions);
    json_decref(self->memo);
    json_decref(self->entries);
    free(self->items);
    json_decref(self->positions);
    free(self);
}

static hash watch(fingerprints *self, const char *name, const strings *paths, source_use use,
                  hash (*content_of)(const strings *paths)) {
    const size_t position = members_enumerate(self->positions, name);
    if (position < self->count) {
        return self->items[position].content;
    }
    source *added = ARRAY_PUSH(self->items, self->count);
    /* The stamp comes first, so that a write during the reading shows later. */
    *added = (source){string_copy(name), strings_copy(paths), use};
    (void)files_keep_stamp(&added->seen, paths);
    self->path_count += use == SOURCE_READ_BY_TRIALS ? paths->count : 0;

    added->content = content_of(paths);
    return added->content;
}

hash fingerprints_hash(fingerprints *self, const char *path, source_use use) {
    return watch(self, path, &(strings){(char **)&path, 1}, use, files_content);
}

hash fingerprints_hash_data(fingerprints *self, const char *name, const strings *paths,
                            source_use use) {
    return watch(self, name, paths, use, data_fingerprint);
}

hash hash_json(const json_t *value) {
    AUTO_FREE char *dumped = json_dumps(value, JSON_COMPACT | JSON_SORT_KEYS);
    return hash_bytes(dumped, strlen(dumped));
}

const file_walk *fingerprints_walk(fingerprints *self, const walk_request *request) {
    AUTO_FREE char *depends = strings_join(request->depends, "\n");
    AUTO_FREE char *key = string_printf("%s\n%s\n%s", request->start,
                                        request->pattern ? request->pattern : "", depends);
    const size_t position = members_enumerate(self->walk_positions, key);
    if (position == self->walk_count) {
        file_walk *added = file_walk_new(request);
        *ARRAY_PUSH(self->walks, self->walk_count) = added;
        self->path_count += added->listing_count;
    }
    return self->walks[position];
}

strings fingerprints_appeared(const fingerprints *self) {
    strings names = {0};
    for (size_t i = 0; i < self->walk_count; i++) {
        strings_extend(&names, &self->walks[i]->appeared);
    }
    return names;
}

json_t *fingerprints_memo(fingerprints *self) {
    return self->memo;
}

/* Notices from the kernel */

static int add_watch(fingerprints *self, const char *path) {
    const int added = inotify_add_watch(self->notices, path,
                                        IN_MODIFY | IN_ATTRIB | IN_CREATE | IN_DELETE | IN_MOVE |
                                            IN_DELETE_SELF | IN_MOVE_SELF);
    self->notices_failed =
        self->notices_failed || (added < 0 && errno != ENOENT && errno != EACCES);
    return added;
}

static void watch_entry(fingerprints *self, const char *path) {
    AUTO_FREE char *folder = path_folder(path);
    AUTO_FREE char *key = string_printf("%d/%s", add_watch(self, folder), path_name(path));
    json_object_set_new_nocheck(self->entries, key, json_null());
    /* A folder's watch misses writes that come by another name of the file. */
    struct stat facts;
    if (lstat(path, &facts) == 0 &&
        (S_ISLNK(facts.st_mode) || (S_ISREG(facts.st_mode) && facts.st_nlink > 1))) {
        (void)add_watch(self, path);
    }
}

/* False if a file has no watch yet, and so may have changed unnoticed. */
static bool extend_watches(fingerprints *self) {
    const bool complete = self->noticed == self->count;
    for (; self->noticed < self->count; self->noticed++) {
        const source *each = &self->items[self->noticed];
        for (size_t i = 0; i < each->paths.count && each->use == SOURCE_READ_BY_TRIALS; i++) {
            watch_entry(self, each->paths.items[i]);
        }
    }
    for (size_t i = 0; i < self->walk_count; i++) {
        file_walk *walk = self->walks[i];
        for (size_t k = 0; k < walk->listing_count; k++) {
            if (walk->listings[k].watch == 0) {
                walk->listings[k].watch = add_watch(self, walk->listings[k].path);
                watch_entry(self, walk->listings[k].path);
                file_walk_revisit(walk, k, NULL);
            }
        }
    }
    return complete;
}

/* Shows a new entry to the walks. False if the notice is about anything that they have found. */
static bool take_notice(fingerprints *self, const struct inotify_event *notice) {
    if (notice->len == 0) {
        return false;
    }
    for (size_t i = 0; i < self->walk_count && notice->mask & (IN_CREATE | IN_MOVED_TO); i++) {
        for (size_t k = 0; k < self->walks[i]->listing_count; k++) {
            if (self->walks[i]->listings[k].watch == notice->wd) {
                file_walk_revisit(self->walks[i], k, notice->name);
            }
        }
    }
    AUTO_FREE char *key = string_printf("%d/%s", notice->wd, notice->name);
    return !json_object_get(self->entries, key);
}

/* Whether the kernel vouches that no file has changed since the last call. */
static bool is_quiet(fingerprints *self) {
    if (self->notices < 0 && self->path_count > MOST_PATHS_SWEPT) {
        self->notices = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    }
    if (self->notices < 0 || self->notices_failed) {
        return false;
    }
    bool quiet = true;
    _Alignas(struct inotify_event) char block[1U << 14U];
    for (ssize_t count = 0; (count = read(self->notices, block, sizeof block)) > 0;) {
        for (const char *at = block; at < block + count;) {
            const struct inotify_event *notice = (const struct inotify_event *)at;
            quiet = take_notice(self, notice) && quiet;
            at += sizeof *notice + notice->len;
        }
    }
    return extend_watches(self) && quiet;
}

static const char *sweep_files(fingerprints *self, source_use use) {
    for (size_t i = 0; i < self->count; i++) {
        source *file = &self->items[i];
        if (file->use == use && !files_keep_stamp(&file->seen, &file->paths) &&
            !string_equal(files_content(&file->paths).hex, file->content.hex)) {
            file->seen = (hash){""};
            return file->name;
        }
    }
    return NULL;
}

const char *fingerprints_find_changed(fingerprints *self, source_use use) {
    if (use == SOURCE_READ_AT_START) {
        return sweep_files(self, use);
    }
    const char *changed = NULL;
    if (!is_quiet(self) || clock_seconds() >= self->sweep_due_at) {
        const double start = clock_seconds();
        changed = sweep_files(self, use);
        for (size_t i = 0; i < self->walk_count; i++) {
            for (size_t k = 0; k < self->walks[i]->listing_count; k++) {
                file_walk_revisit(self->walks[i], k, NULL);
            }
        }
        self->sweep_due_at = changed ? 0 : start + ((clock_seconds() - start) / sweeping_share);
    }
    for (size_t i = 0; i < self->walk_count && !changed; i++) {
        changed = self->walks[i]->intruder;
    }
    return changed;
}
