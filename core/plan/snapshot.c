#include "plan/snapshot.h"

#include "base/file.h"
#include "base/memory.h"

#include <jansson.h>
#include <string.h>

enum { SNAPSHOT_VERSION = 1 };

struct snapshot {
    char *root;
    char *here;      /* the working directory: the paths below are absolute */
    json_t *texts;   /* {path: text} */
    json_t *parents; /* {path: {name: path}} */
};

static ablate_status load(snapshot *self, const char *path, ablate_error *error) {
    json_error_t fault;
    json_t *saved = json_load_file(path, 0, &fault);
    const char *root = NULL;
    int version = 0;
    json_t *texts = NULL;
    json_t *parents = NULL;
    ablate_status status = ABLATE_OK;
    if (!saved || json_unpack_ex(saved, &fault, 0, "{s:i, s:s, s:o, s:o}", "version", &version,
                                 "root", &root, "texts", &texts, "parents", &parents) != 0) {
        status = refuse(error, (place){path, 0}, "not a frozen experiment: %s", fault.text);
    } else if (version > SNAPSHOT_VERSION) {
        status = refuse(error, (place){path, 0}, "frozen by a later release of this program");
    } else {
        self->root = string_copy(root);
        (void)json_object_update(self->texts, texts);
        (void)json_object_update(self->parents, parents);
    }
    json_decref(saved);
    return status;
}

ablate_status snapshot_open(snapshot **opened, const char *path, ablate_error *error) {
    snapshot *self = *opened = memory_new(1, sizeof *self);
    *self = (snapshot){NULL, path_absolute("."), json_object(), json_object()};
    if (string_ends_with(path, SNAPSHOT_SUFFIX)) {
        return load(self, path, error);
    }
    self->root = string_copy(path);
    return ABLATE_OK;
}

void snapshot_free(snapshot *self) {
    if (!self) {
        return;
    }
    free(self->root);
    free(self->here);
    json_decref(self->texts);
    json_decref(self->parents);
    free(self);
}

/* Links stay as they are: a parent is sought beside the link, not beside its target. */
static json_t *anchored(const snapshot *self, const char *path) {
    char *whole = path_join(self->here, path);
    json_t *value = json_string_nocheck(whole);
    free(whole);
    return value;
}

static json_t *find(const snapshot *self, const json_t *map, const char *path) {
    char *key = path_join(self->here, path);
    json_t *value = json_object_get(map, key);
    free(key);
    return value;
}

/* Takes `value`, and returns it. */
static json_t *note(const snapshot *self, json_t *map, const char *path, json_t *value) {
    char *key = path_join(self->here, path);
    (void)json_object_set_new_nocheck(map, key, value);
    free(key);
    return value;
}

ablate_status snapshot_save(const snapshot *self, const char *path, ablate_error *error) {
    json_t *saved =
        json_pack("{s:i, s:o, s:O, s:O}", "version", SNAPSHOT_VERSION, "root",
                  anchored(self, self->root), "texts", self->texts, "parents", self->parents);
    char *dumped = json_dumps(saved, JSON_INDENT(2));
    json_decref(saved);
    const ablate_status status =
        dumped ? file_write(path, &(text){dumped, strlen(dumped)}, error)
               : refuse(error, (place){self->root, 0}, "its path, or a parent's, is not UTF-8");
    free(dumped);
    return status;
}

const char *snapshot_root(const snapshot *self) {
    return self->root;
}

ablate_status snapshot_read(snapshot *self, ini_file *file, const char *path, ablate_error *error) {
    *file = (ini_file){0};
    const json_t *known = find(self, self->texts, path);
    if (!json_is_string(known)) {
        text content = {0};
        const ablate_status status = file_read_text(&content, path, INI_MOST_BYTES, error);
        if (status != ABLATE_OK) {
            text_free(&content);
            return status;
        }
        known = note(self, self->texts, path, json_string_nocheck(text_string(&content)));
        text_free(&content);
    }
    return ini_file_parse(file, path, json_string_value(known), error);
}

const char *snapshot_parent(const snapshot *self, const char *child, const char *name) {
    return json_string_value(json_object_get(find(self, self->parents, child), name));
}

void snapshot_note_parent(snapshot *self, const char *child, const char *name, const char *path) {
    json_t *names = find(self, self->parents, child);
    names = names ? names : note(self, self->parents, child, json_object());
    (void)json_object_set_new_nocheck(names, name, anchored(self, path));
}
