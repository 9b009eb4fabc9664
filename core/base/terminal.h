/* Users' text on a terminal. */
#ifndef ABLATE_BASE_TERMINAL_H
#define ABLATE_BASE_TERMINAL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

/* A copy, for the caller to free, that can neither move the cursor nor reorder the line: control
 * characters (line breaks too), direction overrides and invalid UTF-8 become escapes like \x1b. */
char *terminal_safe(const char *string);

/* The columns that safe text takes: two for a wide character, none for a combining one. */
size_t terminal_width(const char *string);

/* Prints a line to standard error, made safe. */
__attribute__((format(printf, 1, 2))) void terminal_say(const char *format, ...);

/* Whether a line written there can be erased and written again. */
bool terminal_can_redraw(FILE *out);

#endif
