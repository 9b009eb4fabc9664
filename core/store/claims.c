#include "store/claims.h"

#include "base/file.h"
#include "base/hash.h"
#include "base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

struct claims {
    int file; /* -1 if it could not be opened */
    off_t *held;
    size_t held_count;
};

claims *claims_open(const char *run_folder) {
    claims *self = memory_new(1, sizeof *self);
    AUTO_FREE char *path = path_join(run_folder, ".claims");
    self->file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    return self;
}

void claims_close(claims *self) {
    if (!self) {
        return;
    }
    if (self->file >= 0) {
        (void)close(self->file);
    }
    free(self->held);
    free(self);
}

/* Two trials may get one byte; then one merely waits for the other. */
static off_t byte_of(const char *identity, uint64_t seed) {
    enum { DIGITS = 15 };
    AUTO_FREE char *key = string_printf("%s %llu", identity, (unsigned long long)seed);
    hash digest = hash_bytes(key, strlen(key));
    digest.hex[DIGITS] = '\0';
    return (off_t)strtoll(digest.hex, NULL, 16);
}

static int set_lock(const claims *self, off_t byte, short type) {
    struct flock lock = {.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
    return fcntl(self->file, F_OFD_SETLK, &lock);
}

bool claims_take(claims *self, const char *identity, uint64_t seed) {
    off_t byte = byte_of(identity, seed);
    for (size_t i = 0; i < self->held_count; i++) {
        if (self->held[i] == byte) {
            return false;
        }
    }
    if (set_lock(self, byte, F_WRLCK) != 0 && (errno == EAGAIN || errno == EACCES)) {
        return false;
    }
    *ARRAY_PUSH(self->held, self->held_count) = byte;
    return true;
}

void claims_release(claims *self, const char *identity, uint64_t seed) {
    off_t byte = byte_of(identity, seed);
    (void)set_lock(self, byte, F_UNLCK);
    for (size_t i = 0; i < self->held_count; i++) {
        if (self->held[i] == byte) {
            self->held[i] = self->held[--self->held_count];
            return;
        }
    }
}
