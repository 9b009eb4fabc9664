#include "base/non_finite.h"

#include "base/text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* The length of the token at `at` if it is a number that a double cannot hold, else 0. */
static size_t non_finite_length(const char *at) {
    char *end = NULL;
    bool starts_number = *at && strchr("+-0123456789nNiI", *at);
    return starts_number && !isfinite(strtod(at, &end)) ? (size_t)(end - at) : 0;
}

char *quote_non_finite(const char *json) {
    text quoted = {0};
    bool in_string = false;
    for (const char *at = json; *at;) {
        size_t length = in_string ? 0 : non_finite_length(at);
        if (length) {
            text_add(&quoted, "\"" NOT_FINITE "\"");
        } else {
            length = in_string && at[0] == '\\' && at[1] ? 2 : 1;
            in_string = in_string != (*at == '"');
            text_add_bytes(&quoted, at, length);
        }
        at += length;
    }
    return text_take(&quoted);
}
