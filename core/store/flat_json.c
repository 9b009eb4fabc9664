#include "store/flat_json.h"

#include "base/decode.h"
#include "base/memory.h"
#include "base/number.h"

#include <string.h>

/* Each `cut_` and `skip_` function returns what follows, or NULL where the text is not plain. */

static char *cut_string(const char **string, char *at) {
    if (*at++ != '"') {
        return NULL;
    }
    *string = at;
    while (*at != '"') {
        const unsigned char byte = (unsigned char)*at;
        uint32_t code = 0;
        const size_t length = byte < 0x80 ? 1 : utf8_read(at, &code);
        if (byte < ' ' || byte == '\\' || length == 0) {
            return NULL;
        }
        at += length;
    }
    *at = '\0';
    return at + 1;
}

static char *skip_digits(char *at) {
    const char *start = at;
    while (*at >= '0' && *at <= '9') {
        at++;
    }
    return at > start ? at : NULL;
}

static char *cut_number(flat_field *field, char *start) {
    char *at = start + (*start == '-');
    at = *at == '0' ? at + 1 : skip_digits(at);
    const char *whole_end = at;
    if (at && *at == '.') {
        at = skip_digits(at + 1);
    }
    if (at && (*at == 'e' || *at == 'E')) {
        at = skip_digits(at + 1 + (at[1] == '+' || at[1] == '-'));
    }
    if (!at) {
        return NULL;
    }
    const char next = *at;
    *at = '\0';
    bool parsed = false;
    if (at == whole_end) {
        field->type = JSON_INTEGER;
        parsed = number_parse_int(start, &field->integer);
        field->number = (double)field->integer;
    } else {
        field->type = JSON_REAL;
        parsed = number_parse_real(start, &field->number);
    }
    *at = next;
    return parsed ? at : NULL;
}

static char *skip_word(char *at, const char *word) {
    return strncmp(at, word, strlen(word)) == 0 ? at + strlen(word) : NULL;
}

static char *cut_value(flat_field *field, char *at) {
    switch (*at) {
    case '"':
        field->type = JSON_STRING;
        return cut_string(&field->string, at);
    case 't':
        field->type = JSON_TRUE;
        return skip_word(at, "true");
    case 'f':
        field->type = JSON_FALSE;
        return skip_word(at, "false");
    default:
        return cut_number(field, at);
    }
}

/* Unlike ARRAY_PUSH, this keeps its room from line to line. */
static flat_field *add_field(flat_object *object) {
    if (object->count == object->capacity) {
        (void)ARRAY_PUSH(object->fields, object->capacity);
    }
    object->fields[object->count] = (flat_field){0};
    return &object->fields[object->count++];
}

static bool cut_plain_line(flat_object *object, const char *line, size_t length) {
    char *at = object->copy = memory_resize(object->copy, length + 1, 1);
    memcpy(at, line, length);
    at[length] = '\0';
    if (*at != '{') {
        return false;
    }
    do {
        flat_field *field = add_field(object);
        at = cut_string(&field->name, at + 1);
        at = at && *at == ':' ? cut_value(field, at + 1) : NULL;
    } while (at && *at == ',');
    return at && *at == '}' && at + 1 == object->copy + length;
}

static bool load_any_line(flat_object *object, const char *line, size_t length) {
    object->tree = json_loadb(line, length, 0, NULL);
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach(object->tree, name, value) {
        *add_field(object) = (flat_field){.name = name,
                                          .type = json_typeof(value),
                                          .string = json_string_value(value),
                                          .integer = json_integer_value(value),
                                          .number = json_number_value(value)};
    }
    return json_is_object(object->tree);
}

bool flat_object_parse(flat_object *object, const char *line, size_t length) {
    json_decref(object->tree);
    object->tree = NULL;
    object->count = 0;
    if (cut_plain_line(object, line, length)) {
        return true;
    }
    object->count = 0;
    return load_any_line(object, line, length);
}

void flat_object_free(flat_object *object) {
    free(object->fields);
    free(object->copy);
    json_decref(object->tree);
    *object = (flat_object){0};
}
