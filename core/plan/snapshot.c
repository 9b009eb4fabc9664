#include "plan/snapshot.h"

#include "base/file.h"
#include "base/members.h"
#include "base/memory.h"
#include "base/status.h"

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
    json_auto_t *saved = json_load_file(path, 0, &fault);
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
    AUTO_FREE char *whole = path_join(self->here, path);
    return json_string_nocheck(whole);
}

static json_t *find(const snapshot *self, const json_t *map, const char *path) {
    AUTO_FREE char *key = path_join(self->here, path);
    return json_object_get(map, key);
}

/* Takes `value`, and returns it. */
static json_t *note(const snapshot *self, json_t *map, const char *path, json_t *value) {
    AUTO_FREE char *key = path_join(self->here, path);
    (void)json_object_set_new_nocheck(map, key, value);
    return value;
}

ablate_status snapshot_save(const snapshot *self, const char *path, ablate_error *error) {
    json_auto_t *saved =
        json_pack("{s:i, s:o, s:O, s:O}", "version", SNAPSHOT_VERSION, "root",
                  anchored(self, self->root), "texts", self->texts, "parents", self->parents);
    AUTO_FREE char *dumped = json_dumps(saved, JSON_INDENT(2));
    return dumped ? file_write(path, &(text){dumped, strlen(dumped)}, error)
                  : refuse(error, (place){self->root, 0}, "its path, or a parent's, is not UTF-8");
}

const char *snapshot_root(const snapshot *self) {
    return self->root;
}

ablate_status snapshot_read(snapshot *self, ini_file *file, const char *path, ablate_error *error) {
    *file = (ini_file){0};
    const json_t *known = find(self, self->texts, path);
    if (!json_is_string(known)) {
        AUTO(text) content = {0};
        TRY(file_read_text(&content, path, INI_MOST_BYTES, error));
        known = note(self, self->texts, path, json_string_nocheck(text_string(&content)));
    }
    return ini_file_parse(file, path, json_string_value(known), error);
}

const char *snapshot_parent(const snapshot *self, const char *child, const char *name) {
    return member_text(find(self, self->parents, child), name);
}

void snapshot_note_parent(snapshot *self, const char *child, const char *name, const char *path) {
    json_t *names = find(self, self->parents, child);
    names = names ? names : note(self, self->parents, child, json_object());
    (void)json_object_set_new_nocheck(names, name, anchored(self, path));
}
