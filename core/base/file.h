/* Whole files, and paths. A returned `char *` is the caller's to free. */
#ifndef ABLATE_BASE_FILE_H
#define ABLATE_BASE_FILE_H

#include "base/text.h"

#include <ablate/plugin.h>

/* Reads a file or a pipe into the empty `content`, which stays empty on failure. A file that is
 * missing, a folder or over `limit` bytes is ABLATE_BAD_INPUT, with a message that names it. */
ablate_status file_read(text *content, const char *path, size_t limit, ablate_error *error);
/* The same, followed by `decode_text`. */
ablate_status file_read_text(text *content, const char *path, size_t limit, ablate_error *error);
/* What `file_read` gives, for those to whom a failure means no more than "". */
char *file_content(const char *path, size_t limit);
/* Creates or replaces the file, through a draft (see draft.h). */
ablate_status file_write(const char *path, const text *content, ablate_error *error);
/* Adds to the file in one write, so that the lines of several writers do not mix. Creates it and
 * the folders above it. On failure `errno` says why. */
bool file_append(const char *path, const char *lines);

/* Both follow symbolic links. */
bool file_is_regular(const char *path);
bool file_is_folder(const char *path);
/* Whether it has an entry of one of the names, which end with NULL. */
bool folder_has_any(const char *folder, const char *const *names);
/* The sorted names in a folder, without those that start with a dot; none if it can't be read. */
strings file_list(const char *folder);
/* Creates the folder and those above it, as needed. On failure `errno` says why. */
bool folder_create(const char *folder);

/* `path` as seen from `folder`: an absolute one stays as it is. */
char *path_join(const char *folder, const char *path);
/* The folder that holds `path`; "." for a bare name. */
char *path_folder(const char *path);
/* The last part of `path`, which it points into. */
const char *path_name(const char *path);
/* The last part of `path`, without its extension. */
char *path_stem(const char *path);
/* With links resolved where the file exists. */
char *path_absolute(const char *path);
/* The running program's own file. */
char *path_of_program(void);
/* For when it runs as a library in another program. `path` must last. */
void path_set_program(const char *path);
/* A folder that comes with the program, such as "plugins". It lies beside the program's file. */
char *path_shipped(const char *name);

#endif
