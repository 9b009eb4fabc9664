#include "base/terminal.h"

#include "base/decode.h"
#include "base/memory.h"

#include <unistd.h>
#include <wchar.h>
#include <wctype.h>

static bool overrides_direction(uint32_t code) {
    return (code >= 0x202a && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
}

/* Of the ASCII at its start, which most text is all through. */
static size_t printable_length(const char *string) {
    size_t length = 0;
    while (string[length] >= ' ' && string[length] <= '~') {
        length++;
    }
    return length;
}

char *terminal_safe(const char *string) {
    text safe = {0};
    while (*string) {
        const size_t plain = printable_length(string);
        if (plain) {
            text_add_bytes(&safe, string, plain);
            string += plain;
            continue;
        }
        uint32_t code = 0;
        const size_t length = utf8_read(string, &code);
        if (!length || code < ' ' || code == 0x7f) {
            text_printf(&safe, "\\x%02x", (unsigned char)*string);
        } else if (iswcntrl(code) || overrides_direction(code)) {
            text_printf(&safe, "\\u%04x", (unsigned)code);
        } else {
            text_add_bytes(&safe, string, length);
        }
        string += length ? length : 1;
    }
    return text_take(&safe);
}

size_t terminal_width(const char *string) {
    size_t width = printable_length(string);
    for (string += width; *string;) {
        uint32_t code = 0;
        const size_t length = utf8_read(string, &code);
        const int columns = length ? wcwidth((wchar_t)code) : 1;
        width += columns < 0 ? 1 : (size_t)columns;
        string += length ? length : 1;
    }
    return width;
}

void terminal_say(const char *format, ...) {
    AUTO(text) line = {0};
    TEXT_ADD_ARGUMENTS(&line, format);
    AUTO_FREE char *safe = terminal_safe(text_string(&line));
    (void)fprintf(stderr, "%s\n", safe);
}

bool terminal_can_redraw(FILE *out) {
    const char *terminal = getenv("TERM");
    return isatty(fileno(out)) && !(terminal && string_equal(terminal, "dumb"));
}
