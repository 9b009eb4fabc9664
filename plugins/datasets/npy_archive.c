/* An .npz file is a zip archive of .npy files. */
#include "npy.h"

#include "own_images.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include <unzip.h>

enum { MOST_DEFLATE_RATIO = 1032 };

/* NULL if memory is short. */
static npy_member *add_member(npy_archive *self, const char *name) {
    npy_member *members = reallocarray(self->members, self->count + 1, sizeof *members);
    char *label = NULL;
    self->members = members ? members : self->members;
    if (!members || asprintf(&label, "%s%s%s", self->path, self->zipped ? ":" : "", name) < 0) {
        return NULL;
    }
    members[self->count] =
        (npy_member){label, label + strlen(label) - strlen(name), {.path = label}};
    return &members[self->count++];
}

static ssize_t unzip_bytes(void *zip, char *bytes, size_t count) {
    const int found = unzReadCurrentFile(zip, bytes, count < INT_MAX ? (unsigned)count : INT_MAX);
    return found < 0 ? -1 : found;
}

static ablate_status refuse_damaged(const npy_archive *self, ablate_error *error) {
    return ablate_fail(error, ABLATE_BAD_INPUT, "%s is a damaged or truncated .npz archive",
                       self->path);
}

static ablate_status read_entry(npy_archive *self, unzFile zip, int64_t file_bytes,
                                ablate_error *error) {
    char name[NAME_MAX + 1] = "";
    unz_file_info64 entry;
    if (unzGetCurrentFileInfo64(zip, &entry, name, NAME_MAX, NULL, 0, NULL, 0) != UNZ_OK ||
        entry.uncompressed_size / MOST_DEFLATE_RATIO > (uint64_t)file_bytes ||
        unzOpenCurrentFile(zip) != UNZ_OK) {
        return refuse_damaged(self, error);
    }
    char *ending = strrchr(name, '.');
    if (ending && strcmp(ending, ".npy") == 0) {
        *ending = '\0';
    }
    npy_member *member = add_member(self, name);
    FILE *file = member ? fopencookie(zip, "r", (cookie_io_functions_t){unzip_bytes}) : NULL;
    if (!file) {
        return own_out_of_memory(error);
    }
    member->status =
        npy_read(&member->array, file, (int64_t)entry.uncompressed_size, &member->error);
    (void)fclose(file);
    /* Closing compares the checksum. */
    return unzCloseCurrentFile(zip) == UNZ_OK ? ABLATE_OK : refuse_damaged(self, error);
}

static ablate_status read_zipped(npy_archive *self, int64_t file_bytes, ablate_error *error) {
    unzFile zip = unzOpen64(self->path);
    if (!zip) {
        return refuse_damaged(self, error);
    }
    ablate_status status = ABLATE_OK;
    for (int code = unzGoToFirstFile(zip); code != UNZ_END_OF_LIST_OF_FILE && status == ABLATE_OK;
         code = unzGoToNextFile(zip)) {
        status =
            code == UNZ_OK ? read_entry(self, zip, file_bytes, error) : refuse_damaged(self, error);
    }
    (void)unzClose(zip);
    return status;
}

static ablate_status read_plain(npy_archive *self, FILE *file, int64_t file_bytes,
                                ablate_error *error) {
    npy_member *member = add_member(self, "");
    return member ? npy_read(&member->array, file, file_bytes, error) : own_out_of_memory(error);
}

ablate_status npy_archive_read(npy_archive *self, const char *path, ablate_error *error) {
    *self = (npy_archive){.path = path};
    struct stat facts = {0};
    if (stat(path, &facts) == 0 && !S_ISREG(facts.st_mode)) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "%s is not a file", path);
    }
    FILE *file = fopen(path, "rbe");
    if (!file) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "%s: %s", path, strerror(errno));
    }
    self->zipped = ungetc(fgetc(file), file) == 'P';
    const ablate_status status = self->zipped ? read_zipped(self, facts.st_size, error)
                                              : read_plain(self, file, facts.st_size, error);
    (void)fclose(file);
    return status;
}

void npy_archive_free(npy_archive *self) {
    for (size_t i = 0; i < self->count; i++) {
        free(self->members[i].array.bytes);
        free(self->members[i].label);
    }
    free(self->members);
}
