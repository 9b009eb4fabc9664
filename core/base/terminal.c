#include "base/terminal.h"

#include "base/decode.h"
#include "base/memory.h"

#include <unistd.h>

typedef struct code_range {
    uint32_t first, last;
} code_range;

static bool in_ranges(uint32_t code, const code_range *ranges, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (code >= ranges[i].first && code <= ranges[i].last) {
            return true;
        }
    }
    return false;
}

char *terminal_safe(const char *string) {
    static const code_range unsafe[] = {{0x80, 0x9f}, {0x2028, 0x202e}, {0x2066, 0x2069}};
    text safe = {0};
    while (*string) {
        uint32_t code = 0;
        const size_t length = utf8_read(string, &code);
        if (!length || code < ' ' || code == 0x7f) {
            text_printf(&safe, "\\x%02x", (unsigned char)*string);
        } else if (in_ranges(code, unsafe, COUNT_OF(unsafe))) {
            text_printf(&safe, "\\u%04x", (unsigned)code);
        } else {
            text_add_bytes(&safe, string, length);
        }
        string += length ? length : 1;
    }
    return text_take(&safe);
}

/* wcwidth would need a UTF-8 locale, so the common blocks are listed here. */
size_t terminal_width(const char *string) {
    static const code_range none[] = {
        {0x300, 0x36f}, {0x200b, 0x200f}, {0x20d0, 0x20ff}, {0xfe00, 0xfe0f}};
    static const code_range wide[] = {{0x1100, 0x115f},   {0x2e80, 0xa4cf},  {0xac00, 0xd7a3},
                                      {0xf900, 0xfaff},   {0xff00, 0xff60},  {0xffe0, 0xffe6},
                                      {0x1f300, 0x1faff}, {0x20000, 0x3fffd}};
    size_t width = 0;
    while (*string) {
        uint32_t code = 0;
        const size_t length = utf8_read(string, &code);
        if (length <= 1) {
            width++;
        } else if (!in_ranges(code, none, COUNT_OF(none))) {
            width += in_ranges(code, wide, COUNT_OF(wide)) ? 2 : 1;
        }
        string += length ? length : 1;
    }
    return width;
}

void terminal_say(const char *format, ...) {
    text line = {0};
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&line, format, arguments);
    va_end(arguments);
    char *safe = terminal_safe(text_string(&line));
    (void)fprintf(stderr, "%s\n", safe);
    free(safe);
    text_free(&line);
}

bool terminal_can_redraw(FILE *out) {
    const char *terminal = getenv("TERM");
    return isatty(fileno(out)) && !(terminal && string_equal(terminal, "dumb"));
}
