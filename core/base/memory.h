/* Allocation that never returns NULL: a host without memory for bookkeeping aborts with a message.
 * Use malloc for what may be too large, such as data sets. Everything here is freed with `free`. */
#ifndef ABLATE_BASE_MEMORY_H
#define ABLATE_BASE_MEMORY_H

#include <stddef.h>
#include <stdlib.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* `count` zeroed items. */
__attribute__((returns_nonnull)) void *memory_new(size_t count, size_t size);
/* As realloc: added bytes are not zeroed. */
__attribute__((returns_nonnull)) void *memory_resize(void *items, size_t count, size_t size);
/* Makes room for item number `count` and zeroes it. See ARRAY_PUSH. */
__attribute__((returns_nonnull)) void *memory_grow(void *items, size_t count, size_t size);
/* From a struct of an earlier or later ABI: as much as both sides have. */
void memory_copy_known(void *to, size_t full_size, const void *from, size_t given_size);

/* A growable array is a pointer and a count, both zero at first, that only this macro lengthens.
 * It yields a pointer to the new, zeroed item: `*ARRAY_PUSH(seeds, seed_count) = 7`. The array may
 * move, and the arguments are evaluated more than once. */
#define ARRAY_PUSH(items, count)                                                                   \
    ((items) = (__typeof__(items))memory_grow((void *)(items), (size_t)(count),                    \
                                              sizeof(__typeof__(*(items)))),                       \
     &(items)[(count)++])

/* A local variable that owns its value, and frees it on every way out of its block. It needs a
 * first value. `AUTO(text) line = {0};` ends with `text_free(&line)`, and
 * `AUTO_FREE char *name = ...;` with `free(name)`. For JSON, Jansson has `json_auto_t`. */
#define AUTO(type) __attribute__((cleanup(type##_free))) type
#define AUTO_FREE __attribute__((cleanup(memory_free_variable)))

/* The same for a pointer that has its own function: `AUTO_POINTER(grid) *table = grid_new(NULL);`.
 * The type's header names that function, which must accept NULL. */
#define AUTO_POINTER(type) __attribute__((cleanup(type##_free_variable))) type
/* NOLINTBEGIN(bugprone-macro-parentheses): `type` is one */
#define FREED_BY(release, type)                                                                    \
    static inline void type##_free_variable(type **variable) {                                     \
        release(*variable);                                                                        \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

static inline void memory_free_variable(const void *variable) {
    free(*(void *const *)variable);
}

#endif
