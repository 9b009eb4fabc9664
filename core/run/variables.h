/* Which environment variables count in a command's identity. */
#ifndef ABLATE_RUN_VARIABLES_H
#define ABLATE_RUN_VARIABLES_H

#include "base/text.h"

/* Adds those that are set, and that the code has in quotes, after a dollar sign or after "env.". */
void variables_find(strings *named, const char *code);
/* The named ones that are more than incidental, with those that `depends` has as $PATTERN, and
 * without those that it has as !$PATTERN. */
strings variables_choose(const strings *named, const strings *depends);

#endif
