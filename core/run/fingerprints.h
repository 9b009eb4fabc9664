/* The files that results depend on: their content, and whether it changes during a run. */
#ifndef ABLATE_RUN_FINGERPRINTS_H
#define ABLATE_RUN_FINGERPRINTS_H

#include "base/hash.h"
#include "base/text.h"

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
 * watched as one, and only when a worker starts, since they may be thousands. */
hash fingerprints_hash_data(fingerprints *self, const char *name, const strings *paths);

/* A file of that use whose content is no longer the same, or NULL. It reads only files whose size,
 * times or inode have changed. */
const char *fingerprints_find_changed(fingerprints *self, source_use use);

#endif
