/* What decides the results of a [command], besides its keys: the program, the files that its words
 * and `depends` name, the project's code, and the packages of its Python. */
#ifndef ABLATE_RUN_PROJECT_H
#define ABLATE_RUN_PROJECT_H

#include "base/text.h"
#include "plan/plan.h"
#include "run/fingerprints.h"

/* Adds {label: hash} to `used` for the setting's identity, and to `sources` for telling what has
 * changed. What settings have in common is read once in the life of `files`. */
ablate_status project_gather(json_t *used, json_t *sources, const plan *experiment,
                             const plan_setting *setting, fingerprints *files, ablate_error *error);

/* A sentence on what counts among these sources and what cannot be known, for the caller to free.
 * `folder` is the experiment's. */
char *project_describe(const json_t *sources, const char *folder);

/* variables.c: which environment variables count in a command's identity. */

/* Adds those that are set, and that the code has in quotes, after a dollar sign or after "env.". */
void variables_find(strings *named, const char *code);
/* The named ones that are more than incidental, with those that `depends` has as $PATTERN, and
 * without those that it has as !$PATTERN. */
strings variables_choose(const strings *named, const strings *depends);

#endif
