/* Device memory for one trial at a time. Allocating on a GPU takes long and waits for the device,
 * so the pool keeps a slab as large as the largest trial so far, and hands out parts of it. */
#ifndef ABLATE_ENGINE_POOL_H
#define ABLATE_ENGINE_POOL_H

#include "engine/device.h"

/* Up to a multiple of the 256 bytes to which all device memory is aligned. */
static inline size_t pool_round(size_t bytes) {
    return (bytes + 255) / 256 * 256;
}

/* Starts as `{.device = ...}`. */
typedef struct pool {
    const device *device;
    char *slab;
    size_t slab_bytes, slab_used;
    void **extras; /* what the slab had no room for */
    size_t extra_count, extra_bytes;
} pool;

/* Uninitialised. ABLATE_BAD_INPUT when the device is too small. */
ablate_status pool_take(pool *self, void **memory, size_t bytes, ablate_error *error);
/* Takes everything back, and grows the slab if it was too small. The device must be idle. */
void pool_rewind(pool *self);
/* Returns all memory to the device. The pool stays usable. */
void pool_empty(pool *self);

#endif
