#include "store/checkpoint_file.h"

#include "base/file.h"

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

static void note(checkpoint_writer *self, bool succeeded) {
    if (!succeeded && !self->failure) {
        self->failure = errno ? errno : EIO;
    }
}

checkpoint_writer checkpoint_begin(const char *path, const json_t *header) {
    checkpoint_writer self = {.path = path, .draft = draft_of(path), .sum = hasher_new()};
    char *folder = path_folder(path);
    (void)unlink(self.draft);
    self.file = folder_create(folder) ? fopen(self.draft, "wbxe") : NULL;
    note(&self, self.file);
    char *dumped = json_dumps(header, JSON_COMPACT);
    note(&self, dumped);
    prefix start = usual;
    start.header_bytes = dumped ? (uint32_t)strlen(dumped) : 0;
    checkpoint_append(&self, &start, sizeof start);
    checkpoint_append(&self, dumped, start.header_bytes);
    free(dumped);
    free(folder);
    return self;
}

void checkpoint_append(checkpoint_writer *self, const void *bytes, size_t count) {
    if (!self->failure) {
        hasher_add(self->sum, bytes, count);
        note(self, fwrite(bytes, 1, count, self->file) == count);
    }
}

/* Makes a rename last. Not every file system can. */
static void sync_folder_of(const char *path) {
    char *name = path_folder(path);
    const int folder = open(name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder >= 0) {
        (void)fsync(folder);
        (void)close(folder);
    }
    free(name);
}

ablate_status checkpoint_commit(checkpoint_writer *self, ablate_error *error) {
    const hash sum = hasher_end(self->sum);
    if (!self->failure) {
        note(self, fwrite(sum.hex, 1, CHECKSUM_BYTES, self->file) == CHECKSUM_BYTES &&
                       fflush(self->file) == 0 && fsync(fileno(self->file)) == 0);
    }
    note(self, !self->file || fclose(self->file) == 0);
    note(self, self->failure || rename(self->draft, self->path) == 0);
    if (self->failure) {
        (void)unlink(self->draft);
    } else {
        sync_folder_of(self->path);
    }
    free(self->draft);
    return self->failure ? ablate_fail(error, ABLATE_FAILED, "%s", strerror(self->failure))
                         : ABLATE_OK;
}

void checkpoint_abandon(checkpoint_writer *self) {
    ablate_error ignored;
    self->failure = ECANCELED;
    (void)checkpoint_commit(self, &ignored);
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

ablate_status checkpoint_open(checkpoint_reader *self, const char *path, ablate_error *error) {
    *self = (checkpoint_reader){0};
    if (map(self, path, error) != ABLATE_OK) {
        return ABLATE_BAD_INPUT;
    }
    const prefix *start = self->mapping;
    if (self->file_bytes < sizeof *start ||
        memcmp(start->magic, usual.magic, sizeof usual.magic) != 0) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "it is damaged, or not a checkpoint");
    }
    if (start->version > CHECKPOINT_FORMAT_VERSION) {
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
        self->blocks = bytes + sizeof *start + start->header_bytes;
        self->block_bytes = self->file_bytes - framing;
    }
    return self->header ? ABLATE_OK
                        : ablate_fail(error, ABLATE_BAD_INPUT,
                                      "it is damaged: its checksum does not match its content");
}

void checkpoint_close(checkpoint_reader *self) {
    if (self->mapping) {
        (void)munmap(self->mapping, self->file_bytes);
    }
    json_decref(self->header);
    *self = (checkpoint_reader){0};
}

bool checkpoint_has_draft(const char *path) {
    char *draft = draft_of(path);
    const bool exists = file_is_regular(draft);
    free(draft);
    return exists;
}

void checkpoint_remove(const char *path) {
    char *draft = draft_of(path);
    (void)unlink(draft);
    (void)unlink(path);
    free(draft);
}
