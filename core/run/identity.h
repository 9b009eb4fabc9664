/* A setting's identity: a digest of its definition and of the content of every file that decides
 * its results. Neither the setting's name nor the place of any file is part of it, so a renamed
 * setting or a moved project keeps its results. */
#ifndef ABLATE_RUN_IDENTITY_H
#define ABLATE_RUN_IDENTITY_H

#include "plan/plan.h"
#include "run/fingerprints.h"

/* How an earlier build of ablate differed from this one. */
typedef struct earlier_build {
    json_t *sources; /* its digests of the program and the shipped plugins */
    json_t *keys;    /* a set of the keys that it knew, from `earlier_build_note_keys` */
} earlier_build;

/* Adds those of a resolved configuration that it wrote. */
void earlier_build_note_keys(earlier_build *self, const json_t *config);

typedef struct identities {
    hash *digests; /* one for each setting */
    /* {"trick tta": hash, "file train.py": hash, ...} over all settings. It is stored with the
     * plan, so that a later run can say what changed. */
    json_t *sources;
    json_t *shipped; /* a set of the labels among them that come with ablate */
    const earlier_build *earlier;
} identities;

/* The first half, which reads the files and so can overlap a worker's start. A command whose
 * program is missing, or whose `depends` matches nothing, is ABLATE_BAD_INPUT. */
ablate_status identities_begin(identities *self, const plan *experiment, registry *plugins,
                               fingerprints *files, ablate_error *error);
/* In its place: gives the identities that an earlier build would, if all else were as it is now. */
ablate_status identities_begin_as(identities *self, const earlier_build *earlier,
                                  const plan *experiment, registry *plugins, fingerprints *files,
                                  ablate_error *error);
/* The second, once a worker has said which back end serves the built-in trainer, if any does.
 * `kernels` is the path that the user forced, or NULL. */
void identities_finish(identities *self, const plan *experiment, const registry *plugins,
                       fingerprints *files, const char *backend, const char *kernels);
/* Fails if a data set has gained files since `sources` were gathered. A new worker would read them.
 */
ablate_status identities_check_data(const json_t *sources, const plan *experiment,
                                    registry *plugins, fingerprints *files, ablate_error *error);
/* Accepts a zeroed struct. */
void identities_free(identities *self);

#endif
