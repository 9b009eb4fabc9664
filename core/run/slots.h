/* Where trials run: `--device` and `--jobs` become one slot for each worker. */
#ifndef ABLATE_RUN_SLOTS_H
#define ABLATE_RUN_SLOTS_H

#include "plugins/registry.h"

enum { SLOTS_MOST = 256 };

typedef struct slot {
    char *device;        /* "auto", "cpu", "cuda:1" */
    int32_t threads;     /* its share of the CPU; 0: all */
    bool shared;         /* with another slot */
    strings environment; /* NAME=VALUE: what confines an outside program to this slot */
} slot;

typedef struct slot_list {
    slot *items;
    size_t count;
} slot_list;

/* Deals `jobs` slots out over the devices, which commas separate; with 0 jobs, one to each. It
 * checks the names, but not that the machine has such devices. */
ablate_status slots_deal(slot_list *slots, const char *devices, size_t jobs,
                         const registry *plugins, ablate_error *error);
/* Only the check of the names, for devices on another machine. */
ablate_status slots_check_names(const char *devices, const registry *plugins, ablate_error *error);
void slots_free(slot_list *slots);

#endif
