/* Finds the valid name that a mistyped one most likely means. */
#ifndef ABLATE_BASE_SUGGEST_H
#define ABLATE_BASE_SUGGEST_H

#include "base/text.h"

#include <ablate/plugin.h>

/* One of the candidates, or NULL when none is close. */
const char *suggest_nearest(const char *name, const strings *candidates);

/* The end of a message: "; did you mean 'x'?", else "; choose from a, b, c", else "". */
char *suggest_hint(const char *name, const strings *candidates);

/* Fails with ABLATE_BAD_INPUT, the message "COMPLAINT 'name'" and a hint. */
ablate_status suggest_refuse(const char *complaint, const char *name, const strings *candidates,
                             ablate_error *error);

/* The index of `name` in any letter case. Or else -1, with the message "COMPLAINT 'name'" and a
 * hint. It frees the candidates. */
int suggest_find(const char *name, strings candidates, const char *complaint, ablate_error *error);

#endif
