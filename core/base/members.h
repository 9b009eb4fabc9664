/* Helpers for JSON. An object whose members are read may itself be NULL. */
#ifndef ABLATE_BASE_MEMBERS_H
#define ABLATE_BASE_MEMBERS_H

#include "base/text.h"

#include <jansson.h>
#include <math.h>
#include <stdbool.h>
#include <stdint.h>

/* Jansson's loops, but they declare their own variables. The outer `for` only does that. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `name` and `value` are declared */
#define FOR_EACH_MEMBER(name, value, object)                                                       \
    for (json_t *value = NULL, **once_##value = &value; once_##value; once_##value = NULL)         \
        for (const char *name = json_object_iter_key(json_object_iter((json_t *)(object)));        \
             name && (value = json_object_iter_value(json_object_key_to_iter(name)));              \
             name = json_object_iter_key(                                                          \
                 json_object_iter_next((json_t *)(object), json_object_key_to_iter(name))))
#define FOR_EACH_ELEMENT(value, array)                                                             \
    for (size_t at_##value = 0, once_##value = 1; once_##value; once_##value = 0)                  \
        for (json_t *value = NULL; (value = json_array_get(array, at_##value)); at_##value++)
/* NOLINTEND(bugprone-macro-parentheses) */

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

/* 0 if it has no whole number of that name. */
static inline json_int_t member_int(const json_t *object, const char *name) {
    return json_integer_value(json_object_get(object, name));
}

static inline bool member_is_true(const json_t *object, const char *name) {
    return json_is_true(json_object_get(object, name));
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

/* And as a set. Returns whether the name is new. */
static inline bool members_insert(json_t *set, const char *name) {
    return !json_object_get(set, name) && json_object_set_new_nocheck(set, name, json_true()) == 0;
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
    FOR_EACH_ELEMENT (item, json_object_get(object, name)) {
        const char *string = json_string_value(item);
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

/* Adds `value`, which it takes over, to the array of that name. The first one makes the array. */
static inline void members_append(json_t *object, const char *name, json_t *value) {
    if (!json_object_get(object, name)) {
        (void)json_object_set_new(object, name, json_array());
    }
    (void)json_array_append_new(json_object_get(object, name), value);
}

/* These two give a new value, or NULL. JSON takes only UTF-8, which a file's name or a program's
 * output need not be; such text is spelled out. */
json_t *json_of_text(const char *string);
json_t *json_of_number(const char *written);
/* A new array. It takes any bytes, but only UTF-8 can be written out. */
json_t *json_of_strings(const strings *list);
/* Adds nothing for NULL. */
void text_add_json(text *self, const json_t *value, size_t flags);

/* Python writes NaN and Infinity, although JSON has no such numbers. Returns a copy, for the caller
 * to free, with the string NOT_FINITE in place of each. */
#define NOT_FINITE "NaN"
char *quote_non_finite(const char *json);

#endif
