#include "store/checkpoint_file.h"

#include "base/file.h"
#include "base/members.h"
#include "base/memory.h"
#include "base/status.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "checkpoints are little-endian");

typedef struct prefix {
    char magic[8];
    uint32_t version, header_bytes;
} prefix;

static const prefix usual = {{'A', 'B', 'L', 'A', 'T', 'E', 'C', 'K'}, CHECKPOINT_FORMAT_VERSION};

enum { CHECKSUM_BYTES = sizeof((hash){0}.hex) - 1 };

/* Always the same name, so that killed writers leave one draft behind and not many. */
static char *draft_of(const char *path) {
    return string_printf("%s.part", path);
}

checkpoint_writer checkpoint_begin(const char *path, const json_t *header) {
    AUTO_FREE char *draft = draft_of(path);
    checkpoint_writer self = {draft_open(path, draft), hasher_new()};
    AUTO_FREE char *dumped = json_dumps(header, JSON_COMPACT);
    self.file.failure = dumped ? self.file.failure : ENOMEM;
    prefix start = usual;
    start.header_bytes = dumped ? (uint32_t)strlen(dumped) : 0;
    checkpoint_append(&self, &start, sizeof start);
    checkpoint_append(&self, dumped, start.header_bytes);
    return self;
}

void checkpoint_append(checkpoint_writer *self, const void *bytes, size_t count) {
    hasher_add(self->sum, bytes, count);
    draft_write(&self->file, bytes, count);
}

ablate_status checkpoint_commit(checkpoint_writer *self, ablate_error *error) {
    draft_write(&self->file, hasher_end(self->sum).hex, CHECKSUM_BYTES);
    return draft_commit(&self->file) ? ABLATE_OK
                                     : ablate_fail(error, ABLATE_FAILED, "%s", strerror(errno));
}

void checkpoint_abandon(checkpoint_writer *self) {
    (void)hasher_end(self->sum);
    draft_discard(&self->file);
}

static ablate_status map(checkpoint_reader *self, const char *path, ablate_error *error) {
    const int file = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    struct stat facts;
    ablate_status status = ABLATE_OK;
    if (file < 0 || fstat(file, &facts) != 0) {
        status = ablate_fail(error, ABLATE_BAD_INPUT, "it cannot be read: %s", strerror(errno));
    } else if (S_ISREG(facts.st_mode) && facts.st_size > 0) {
        void *mapping = mmap(NULL, (size_t)facts.st_size, PROT_READ, MAP_PRIVATE, file, 0);
        if (mapping == MAP_FAILED) {
            status = ablate_fail(error, ABLATE_BAD_INPUT, "it cannot be read: %s", strerror(errno));
        } else {
            *self = (checkpoint_reader){.mapping = mapping, .file_bytes = (size_t)facts.st_size};
        }
    }
    if (file >= 0) {
        (void)close(file);
    }
    return status;
}

/* Returns false unless they fill these bytes. */
static bool find_blocks(checkpoint_reader *self, const char *start, size_t left) {
    const json_t *listed = json_object_get(self->header, "blocks");
    FOR_EACH_ELEMENT (entry, listed) {
        const size_t bytes = (size_t)member_int(entry, "bytes");
        if (bytes > left) {
            return false;
        }
        *ARRAY_PUSH(self->blocks, self->block_count) =
            (checkpoint_block){string_copy(member_or_empty(entry, "name")), start, bytes};
        start += bytes;
        left -= bytes;
    }
    return left == 0;
}

ablate_status checkpoint_open(checkpoint_reader *self, const char *path, ablate_error *error) {
    *self = (checkpoint_reader){0};
    TRY(map(self, path, error));
    const prefix *start = self->mapping;
    if (self->file_bytes < sizeof *start ||
        memcmp(start->magic, usual.magic, sizeof usual.magic) != 0) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "it is damaged, or not a checkpoint");
    }
    if (start->version < 1 || start->version > CHECKPOINT_FORMAT_VERSION) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "it has format version %u, and this program reads up to %d",
                           start->version, CHECKPOINT_FORMAT_VERSION);
    }
    const char *bytes = self->mapping;
    const size_t framing = sizeof *start + start->header_bytes + CHECKSUM_BYTES;
    const size_t summed = self->file_bytes - CHECKSUM_BYTES;
    if (self->file_bytes >= framing &&
        memcmp(hash_bytes(bytes, summed).hex, bytes + summed, CHECKSUM_BYTES) == 0) {
        self->header = json_loadb(bytes + sizeof *start, start->header_bytes, 0, NULL);
    }
    if (!self->header || !find_blocks(self, bytes + sizeof *start + start->header_bytes,
                                      self->file_bytes - framing)) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "it is damaged: its checksum or its size does not match its content");
    }
    self->version = start->version;
    if (self->version == 1) {
        checkpoint_migrate_format1(self);
    }
    return ABLATE_OK;
}

const checkpoint_block *checkpoint_take(checkpoint_reader *self, const char *name) {
    for (size_t i = 0; i < self->block_count; i++) {
        checkpoint_block *block = &self->blocks[i];
        if (!block->is_taken && string_equal(block->name, name)) {
            block->is_taken = true;
            return block;
        }
    }
    return NULL;
}

void checkpoint_close(checkpoint_reader *self) {
    if (self->mapping) {
        (void)munmap(self->mapping, self->file_bytes);
    }
    for (size_t i = 0; i < self->block_count; i++) {
        free(self->blocks[i].name);
    }
    free(self->blocks);
    json_decref(self->header);
    *self = (checkpoint_reader){0};
}

bool checkpoint_has_draft(const char *path) {
    AUTO_FREE char *draft = draft_of(path);
    return file_is_regular(draft);
}

void checkpoint_remove(const char *path) {
    AUTO_FREE char *draft = draft_of(path);
    (void)unlink(draft);
    (void)unlink(path);
}
