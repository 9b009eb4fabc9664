#include "run/fingerprints.h"

#include "base/memory.h"
#include "base/text.h"

#include <jansson.h>
#include <string.h>
#include <sys/stat.h>

typedef struct stamp {
    int64_t fields[6];
} stamp;

typedef struct source {
    char *path;
    source_use use;
    stamp seen;
    hash content;
} source;

struct fingerprints {
    source *items;
    size_t count;
    json_t *positions; /* path -> index into `items` */
};

fingerprints *fingerprints_new(void) {
    fingerprints *self = memory_new(1, sizeof *self);
    self->positions = json_object();
    return self;
}

void fingerprints_free(fingerprints *self) {
    if (!self) {
        return;
    }
    for (size_t i = 0; i < self->count; i++) {
        free(self->items[i].path);
    }
    free(self->items);
    json_decref(self->positions);
    free(self);
}

static stamp stamp_of(const char *path) {
    struct stat facts;
    if (stat(path, &facts) != 0) {
        return (stamp){{0}};
    }
    return (stamp){{facts.st_size, (int64_t)facts.st_ino, facts.st_mtim.tv_sec,
                    facts.st_mtim.tv_nsec, facts.st_ctim.tv_sec, facts.st_ctim.tv_nsec}};
}

static hash content_of(const char *path) {
    hash content;
    ablate_error ignored;
    return hash_file(&content, path, &ignored) == ABLATE_OK ? content : (hash){"unreadable"};
}

hash fingerprints_hash(fingerprints *self, const char *path, source_use use) {
    const json_t *position = json_object_get(self->positions, path);
    if (position) {
        return self->items[json_integer_value(position)].content;
    }
    json_object_set_new_nocheck(self->positions, path, json_integer((json_int_t)self->count));
    source *added = ARRAY_PUSH(self->items, self->count);
    /* The stamp comes first, so that a write during the reading shows later. */
    *added = (source){.path = string_copy(path), .use = use, .seen = stamp_of(path)};
    added->content = content_of(path);
    return added->content;
}

const char *fingerprints_find_changed(fingerprints *self, source_use use) {
    for (size_t i = 0; i < self->count; i++) {
        source *file = &self->items[i];
        stamp now = file->use == use ? stamp_of(file->path) : file->seen;
        if (memcmp(&now, &file->seen, sizeof now) == 0) {
            continue;
        }
        if (!string_equal(content_of(file->path).hex, file->content.hex)) {
            return file->path;
        }
        file->seen = now;
    }
    return NULL;
}
