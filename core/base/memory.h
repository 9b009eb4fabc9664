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

/* A growable array is a pointer and a count, both zero at first, that only this macro lengthens.
 * It yields a pointer to the new, zeroed item: `*ARRAY_PUSH(seeds, seed_count) = 7`. The array may
 * move, and the arguments are evaluated more than once. */
#define ARRAY_PUSH(items, count)                                                                   \
    ((items) = (__typeof__(items))memory_grow((void *)(items), (size_t)(count),                    \
                                              sizeof(__typeof__(*(items)))),                       \
     &(items)[(count)++])

#endif
