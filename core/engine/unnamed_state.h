/* What a training holds in the host's memory: the plugins' states and what `host_state` gave them.
 *
 * It has addresses in it, which differ from process to process. So a checkpoint keeps only how it
 * has changed since the weights were drawn, as an exclusive or, and a resumed trial applies that
 * to its own. */
#ifndef ABLATE_ENGINE_HOST_MEMORY_H
#define ABLATE_ENGINE_HOST_MEMORY_H

#include "engine/training.h"

typedef struct host_region {
    span memory;
    bool is_plugin_state;
    unsigned char *at_first;
} host_region;

typedef struct host_memory {
    const training *run;
    host_region *regions;
    size_t count;
} host_memory;

/* Takes note of how it all stands now. Tricks that only predict are left out. */
host_memory host_memory_watch(const training *run);
void host_memory_free(host_memory *self);

/* Fails, and names the plugin, if one holds something that a checkpoint would miss. */
ablate_status host_memory_check(const host_memory *self, ablate_error *error);

/* As many bytes as the region has, for the caller to free. */
unsigned char *host_memory_change(const host_memory *self, const host_region *region);
void host_memory_apply(const host_region *region, const unsigned char *change);

#endif
