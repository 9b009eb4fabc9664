#include "base/memory.h"

#include <stdio.h>
#include <string.h>

static void *or_abort(void *memory) {
    if (!memory) {
        (void)fputs("ablate: out of memory\n", stderr);
        abort();
    }
    return memory;
}

void *memory_new(size_t count, size_t size) {
    return or_abort(calloc(count ? count : 1, size ? size : 1));
}

void *memory_resize(void *items, size_t count, size_t size) {
    return or_abort(reallocarray(items, count ? count : 1, size ? size : 1));
}

void *memory_grow(void *items, size_t count, size_t size) {
    /* The capacity is the next power of two, so it needs no field of its own. */
    if ((count & (count - 1)) == 0) {
        items = memory_resize(items, count ? 2 * count : 1, size);
    }
    memset((char *)items + count * size, 0, size);
    return items;
}

void memory_copy_known(void *to, size_t full_size, const void *from, size_t given_size) {
    memcpy(to, from, given_size < full_size ? given_size : full_size);
}
