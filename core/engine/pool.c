#include "engine/pool.h"

#include "base/memory.h"
#include "base/status.h"

ablate_status pool_take(pool *self, void **memory, size_t bytes, ablate_error *error) {
    const size_t rounded = pool_round(bytes);
    if (rounded <= self->slab_bytes - self->slab_used) {
        *memory = self->slab + self->slab_used;
        self->slab_used += rounded;
        return ABLATE_OK;
    }
    TRY(self->device->backend->allocate(self->device->handle, memory, bytes, error));
    *ARRAY_PUSH(self->extras, self->extra_count) = *memory;
    self->extra_bytes += rounded;
    return ABLATE_OK;
}

void pool_rewind(pool *self) {
    const size_t needed = self->slab_used + self->extra_bytes;
    self->slab_used = 0;
    if (self->extra_count == 0) {
        return;
    }
    pool_empty(self);
    /* Without a slab the next trial allocates piece by piece, and reports any failure itself. */
    ablate_error ignored;
    void *slab = NULL;
    if (self->device->backend->allocate(self->device->handle, &slab, needed, &ignored) ==
        ABLATE_OK) {
        self->slab = slab;
        self->slab_bytes = needed;
    }
}

void pool_empty(pool *self) {
    for (size_t i = 0; i < self->extra_count; i++) {
        self->device->backend->release(self->device->handle, self->extras[i]);
    }
    if (self->slab) {
        self->device->backend->release(self->device->handle, self->slab);
    }
    free((void *)self->extras);
    *self = (pool){.device = self->device};
}
