/* --accept-rebuild: carrying on with the results and checkpoints of an earlier build of ablate and
 * of its shipped plugins.
 *
 * A setting's identity is worked out again with that build's digests in place of this one's. If
 * the outcome is on record, nothing else has changed, and the setting goes on under that identity.
 * The stored plan notes this, so the same build needs no flag the next time. */
#ifndef ABLATE_RUN_REBUILD_H
#define ABLATE_RUN_REBUILD_H

#include "run/identity.h"
#include "store/store.h"

/* What the identities were made from. */
typedef struct rebuild_context {
    const plan *experiment;
    registry *plugins;
    fingerprints *files;
    const char *backend, *kernels;
} rebuild_context;

/* Replaces those of the finished identities that the folder has accepted an earlier one for, and
 * adds each {own identity: accepted one} to `accepted`. Returns how many further settings only the
 * build parts from results in the folder. With `accepts`, these are replaced too. */
size_t rebuild_carry_on(identities *known, json_t *accepted, const rebuild_context *context,
                        const records_store *store, const char *folder, bool accepts);

/* The checkpoint's identity, if only the build parts it from that of the plan's one setting. It is
 * empty otherwise. */
hash rebuild_match_checkpoint(const identities *known, const rebuild_context *context,
                              const char *path);

#endif
