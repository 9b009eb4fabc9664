/* The files that results depend on: their content, and whether it changes during a run. */
#ifndef ABLATE_RUN_FINGERPRINTS_H
#define ABLATE_RUN_FINGERPRINTS_H

#include "run/file_walk.h"

typedef struct fingerprints fingerprints;

/* When a worker reads the file, and so when a change to it would mix results. */
typedef enum source_use {
    SOURCE_READ_AT_START,  /* a plugin: workers keep the version that they loaded */
    SOURCE_READ_BY_TRIALS, /* data, or a script */
} source_use;

fingerprints *fingerprints_new(void);
/* Accepts NULL. */
void fingerprints_free(fingerprints *self);

/* The hash of the file as it was when first asked for; "unreadable" if it was. */
hash fingerprints_hash(fingerprints *self, const char *path, source_use use);

/* The same for data, from its stored fingerprint. One file's `name` is its path. Several are
 * watched as one. */
hash fingerprints_hash_data(fingerprints *self, const char *name, const strings *paths,
                            source_use use);

/* Whatever the order of its members. */
hash hash_json(const json_t *value);

/* The walk as it was when first asked for. A file that joins it later is a change. */
const file_walk *fingerprints_walk(fingerprints *self, const walk_request *request);
/* The names of the walks' `appeared` files, for the caller to free. */
strings fingerprints_appeared(const fingerprints *self);
/* An object in which callers keep what they have worked out from these files. */
json_t *fingerprints_memo(fingerprints *self);

/* A file of that use that is new or whose content is no longer the same, or NULL. It reads only
 * files whose size, times or inode have changed; in a large project, the kernel tells when to look.
 */
const char *fingerprints_find_changed(fingerprints *self, source_use use);

#endif
