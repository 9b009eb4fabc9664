/* Tokens as they lie on disk. Each split is one stream, of which each of its shards holds a run. */
#ifndef ABLATE_DATASETS_TOKENS_CORPUS_H
#define ABLATE_DATASETS_TOKENS_CORPUS_H

#include <ablate/plugin.h>

#include <stddef.h>

/* SHA-256, by OpenSSL. */

/* 64 hex digits, as `sha256sum` prints them; none if the content could not be read or hashed. */
typedef struct sha256 {
    char hex[65];
} sha256;

sha256 sha256_of_bytes(const void *bytes, size_t count);
sha256 sha256_of_file(const char *path);

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "shards are little-endian");

enum { BYTE_VOCABULARY = 256, MOST_VOCABULARY = 65536 };

typedef struct shard {
    char *path;
    int64_t skipped; /* tokens in the file before this run */
    int64_t tokens;
    sha256 checksum;
} shard;

typedef struct token_split {
    shard *shards;
    size_t shard_count;
    int64_t tokens;
} token_split;

enum { TRAIN, TEST, SPLITS };
extern const char *const split_names[SPLITS];

/* It starts as `{0}`. */
typedef struct corpus {
    int32_t vocabulary;
    bool is_text; /* a token is a byte, rather than a uint16 */
    token_split splits[SPLITS];
} corpus;

/* Takes over the shard's path, which is NULL if there was no memory for it. */
ablate_status corpus_add(token_split *split, shard added, ablate_error *error);
void corpus_free(corpus *self);

/* Reads tokens `first` to `first + count - 1` of a split, and refuses any that the vocabulary
 * lacks. Any thread may call it. */
ablate_status corpus_read(uint16_t *tokens, const corpus *self, const token_split *split,
                          int64_t first, int64_t count, ablate_error *error);

/* For the caller to free; NULL without memory. */
char *path_in(const char *folder, const char *name);
/* `status`, with the path and what `errno` says. */
ablate_status fail_on(const char *path, ablate_status status, ablate_error *error);
ablate_status out_of_memory(ablate_error *error);

/* The manifest.json of a folder of shards; docs/data.md has its format. */

#define MANIFEST_NAME "manifest.json"

/* Checks the manifest's version and identity, and looks at no other file. */
ablate_status manifest_read(corpus *self, const char *folder, ablate_error *error);
/* The manifest of shards that lie in one folder, for the caller to free; NULL without memory. */
char *manifest_print(const corpus *self);

#endif
