#include "corpus.h"

#include <errno.h>
#include <inttypes.h>
#include <openssl/evp.h>
#include <openssl/sha.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CHUNK_BYTES = 1U << 16U };

static sha256 in_hex(const unsigned char digest[SHA256_DIGEST_LENGTH]) {
    sha256 result;
    for (size_t i = 0; i < SHA256_DIGEST_LENGTH; i++) {
        (void)snprintf(result.hex + 2 * i, 3, "%02x", digest[i]);
    }
    return result;
}

sha256 sha256_of_bytes(const void *bytes, size_t count) {
    unsigned char digest[SHA256_DIGEST_LENGTH];
    return SHA256(bytes, count, digest) ? in_hex(digest) : (sha256){""};
}

sha256 sha256_of_file(const char *path) {
    FILE *file = fopen(path, "rbe");
    if (!file) {
        return (sha256){""};
    }
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    bool sound = context && EVP_DigestInit(context, EVP_sha256());
    while (sound && !feof(file)) {
        unsigned char chunk[CHUNK_BYTES];
        const size_t count = fread(chunk, 1, sizeof chunk, file);
        sound = !ferror(file) && EVP_DigestUpdate(context, chunk, count);
    }
    unsigned char digest[SHA256_DIGEST_LENGTH];
    sound = sound && EVP_DigestFinal(context, digest, NULL);
    EVP_MD_CTX_free(context);
    (void)fclose(file);
    return sound ? in_hex(digest) : (sha256){""};
}

const char *const split_names[SPLITS] = {"train", "test"};

char *path_in(const char *folder, const char *name) {
    char *path = NULL;
    return asprintf(&path, "%s/%s", folder, name) < 0 ? NULL : path;
}

ablate_status fail_on(const char *path, ablate_status status, ablate_error *error) {
    return ablate_fail(error, status, "%s: %s", path, strerror(errno));
}

ablate_status out_of_memory(ablate_error *error) {
    return ablate_fail(error, ABLATE_FAILED, "out of memory");
}

ablate_status corpus_add(token_split *split, shard added, ablate_error *error) {
    shard *grown =
        added.path ? reallocarray(split->shards, split->shard_count + 1, sizeof *grown) : NULL;
    if (!grown) {
        free(added.path);
        return out_of_memory(error);
    }
    split->shards = grown;
    split->shards[split->shard_count++] = added;
    split->tokens += added.tokens;
    return ABLATE_OK;
}

void corpus_free(corpus *self) {
    for (token_split *split = self->splits; split < self->splits + SPLITS; split++) {
        for (size_t i = 0; i < split->shard_count; i++) {
            free(split->shards[i].path);
        }
        free(split->shards);
    }
    *self = (corpus){0};
}

static ablate_status read_bytes(void *bytes, const char *path, int64_t offset, int64_t count,
                                ablate_error *error) {
    FILE *file = fopen(path, "rbe");
    if (!file) {
        return fail_on(path, ABLATE_BAD_INPUT, error);
    }
    ablate_status status = ABLATE_OK;
    if (fseeko(file, offset, SEEK_SET) != 0 || fread(bytes, (size_t)count, 1, file) != 1) {
        status = feof(file) ? ablate_fail(error, ABLATE_BAD_INPUT, "%s has become shorter", path)
                            : fail_on(path, ABLATE_BAD_INPUT, error);
    }
    (void)fclose(file);
    return status;
}

/* `first` counts from the start of the file. */
static ablate_status read_file(uint16_t *tokens, const corpus *self, const char *path,
                               int64_t first, int64_t count, ablate_error *error) {
    /* Bytes are read into the upper half, and widened from the front. */
    const int64_t size = self->is_text ? 1 : 2;
    uint8_t *bytes = (uint8_t *)tokens + (2 - size) * count;
    const ablate_status status = read_bytes(bytes, path, first * size, count * size, error);
    for (int64_t i = 0; i < count && status == ABLATE_OK; i++) {
        if (self->is_text) {
            tokens[i] = bytes[i];
        }
        if (tokens[i] >= self->vocabulary) {
            return ablate_fail(error, ABLATE_BAD_INPUT,
                               "%s has the token %d at byte %" PRId64
                               ", but the vocabulary ends at %d; %s",
                               path, tokens[i], (first + i) * size, self->vocabulary - 1,
                               self->is_text ? "leave dataset.vocabulary out"
                                             : "the file is damaged, so prepare the folder again");
        }
    }
    return status;
}

ablate_status corpus_read(uint16_t *tokens, const corpus *self, const token_split *split,
                          int64_t first, int64_t count, ablate_error *error) {
    ablate_status status = ABLATE_OK;
    for (const shard *part = split->shards; count > 0 && status == ABLATE_OK; part++) {
        if (first >= part->tokens) {
            first -= part->tokens;
            continue;
        }
        const int64_t taken = count < part->tokens - first ? count : part->tokens - first;
        status = read_file(tokens, self, part->path, part->skipped + first, taken, error);
        tokens += taken;
        count -= taken;
        first = 0;
    }
    return status;
}
