/* The files that the patterns of `depends` stand for. */
#ifndef ABLATE_RUN_GLOBS_H
#define ABLATE_RUN_GLOBS_H

#include "base/text.h"

/* The regular files that `pattern` matches, as paths from `folder`. Besides the shell's wildcards,
 * `**` is any depth of folders, and a folder stands for all that is in it. Wildcards pass over
 * hidden names, Python's caches and run folders, all of which change while trials run. */
strings globs_expand(const char *pattern, const char *folder);

/* Whether one of the patterns that start with `!` names `path` or a folder above it. */
bool globs_exclude(const strings *patterns, const char *path);

#endif
