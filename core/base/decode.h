/* Text as editors and spreadsheets save it. */
#ifndef ABLATE_BASE_DECODE_H
#define ABLATE_BASE_DECODE_H

#include "base/text.h"

#include <ablate/plugin.h>

/* Rewrites `content` as valid UTF-8 with LF line ends, no byte order mark and no NUL. It takes
 * UTF-8, UTF-16 in either byte order with or without a mark, and Windows-1252; CRLF and CR.
 * Anything else is ABLATE_BAD_INPUT, with a message that starts with `name`. */
ablate_status decode_text(text *content, const char *name, ablate_error *error);

/* Reads the character at `string`, which ends with a NUL. Returns its length in bytes, or 0 where
 * there is no valid UTF-8. */
size_t utf8_read(const char *string, uint32_t *code);
bool utf8_valid(const char *string);

#endif
