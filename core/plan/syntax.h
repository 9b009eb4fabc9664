/* Quotes, comments and lists within a line of an experiment file. A quote counts only where it
 * starts a word and is closed, so an apostrophe needs no care. */
#ifndef ABLATE_PLAN_SYNTAX_H
#define ABLATE_PLAN_SYNTAX_H

#include "base/text.h"

/* A tab is none. */
bool syntax_has_control_character(const char *line);

/* Cuts the line at a `;` or `#` that starts a word outside quotes. */
void syntax_cut_comment(char *line);

/* A copy, without the quotes if one pair encloses it all. */
char *syntax_unquote(const char *value);

/* Whether a (, [ or { outside quotes is never closed. */
bool syntax_has_open_bracket(const char *value);

/* The parts between separators outside quotes and brackets: trimmed, not empty, and still quoted.
 */
strings syntax_split(const char *value, const char *separators);
/* The same for a whole value, which may itself be in quotes. */
strings syntax_list(const char *value, const char *separators);

/* Splits a command line at spaces, with a shell's quotes and backslashes but nothing else of a
 * shell. Returns false if a quote is not closed. */
bool syntax_words(strings *words, const char *line);

#endif
