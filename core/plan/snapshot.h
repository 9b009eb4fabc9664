/* The text of an experiment file and its parents, and where each was found. Every load notes them.
 * Saved, they stand in for the files: the load gives the same plan whatever has become of those,
 * and relative paths still start where the files were. */
#ifndef ABLATE_PLAN_SNAPSHOT_H
#define ABLATE_PLAN_SNAPSHOT_H

#include "plan/ini_file.h"

/* Of a saved snapshot's name. */
#define SNAPSHOT_SUFFIX ".frozen.json"

typedef struct snapshot snapshot;

/* `path` is an experiment file or a saved snapshot. Free the result whatever the outcome. */
ablate_status snapshot_open(snapshot **opened, const char *path, ablate_error *error);
/* Accepts NULL. */
void snapshot_free(snapshot *self);
ablate_status snapshot_save(const snapshot *self, const char *path, ablate_error *error);

/* The experiment file's own path. */
const char *snapshot_root(const snapshot *self);
/* As `ini_file_read`; only the first call for a path goes to the disk. */
ablate_status snapshot_read(snapshot *self, ini_file *file, const char *path, ablate_error *error);
/* The file that `child` means by `name`, or NULL if it has not been noted. */
const char *snapshot_parent(const snapshot *self, const char *child, const char *name);
void snapshot_note_parent(snapshot *self, const char *child, const char *name, const char *path);

#endif
