/* Helpers for JSON. An object whose members are read may itself be NULL. */
#ifndef ABLATE_BASE_MEMBERS_H
#define ABLATE_BASE_MEMBERS_H

#include "base/text.h"

#include <jansson.h>
#include <math.h>
#include <stdbool.h>
#include <stdint.h>

/* NULL if it has no string of that name. */
static inline const char *member_text(const json_t *object, const char *name) {
    return json_string_value(json_object_get(object, name));
}

static inline const char *member_or_empty(const json_t *object, const char *name) {
    const char *string = member_text(object, name);
    return string ? string : "";
}

/* NaN if it has no number of that name. */
static inline double member_number(const json_t *object, const char *name) {
    const json_t *value = json_object_get(object, name);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

/* A new value: null unless it is finite. */
static inline json_t *json_real_or_null(double value) {
    return isfinite(value) ? json_real(value) : json_null();
}

/* The same, but a whole number is written without a point. */
static inline json_t *json_number_or_null(double value) {
    const bool whole = value == floor(value) && fabs(value) < 0x1p53;
    return whole ? json_integer((json_int_t)value) : json_real_or_null(value);
}

/* Indented, with that many significant digits, and a line end. */
static inline void json_print(FILE *out, const json_t *value, int digits) {
    (void)json_dumpf(value, out, JSON_INDENT(2) | JSON_REAL_PRECISION(digits));
    (void)fputc('\n', out);
}

/* An object also serves as a map from names to indices. SIZE_MAX if it lacks the name. */
static inline size_t members_index(const json_t *map, const char *name) {
    const json_t *known = json_object_get(map, name);
    return known ? (size_t)json_integer_value(known) : SIZE_MAX;
}

static inline void members_set_index(json_t *map, const char *name, size_t index) {
    (void)json_object_set_new_nocheck(map, name, json_integer((json_int_t)index));
}

/* Numbers names as they come. */
static inline size_t members_enumerate(json_t *map, const char *name) {
    const size_t known = members_index(map, name);
    if (known == SIZE_MAX) {
        members_set_index(map, name, json_object_size(map));
    }
    return known == SIZE_MAX ? json_object_size(map) - 1 : known;
}

/* The strings in its array of that name, for the caller to free. */
static inline strings member_strings(const json_t *object, const char *name) {
    strings list = {0};
    const json_t *array = json_object_get(object, name);
    for (size_t i = 0; i < json_array_size(array); i++) {
        const char *string = json_string_value(json_array_get(array, i));
        strings_add(&list, string ? string : "");
    }
    return list;
}

/* Removes those that `other` lacks, or has another value for. */
static inline void members_keep_equal(json_t *object, const json_t *other) {
    const char *name = NULL;
    json_t *value = NULL;
    void *next = NULL;
    json_object_foreach_safe(object, next, name, value) {
        if (!json_equal(value, json_object_get(other, name))) {
            (void)json_object_del(object, name);
        }
    }
}

#endif
