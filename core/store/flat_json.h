/* The fields of a one-line JSON object.
 *
 * Jansson needs 20 microseconds for a record, which is seconds for a large folder. So the plain
 * lines that we write, without escapes, spaces or nesting, are cut up in place; Jansson reads all
 * the others. */
#ifndef ABLATE_STORE_FLAT_JSON_H
#define ABLATE_STORE_FLAT_JSON_H

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct flat_field {
    const char *name;
    json_type type;
    const char *string; /* for JSON_STRING, else NULL */
    int64_t integer;    /* for JSON_INTEGER */
    double number;      /* for JSON_INTEGER and JSON_REAL */
} flat_field;

/* Starts as `{0}`, and can be used for line after line. */
typedef struct flat_object {
    flat_field *fields;
    size_t count;

    size_t capacity;
    char *copy;
    json_t *tree;
} flat_object;

/* Returns false unless the bytes are one JSON object. The fields last until the next call. */
bool flat_object_parse(flat_object *object, const char *line, size_t length);
void flat_object_free(flat_object *object);

#endif
