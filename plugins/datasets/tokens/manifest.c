#include "corpus.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { FORMAT_VERSION = 1 };
/* Keeps every sum of tokens, and of their bytes, far from overflow. */
static const int64_t most_tokens = INT64_C(1) << 56U;

/* `manifest` is without its identity. */
static sha256 identity_of(const json_t *manifest) {
    char *printed = json_dumps(manifest, JSON_COMPACT | JSON_SORT_KEYS);
    const sha256 identity = printed ? sha256_of_bytes(printed, strlen(printed)) : (sha256){""};
    free(printed);
    return identity;
}

char *manifest_print(const corpus *self) {
    json_t *manifest =
        json_pack("{s:i, s:i}", "format_version", FORMAT_VERSION, "vocabulary", self->vocabulary);
    bool failed = false;
    for (size_t split = 0; split < SPLITS; split++) {
        json_t *rows = json_array();
        for (size_t i = 0; i < self->splits[split].shard_count; i++) {
            const shard *part = &self->splits[split].shards[i];
            json_t *row =
                json_pack("{s:s, s:I, s:s}", "name", strrchr(part->path, '/') + 1, "tokens",
                          (json_int_t)part->tokens, "sha256", part->checksum.hex);
            failed |= json_array_append_new(rows, row) != 0;
        }
        failed |= json_object_set_new(manifest, split_names[split], rows) != 0;
    }
    const sha256 identity = identity_of(manifest);
    failed |= json_object_set_new(manifest, "identity", json_string(identity.hex)) != 0;
    char *printed = failed || !identity.hex[0] ? NULL : json_dumps(manifest, JSON_INDENT(1));
    json_decref(manifest);
    return printed;
}

static ablate_status refuse(const char *path, const char *why, ablate_error *error) {
    return ablate_fail(error, ABLATE_BAD_INPUT,
                       "%s %s; 'ablate data prepare tokens' makes a sound folder", path, why);
}

static ablate_status read_shards(token_split *split, const json_t *rows, const char *folder,
                                 const char *path, ablate_error *error) {
    ablate_status status =
        json_array_size(rows) ? ABLATE_OK : refuse(path, "needs train and test shards", error);
    for (size_t i = 0; i < json_array_size(rows) && status == ABLATE_OK; i++) {
        const char *name = NULL;
        const char *checksum = NULL;
        json_int_t tokens = 0;
        shard added = {0};
        if (json_unpack(json_array_get(rows, i), "{s:s, s:I, s:s}", "name", &name, "tokens",
                        &tokens, "sha256", &checksum) != 0 ||
            strchr(name, '/') || tokens < 1 || tokens > most_tokens - split->tokens ||
            strlen(checksum) != sizeof added.checksum.hex - 1) {
            return refuse(path, "has a shard without a plain name, its tokens or its sha256",
                          error);
        }
        added.path = path_in(folder, name);
        added.tokens = tokens;
        memcpy(added.checksum.hex, checksum, sizeof added.checksum.hex);
        status = corpus_add(split, added, error);
    }
    return status;
}

static ablate_status check_identity(json_t *manifest, const char *path, ablate_error *error) {
    const json_int_t version = json_integer_value(json_object_get(manifest, "format_version"));
    if (version > FORMAT_VERSION) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "%s has the format version %lld, and this release reads up to %d", path,
                           version, FORMAT_VERSION);
    }
    json_t *stated = json_incref(json_object_get(manifest, "identity"));
    (void)json_object_del(manifest, "identity");
    ablate_status status = ABLATE_OK;
    if (version < 1 || !json_string_length(stated)) {
        status = refuse(path, "lacks its format_version or its identity", error);
    } else if (strcmp(json_string_value(stated), identity_of(manifest).hex) != 0) {
        status = refuse(path, "does not match its identity, so it was edited or damaged", error);
    }
    json_decref(stated);
    return status;
}

static ablate_status read_members(corpus *self, const json_t *manifest, const char *folder,
                                  const char *path, ablate_error *error) {
    const json_int_t vocabulary = json_integer_value(json_object_get(manifest, "vocabulary"));
    if (vocabulary < 2 || vocabulary > MOST_VOCABULARY) {
        return refuse(path, "needs a vocabulary of 2 to 65536", error);
    }
    self->vocabulary = (int32_t)vocabulary;
    ablate_status status = ABLATE_OK;
    for (size_t split = 0; split < SPLITS && status == ABLATE_OK; split++) {
        status = read_shards(&self->splits[split], json_object_get(manifest, split_names[split]),
                             folder, path, error);
    }
    return status;
}

static ablate_status read_path(corpus *self, const char *folder, const char *path,
                               ablate_error *error) {
    struct stat facts;
    if (stat(path, &facts) != 0 || !S_ISREG(facts.st_mode)) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "%s has no " MANIFEST_NAME "; name one text file, or make shards with "
                           "'ablate data prepare tokens FILE... --out FOLDER'",
                           folder);
    }
    json_error_t fault;
    json_t *manifest = json_load_file(path, JSON_REJECT_DUPLICATES, &fault);
    if (!manifest) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "%s:%d: %s", path,
                           fault.line > 0 ? fault.line : 1, fault.text);
    }
    ablate_status status = check_identity(manifest, path, error);
    if (status == ABLATE_OK) {
        status = read_members(self, manifest, folder, path, error);
    }
    json_decref(manifest);
    return status;
}

ablate_status manifest_read(corpus *self, const char *folder, ablate_error *error) {
    char *path = path_in(folder, MANIFEST_NAME);
    const ablate_status status = path ? read_path(self, folder, path, error) : out_of_memory(error);
    free(path);
    return status;
}
