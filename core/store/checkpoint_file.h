/* A checkpoint as a file: a JSON header, raw blocks and a checksum. See docs/formats.md. */
#ifndef ABLATE_STORE_CHECKPOINT_FILE_H
#define ABLATE_STORE_CHECKPOINT_FILE_H

#include "base/draft.h"
#include "base/hash.h"
#include "base/text.h"

#include <jansson.h>

enum { CHECKPOINT_FORMAT_VERSION = 2 };

typedef struct checkpoint_writer {
    file_draft file;
    hasher *sum;
} checkpoint_writer;

/* Until the commit has succeeded, an earlier checkpoint stays as it is. Only the commit reports a
 * failure, and it frees the writer. */
checkpoint_writer checkpoint_begin(const char *path, const json_t *header);
void checkpoint_append(checkpoint_writer *self, const void *bytes, size_t count);
ablate_status checkpoint_commit(checkpoint_writer *self, ablate_error *error);
/* In place of the commit. */
void checkpoint_abandon(checkpoint_writer *self);

typedef struct checkpoint_block {
    char *name;
    const char *start;
    size_t bytes;
    bool is_taken;
    bool is_optional; /* a trial need not have a place for it */
} checkpoint_block;

typedef struct checkpoint_reader {
    uint32_t version;
    json_t *header;
    checkpoint_block *blocks; /* with the names of the latest format */
    size_t block_count;
    void *mapping;
    size_t file_bytes;
} checkpoint_reader;

/* Checks the whole file. Any fault is ABLATE_BAD_INPUT, with a message that does not name it. The
 * reader must be closed whatever the outcome. */
ablate_status checkpoint_open(checkpoint_reader *self, const char *path, ablate_error *error);
void checkpoint_close(checkpoint_reader *self);
/* The first block of that name that has not been taken yet, or NULL. */
const checkpoint_block *checkpoint_take(checkpoint_reader *self, const char *name);

/* The name of a block with a change to memory that its owner has not named; for the caller to
 * free. */
static inline char *checkpoint_unnamed_block(const char *owner, size_t number) {
    return string_printf("%s (unnamed %zu)", owner, number);
}

/* checkpoint_format1.c: gives the blocks of such a file the names that they have now. */
void checkpoint_migrate_format1(checkpoint_reader *self);

/* Whether one is being written, or was when its writer died. */
bool checkpoint_has_draft(const char *path);
/* With its draft. */
void checkpoint_remove(const char *path);

#endif
