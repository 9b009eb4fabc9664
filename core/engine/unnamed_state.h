/* The host memory of plugins that name none of it with `keep`, as those of ABI 1.0 and 1.1 cannot:
 * their states, and what `host_state` gave them.
 *
 * It has addresses in it, which differ from process to process. So a checkpoint holds only how it
 * has changed since the weights were drawn, and nothing where it has not. */
#ifndef ABLATE_ENGINE_UNNAMED_STATE_H
#define ABLATE_ENGINE_UNNAMED_STATE_H

#include "engine/training.h"

typedef struct unnamed_region {
    span memory;
    size_t number; /* 0: the plugin's state; from 1: each of its `host_state` */
    unsigned char *at_first;
} unnamed_region;

typedef struct unnamed_state {
    const training *run;
    unnamed_region *regions;
    size_t count;
} unnamed_state;

/* Takes note of how it all stands now. Tricks that only predict are left out. */
unnamed_state unnamed_state_watch(const training *run);
void unnamed_state_free(unnamed_state *self);

/* Fails, and names the plugin, if one holds something that a checkpoint would miss. */
ablate_status unnamed_state_check(const unnamed_state *self, ablate_error *error);

/* The exclusive or with how it stood, for the caller to free; NULL if nothing has changed. */
unsigned char *unnamed_state_change(const unnamed_state *self, const unnamed_region *region);
void unnamed_state_apply(const unnamed_region *region, const unsigned char *change);

#endif
