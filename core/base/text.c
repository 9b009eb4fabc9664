#include "base/text.h"

#include "base/memory.h"

#include <stdio.h>
#include <string.h>

static void reserve(text *self, size_t more) {
    const size_t needed = self->length + more + 1;
    if (needed > self->capacity || !self->data) {
        self->capacity = needed > 2 * self->capacity ? needed : 2 * self->capacity;
        self->data = memory_resize(self->data, self->capacity, 1);
    }
}

void text_add_bytes(text *self, const void *bytes, size_t count) {
    reserve(self, count);
    if (count) {
        memcpy(self->data + self->length, bytes, count);
    }
    self->length += count;
    self->data[self->length] = '\0';
}

void text_add(text *self, const char *string) {
    text_add_bytes(self, string, strlen(string));
}

void text_add_char(text *self, char character) {
    text_add_bytes(self, &character, 1);
}

void text_vprintf(text *self, const char *format, va_list arguments) {
    char first_try[256];
    va_list again;
    va_copy(again, arguments);
    const int length = vsnprintf(first_try, sizeof first_try, format, again);
    va_end(again);
    if (length < (int)sizeof first_try) {
        text_add_bytes(self, first_try, length > 0 ? (size_t)length : 0);
        return;
    }
    reserve(self, (size_t)length);
    (void)vsnprintf(self->data + self->length, (size_t)length + 1, format, arguments);
    self->length += (size_t)length;
}

void text_printf(text *self, const char *format, ...) {
    TEXT_ADD_ARGUMENTS(self, format);
}

const char *text_string(const text *self) {
    return self->data ? self->data : "";
}

char *text_take(text *self) {
    char *string = self->data ? self->data : memory_new(1, 1);
    *self = (text){0};
    return string;
}

void text_clear(text *self) {
    self->length = 0;
    if (self->data) {
        self->data[0] = '\0';
    }
}

void text_free(text *self) {
    free(self->data);
    *self = (text){0};
}

char *string_slice(const char *start, size_t length) {
    return memcpy(memory_new(length + 1, 1), start, length);
}

char *string_copy(const char *string) {
    return string_slice(string, strlen(string));
}

char *string_printf(const char *format, ...) {
    text result = {0};
    TEXT_ADD_ARGUMENTS(&result, format);
    return text_take(&result);
}

static char lower(char character) {
    return (char)(character >= 'A' && character <= 'Z' ? character - 'A' + 'a' : character);
}

bool string_equal(const char *a, const char *b) {
    return strcmp(a, b) == 0;
}

char *string_join(const char *first, const char *second) {
    char *joined = memory_resize(NULL, strlen(first) + strlen(second) + 1, 1);
    (void)stpcpy(stpcpy(joined, first), second);
    return joined;
}

bool string_equal_fold(const char *a, const char *b) {
    while (*a && lower(*a) == lower(*b)) {
        a++;
        b++;
    }
    return *a == *b;
}

int string_find_fold(const char *const *words, const char *string) {
    for (int i = 0; words[i]; i++) {
        if (string_equal_fold(words[i], string)) {
            return i;
        }
    }
    return -1;
}

const char *string_after(const char *string, const char *prefix) {
    while (*prefix && *string == *prefix) {
        string++;
        prefix++;
    }
    return *prefix ? NULL : string;
}

bool string_ends_with(const char *string, const char *suffix) {
    const size_t length = strlen(string);
    const size_t tail = strlen(suffix);
    return length >= tail && string_equal(string + length - tail, suffix);
}

size_t string_line_of(const char *string, const char *place) {
    size_t line = 1;
    for (; string < place; string++) {
        line += *string == '\n';
    }
    return line;
}

/* The length in bytes of the space at `at`, or 0. */
static size_t space_length(const char *at) {
    if (*at == ' ' || (*at >= '\t' && *at <= '\r')) {
        return 1;
    }
    return at[0] == '\xc2' && at[1] == '\xa0' ? 2 : 0;
}

char *string_trim(char *string) {
    const char *start = string;
    while (space_length(start)) {
        start += space_length(start);
    }
    size_t length = strlen(start);
    while (length > 0 && (space_length(start + length - 1) ||
                          (length > 1 && space_length(start + length - 2) == 2))) {
        length--;
        length -= start[length] == '\xa0';
    }
    memmove(string, start, length);
    string[length] = '\0';
    return string;
}

char *string_lower(char *string) {
    for (char *at = string; *at; at++) {
        *at = lower(*at);
    }
    return string;
}

void strings_adopt(strings *self, char *string) {
    self->items = (char **)memory_grow((void *)self->items, self->count + 1, sizeof(char *));
    self->items[self->count++] = string;
}

void strings_add(strings *self, const char *string) {
    strings_adopt(self, string_copy(string));
}

void strings_printf(strings *self, const char *format, ...) {
    text added = {0};
    TEXT_ADD_ARGUMENTS(&added, format);
    strings_adopt(self, text_take(&added));
}

size_t strings_index(const strings *self, const char *string) {
    size_t i = 0;
    while (i < self->count && !string_equal(self->items[i], string)) {
        i++;
    }
    return i;
}

bool strings_contain(const strings *self, const char *string) {
    return strings_index(self, string) < self->count;
}

void strings_add_once(strings *self, const char *string) {
    if (strings_index(self, string) == self->count) {
        strings_add(self, string);
    }
}

void strings_extend(strings *self, const strings *more) {
    for (size_t at = 0; at < more->count; at++) {
        strings_add(self, more->items[at]);
    }
}

strings strings_of(const char *const *items, size_t count) {
    strings list = {0};
    while (list.count < count && items[list.count]) {
        strings_add(&list, items[list.count]);
    }
    return list;
}

strings strings_copy(const strings *list) {
    return strings_of((const char *const *)list->items, list->count);
}

static int compare_strings(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void strings_sort(strings *self) {
    if (self->count) {
        qsort((void *)self->items, self->count, sizeof(char *), compare_strings);
    }
}

char *strings_join(const strings *self, const char *separator) {
    text joined = {0};
    for (size_t i = 0; i < self->count; i++) {
        text_printf(&joined, "%s%s", i ? separator : "", self->items[i]);
    }
    return text_take(&joined);
}

void strings_free(strings *self) {
    for (size_t i = 0; i < self->count; i++) {
        free(self->items[i]);
    }
    free((void *)self->items);
    *self = (strings){0};
}

strings string_split(const char *string, const char *separators) {
    strings parts = {0};
    while (*string) {
        const size_t length = strcspn(string, separators);
        char *part = string_trim(string_slice(string, length));
        if (*part) {
            strings_adopt(&parts, part);
        } else {
            free(part);
        }
        string += length + (string[length] != '\0');
    }
    return parts;
}
