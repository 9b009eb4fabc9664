#include "run/fingerprints.h"

#include "base/memory.h"
#include "data/fingerprint.h"

#include <jansson.h>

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
        free(self->items[i].name);
        strings_free(&self->items[i].paths);
    }
    free(self->items);
    json_decref(self->positions);
    free(self);
}

static hash watch(fingerprints *self, const char *name, const strings *paths, source_use use,
                  hash (*content_of)(const strings *paths)) {
    const json_t *position = json_object_get(self->positions, name);
    if (position) {
        return self->items[json_integer_value(position)].content;
    }
    json_object_set_new_nocheck(self->positions, name, json_integer((json_int_t)self->count));
    source *added = ARRAY_PUSH(self->items, self->count);
    /* The stamp comes first, so that a write during the reading shows later. */
    *added = (source){.name = string_copy(name), .use = use, .seen = files_stamp(paths)};
    for (size_t i = 0; i < paths->count; i++) {
        strings_add(&added->paths, paths->items[i]);
    }
    added->content = content_of(paths);
    return added->content;
}

hash fingerprints_hash(fingerprints *self, const char *path, source_use use) {
    return watch(self, path, &(strings){(char **)&path, 1}, use, files_content);
}

hash fingerprints_hash_data(fingerprints *self, const char *name, const strings *paths) {
    return watch(self, name, paths,
                 paths->count == 1 ? SOURCE_READ_BY_TRIALS : SOURCE_READ_AT_START,
                 data_fingerprint);
}

const char *fingerprints_find_changed(fingerprints *self, source_use use) {
    for (size_t i = 0; i < self->count; i++) {
        source *file = &self->items[i];
        const hash now = file->use == use ? files_stamp(&file->paths) : file->seen;
        if (string_equal(now.hex, file->seen.hex)) {
            continue;
        }
        if (!string_equal(files_content(&file->paths).hex, file->content.hex)) {
            return file->name;
        }
        file->seen = now;
    }
    return NULL;
}
