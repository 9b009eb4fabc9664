#include "base/decode.h"

#include <iconv.h>
#include <string.h>

size_t utf8_read(const char *string, uint32_t *code) {
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)string;
    if (bytes[0] < 0x80) {
        *code = bytes[0];
        return 1;
    }
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4) {
        return 0;
    }
    const size_t length = 2U + (bytes[0] >= 0xe0) + (bytes[0] >= 0xf0);
    *code = bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0U) != 0x80) {
            return 0;
        }
        *code = *code << 6U | (bytes[i] & 0x3fU);
    }
    const bool surrogate = *code >= 0xd800 && *code <= 0xdfff;
    return *code < smallest[length] || *code > 0x10ffff || surrogate ? 0 : length;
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
    text converted = {0};
    char *input = content->data;
    size_t input_left = content->length;
    for (bool progress = true; progress;) {
        char block[1U << 14U];
        char *output = block;
        size_t room = sizeof block;
        (void)iconv(converter, &input, &input_left, &output, &room);
        text_add_bytes(&converted, block, sizeof block - room);
        progress = room < sizeof block;
    }
    (void)iconv_close(converter);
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

static size_t count_lines(const char *string) {
    size_t lines = 1;
    for (; *string; string++) {
        lines += *string == '\n';
    }
    return lines;
}

ablate_status decode_text(text *content, const char *name, ablate_error *error) {
    text_add(content, "");
    const char *encoding = guess_encoding(content);
    const bool converted = !encoding || convert_to_utf8(content, encoding);
    if (strlen(content->data) != content->length) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "%s:%zu: a NUL byte, so this is not a text file; save it as UTF-8", name,
                           count_lines(content->data));
    }
    if (!converted || !utf8_valid(content->data)) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "%s: the text is damaged or in an unknown encoding; save it as UTF-8",
                           name);
    }
    drop_mark_and_returns(content);
    return ABLATE_OK;
}
