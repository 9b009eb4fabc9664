/* Strings. Nothing here depends on the locale. A returned `char *` is the caller's to free. */
#ifndef ABLATE_BASE_TEXT_H
#define ABLATE_BASE_TEXT_H

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>

/* Growable text, which starts as `{0}`. Once anything was added, `data` ends with a NUL. */
typedef struct text {
    char *data;
    size_t length, capacity;
} text;

void text_add(text *self, const char *string);
void text_add_bytes(text *self, const void *bytes, size_t count);
void text_add_char(text *self, char character);
__attribute__((format(printf, 2, 3))) void text_printf(text *self, const char *format, ...);
__attribute__((format(printf, 2, 0))) void text_vprintf(text *self, const char *format,
                                                        va_list arguments);
/* In a variadic function, adds what its own `format` and the arguments after it say. */
#define TEXT_ADD_ARGUMENTS(self, format)                                                           \
    do {                                                                                           \
        va_list text_arguments;                                                                    \
        va_start(text_arguments, format);                                                          \
        text_vprintf(self, format, text_arguments);                                                \
        va_end(text_arguments);                                                                    \
    } while (0)
/* Never NULL. */
const char *text_string(const text *self);
/* Hands over the string, never NULL, and leaves the text empty. */
char *text_take(text *self);
void text_clear(text *self);
void text_free(text *self);

char *string_copy(const char *string);
char *string_slice(const char *start, size_t length);
__attribute__((format(printf, 1, 2))) char *string_printf(const char *format, ...);
char *string_join(const char *first, const char *second);
bool string_equal(const char *a, const char *b);
/* Ignores the case of ASCII letters. */
bool string_equal_fold(const char *a, const char *b);
/* Its index among `words`, which end with NULL, in any letter case; or -1. */
int string_find_fold(const char *const *words, const char *string);
/* What follows `prefix`, or NULL when the string does not start with it. */
const char *string_after(const char *string, const char *prefix);
bool string_ends_with(const char *string, const char *suffix);
/* The number, from 1, of the line that holds `place`. */
size_t string_line_of(const char *string, const char *place);
/* These two work in place and return `string`. Trimming also removes no-break spaces. */
char *string_trim(char *string);
char *string_lower(char *string);

/* The ending of a regular noun after that count. */
static inline const char *plural(size_t count) {
    return count == 1 ? "" : "s";
}

/* A growable list that owns its strings and starts as `{0}`. Once anything was added,
 * `items[count]` is NULL. */
typedef struct strings {
    char **items;
    size_t count;
} strings;

void strings_add(strings *self, const char *string);
/* Adds the string itself, not a copy. */
void strings_adopt(strings *self, char *string);
__attribute__((format(printf, 2, 3))) void strings_printf(strings *self, const char *format, ...);
/* Unless the list has it. */
void strings_add_once(strings *self, const char *string);
void strings_extend(strings *self, const strings *more);
strings strings_copy(const strings *list);
/* Copies of `count` strings, or of those before a NULL. */
strings strings_of(const char *const *items, size_t count);
/* `self->count` if it is not there. */
size_t strings_index(const strings *self, const char *string);
bool strings_contain(const strings *self, const char *string);
/* By bytes. */
void strings_sort(strings *self);
char *strings_join(const strings *self, const char *separator);
void strings_free(strings *self);
/* The parts between any of the separators, trimmed, without the empty ones. */
strings string_split(const char *string, const char *separators);

#endif
