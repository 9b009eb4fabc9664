/* What decides the results of a [command], besides its keys: the program, the files that its words
 * and `depends` name, the project's code, and the packages of its Python. */
#ifndef ABLATE_RUN_PROJECT_H
#define ABLATE_RUN_PROJECT_H

#include "plan/plan.h"
#include "run/fingerprints.h"

/* Adds {label: hash} to `used` for the setting's identity, and to `sources` for telling what has
 * changed. What settings have in common is read once in the life of `files`. */
ablate_status project_gather(json_t *used, json_t *sources, const plan *experiment,
                             const plan_setting *setting, fingerprints *files, ablate_error *error);

/* A sentence on what counts among these sources and what cannot be known, for the caller to free.
 * `folder` is the experiment's. */
char *project_describe(const json_t *sources, const char *folder);

#endif
