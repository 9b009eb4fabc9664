/* Measures a machine. See docs/probe.md for the methods and the record. */
#ifndef ABLATE_PROBE_PROBE_H
#define ABLATE_PROBE_PROBE_H

#include "loader/registry.h"
#include "machine/checks.h"

#include <jansson.h>

typedef struct probe_sizes {
    int64_t side;          /* of the matmul; the training has half of it */
    size_t memory_bytes;   /* of a copy within a device */
    size_t transfer_bytes; /* of a copy to or from the host */
    size_t peer_bytes;     /* of a copy or a sum between devices */
    int copies;            /* in one timing */
} probe_sizes;

typedef struct probe_request {
    /* "auto" or a back end's name for all of its devices, or a list: "cuda:0,cuda:1". */
    const char *devices;
    bool left_out[CHECK_COUNT];
    double matmul_s; /* the training's timed trials take half as long in all */
    double burn_s;
    const probe_sizes *sizes; /* NULL: the standard ones */
} probe_request;

/* Fails only if a device cannot be opened: what goes wrong later is in the new record. */
ablate_status probe_measure(json_t **record, registry *plugins, const probe_request *request,
                            ablate_error *error);

#endif
