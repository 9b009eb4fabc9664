/* An INI file as sections of keys, with line numbers, however it was saved. */
#ifndef ABLATE_PLAN_INI_FILE_H
#define ABLATE_PLAN_INI_FILE_H

#include "plan/overrides.h"

enum {
    INI_MOST_BYTES = 4 << 20,
    INI_LONGEST_NAME = 190, /* of a key or a section, in bytes */
};

typedef struct ini_section {
    char *name; /* as written, without spaces around it or around its first dot */
    place at;
    overrides keys; /* in lower case */
} ini_section;

typedef struct ini_file {
    ini_section *sections; /* one for each header, empty ones too */
    size_t count;
} ini_file;

/* The places borrow `path`. Free the result whatever the outcome. */
ablate_status ini_file_read(ini_file *self, const char *path, ablate_error *error);
/* The same for a file whose decoded text is at hand. */
ablate_status ini_file_parse(ini_file *self, const char *path, const char *content,
                             ablate_error *error);
void ini_file_free(ini_file *self);

#endif
