#include "base/draft.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static void note(file_draft *self, bool succeeded) {
    if (!succeeded && !self->failure) {
        self->failure = errno ? errno : EIO;
    }
}

file_draft draft_open(const char *path, const char *name) {
    file_draft self = {.path = path_absolute(path)};
    struct stat earlier;
    const bool exists = lstat(self.path, &earlier) == 0;
    AUTO_FREE char *folder = path_folder(self.path);
    if (exists && !S_ISREG(earlier.st_mode)) {
        self.out = fopen(path, "wbe");
    } else if (folder_create(folder)) {
        /* Machines that share a disk can share a thread id too. */
        self.draft = name ? string_copy(name)
                          : string_printf("%s/.draft-%d-%.6f", folder, gettid(), clock_seconds());
        (void)unlink(self.draft);
        self.out = fopen(self.draft, "wbxe");
    }
    note(&self, self.out);
    if (self.out && self.draft && exists) {
        (void)fchmod(fileno(self.out), earlier.st_mode & ACCESSPERMS);
    }
    return self;
}

void draft_write(file_draft *self, const void *bytes, size_t count) {
    note(self, self->failure || fwrite(bytes, 1, count, self->out) == count);
}

/* Some network disks cannot sync. */
static bool sync_open_file(int file) {
    return fsync(file) == 0 || errno == EINVAL;
}

bool draft_commit(file_draft *self) {
    note(self, self->failure || fflush(self->out) == 0);
    note(self, self->failure || !self->draft || sync_open_file(fileno(self->out)));
    note(self, !self->out || fclose(self->out) == 0);
    if (self->draft) {
        note(self, self->failure || rename(self->draft, self->path) == 0);
        AUTO_FREE char *folder = path_folder(self->path);
        (void)(self->failure ? unlink(self->draft) : file_sync(folder));
    }
    free(self->draft);
    free(self->path);
    errno = self->failure;
    return !self->failure;
}

void draft_discard(file_draft *self) {
    self->failure = ECANCELED;
    (void)draft_commit(self);
}

bool file_sync(const char *path) {
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    const bool synced = file >= 0 && sync_open_file(file);
    return file >= 0 && close(file) == 0 && synced;
}
