#include "base/members.h"

#include "base/decode.h"
#include "base/memory.h"
#include "base/number.h"
#include "base/terminal.h"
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

json_t *json_of_text(const char *string) {
    AUTO_FREE char *safe = string && !utf8_valid(string) ? terminal_safe(string) : NULL;
    return json_string(safe ? safe : string);
}

json_t *json_of_number(const char *written) {
    int64_t whole = 0;
    double real = 0;
    if (number_parse_int(written, &whole)) {
        return json_integer(whole);
    }
    return number_parse_real(written, &real) ? json_real(real) : NULL;
}

void text_add_json(text *self, const json_t *value, size_t flags) {
    AUTO_FREE char *dumped = json_dumps(value, flags | JSON_ENCODE_ANY);
    text_add(self, dumped ? dumped : "");
}

json_t *json_of_strings(const strings *list) {
    json_t *array = json_array();
    for (size_t i = 0; i < list->count; i++) {
        (void)json_array_append_new(array, json_string_nocheck(list->items[i]));
    }
    return array;
}
