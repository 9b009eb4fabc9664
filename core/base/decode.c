#include "base/decode.h"

#include "base/memory.h"

#include <iconv.h>
#include <locale.h>
#include <string.h>
#include <wchar.h>

/* All text in the program is UTF-8, whatever the user's locale. */
__attribute__((constructor)) static void use_utf8(void) {
    (void)setlocale(LC_CTYPE, "C.UTF-8");
}

size_t utf8_read(const char *string, uint32_t *code) {
    wchar_t wide = (unsigned char)*string;
    const size_t length =
        wide < 0x80 ? 1 : mbrtowc(&wide, string, strnlen(string, 4), &(mbstate_t){0});
    *code = (uint32_t)wide;
    return length > 4 || *code > 0x10ffff ? 0 : length;
}

bool utf8_valid(const char *string) {
    uint32_t code = 0;
    while (*string) {
        const size_t length = utf8_read(string, &code);
        if (!length) {
            return false;
        }
        string += length;
    }
    return true;
}

/* iconv's name for the content's encoding, or NULL for UTF-8. Without a byte order mark, UTF-16
 * shows in the zero half of a first character that is ASCII. */
static const char *guess_encoding(const text *content) {
    const char *bytes = content->data;
    if (content->length >= 2) {
        if (memcmp(bytes, "\xff\xfe", 2) == 0 || (bytes[0] && !bytes[1])) {
            return "UTF-16LE";
        }
        if (memcmp(bytes, "\xfe\xff", 2) == 0 || (!bytes[0] && bytes[1])) {
            return "UTF-16BE";
        }
    }
    return utf8_valid(bytes) || string_after(bytes, "\xef\xbb\xbf") ? NULL : "WINDOWS-1252";
}

static bool convert_to_utf8(text *content, const char *encoding) {
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1) {
        return false;
    }
    size_t input_left = content->length;
    size_t room = 3 * input_left; /* a byte of Windows-1252 can take three */
    text converted = {memory_new(room + 1, 1), .capacity = room + 1};
    char *input = content->data;
    char *output = converted.data;
    (void)iconv(converter, &input, &input_left, &output, &room);
    (void)iconv_close(converter);
    converted.length = (size_t)(output - converted.data);
    text_free(content);
    *content = converted;
    return input_left == 0;
}

static void drop_mark_and_returns(text *content) {
    const char *from = string_after(content->data, "\xef\xbb\xbf");
    char *to = content->data;
    for (from = from ? from : content->data; *from; from++) {
        if (*from != '\r') {
            *to++ = *from;
        } else if (from[1] != '\n') {
            *to++ = '\n';
        }
    }
    *to = '\0';
    content->length = (size_t)(to - content->data);
}

ablate_status decode_text(text *content, const char *name, ablate_error *error) {
    text_add(content, "");
    const char *encoding = guess_encoding(content);
    const bool converted = !encoding || convert_to_utf8(content, encoding);
    if (strlen(content->data) != content->length) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "%s:%zu: a NUL byte, so this is not a text file; save it as UTF-8", name,
                           string_line_of(content->data, strchr(content->data, '\0')));
    }
    if (!converted || !utf8_valid(content->data)) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "%s: the text is damaged or in an unknown encoding; save it as UTF-8",
                           name);
    }
    drop_mark_and_returns(content);
    return ABLATE_OK;
}
