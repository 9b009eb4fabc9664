/* Telling one machine from another. */
#ifndef ABLATE_MACHINE_HOST_H
#define ABLATE_MACHINE_HOST_H

#include "machine/nvml.h"

typedef struct host_fingerprint {
    char hex[13];
    /* How many GPUs went into it. With one it names a card, since a container may hide the rest. */
    int gpus;
} host_fingerprint;

/* A hash of the sorted UUIDs of the GPUs, which outlast a container's name. Without any, a hash of
 * the system's machine id and host name. `library` may be NULL. */
host_fingerprint host_fingerprint_of(const nvml *library);

/* Whether NVIDIA's driver shows a GPU, and CUDA_VISIBLE_DEVICES does not hide them all. */
bool host_has_gpu(void);

#endif
