#include "base/file.h"

#include "base/decode.h"
#include "base/draft.h"
#include "base/memory.h"
#include "base/status.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static ablate_status too_large(const char *path, size_t limit, ablate_error *error) {
    const size_t mebibyte = (size_t)1 << 20U;
    const bool whole = limit % mebibyte == 0;
    return ablate_fail(error, ABLATE_BAD_INPUT, "%s: the file is over the limit of %zu %s", path,
                       whole ? limit / mebibyte : limit, whole ? "MiB" : "bytes");
}

static ablate_status read_stream(text *content, FILE *file, const char *path, size_t limit,
                                 ablate_error *error) {
    struct stat facts;
    if (fstat(fileno(file), &facts) == 0 && S_ISREG(facts.st_mode) &&
        (size_t)facts.st_size > limit) {
        return too_large(path, limit, error);
    }
    char block[1U << 16U];
    size_t count = 0;
    do {
        count = fread(block, 1, sizeof block, file);
        if (ferror(file)) {
            return ablate_fail(error, ABLATE_BAD_INPUT, "%s: %s", path,
                               errno == EISDIR ? "this is a folder, not a file" : strerror(errno));
        }
        if (count > limit - content->length) {
            return too_large(path, limit, error);
        }
        text_add_bytes(content, block, count);
    } while (count == sizeof block);
    return ABLATE_OK;
}

ablate_status file_read(text *content, const char *path, size_t limit, ablate_error *error) {
    FILE *file = fopen(path, "rbe");
    if (!file) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "%s: %s", path, strerror(errno));
    }
    const ablate_status status = read_stream(content, file, path, limit, error);
    (void)fclose(file);
    if (status != ABLATE_OK) {
        text_free(content);
    }
    return status;
}

ablate_status file_read_text(text *content, const char *path, size_t limit, ablate_error *error) {
    TRY(file_read(content, path, limit, error));
    const ablate_status status = decode_text(content, path, error);
    if (status != ABLATE_OK) {
        text_free(content);
    }
    return status;
}

char *file_content(const char *path, size_t limit) {
    text content = {0};
    ablate_error ignored;
    (void)file_read(&content, path, limit, &ignored);
    return text_take(&content);
}

ablate_status file_write(const char *path, const text *content, ablate_error *error) {
    file_draft draft = draft_open(path, NULL);
    draft_write(&draft, text_string(content), content->length);
    return draft_commit(&draft)
               ? ABLATE_OK
               : ablate_fail(error, ABLATE_FAILED, "%s: cannot save it: %s", path, strerror(errno));
}

bool file_append(const char *path, const char *lines) {
    AUTO_FREE char *folder = path_folder(path);
    const int file =
        folder_create(folder) ? open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666) : -1;
    if (file < 0) {
        return false;
    }
    errno = ENOSPC; /* the cause of a short write, which sets none */
    const bool whole = write(file, lines, strlen(lines)) == (ssize_t)strlen(lines);
    return close(file) == 0 && whole;
}

bool file_is_regular(const char *path) {
    struct stat facts;
    return stat(path, &facts) == 0 && S_ISREG(facts.st_mode);
}

bool file_is_folder(const char *path) {
    struct stat facts;
    return stat(path, &facts) == 0 && S_ISDIR(facts.st_mode);
}

strings file_list(const char *folder) {
    strings names = {0};
    DIR *listing = opendir(folder);
    if (!listing) {
        return names;
    }
    for (const struct dirent *entry = readdir(listing); entry; entry = readdir(listing)) {
        if (entry->d_name[0] != '.') {
            strings_add(&names, entry->d_name);
        }
    }
    (void)closedir(listing);
    strings_sort(&names);
    return names;
}

bool folder_create(const char *folder) {
    AUTO_FREE char *path = string_printf("%s/", folder);
    int cause = 0;
    for (char *slash = strchr(path + 1, '/'); slash && !cause; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        cause = mkdir(path, 0777) == 0 ? 0 : errno;
        cause = cause && file_is_folder(path) ? 0 : cause;
        *slash = '/';
    }
    errno = cause == EEXIST ? ENOTDIR : cause;
    return !cause;
}

char *path_join(const char *folder, const char *path) {
    if (path[0] == '/' || !*folder) {
        return string_copy(path);
    }
    return string_printf("%s%s%s", folder, string_ends_with(folder, "/") ? "" : "/", path);
}

char *path_folder(const char *path) {
    const char *slash = strrchr(path, '/');
    if (!slash) {
        return string_copy(".");
    }
    return string_slice(path, slash == path ? 1 : (size_t)(slash - path));
}

const char *path_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

char *path_stem(const char *path) {
    const char *name = path_name(path);
    const char *dot = strrchr(name, '.');
    return dot && dot != name ? string_slice(name, (size_t)(dot - name)) : string_copy(name);
}

char *path_absolute(const char *path) {
    char *resolved = realpath(path, NULL);
    if (resolved) {
        return resolved;
    }
    AUTO_FREE char *here = getcwd(NULL, 0);
    return path_join(here ? here : "", path);
}

static const char *program_file = "/proc/self/exe";

void path_set_program(const char *path) {
    program_file = path;
}

char *path_of_program(void) {
    return path_absolute(program_file);
}

char *path_shipped(const char *name) {
    AUTO_FREE char *program = path_of_program();
    AUTO_FREE char *home = path_folder(program);
    AUTO_FREE char *beside = path_join(home, name);
    AUTO_FREE char *above =
        string_printf("%s/../%s", home, name); /* a build tree that lost its links */
    return path_absolute(!file_is_folder(beside) && file_is_folder(above) ? above : beside);
}

bool folder_has_any(const char *folder, const char *const *names) {
    AUTO_FREE char *path = *names ? path_join(folder, *names) : NULL;
    return path && (access(path, F_OK) == 0 || folder_has_any(folder, names + 1));
}
