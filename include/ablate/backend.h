/* Back ends: a device's memory, its queue of work, and its families of ops.
 *
 * Ops run in the order of their calls, and may return before they have run. They return nothing:
 * the first failure sticks to the device, and `wait` reports it. One thread uses a device at a
 * time. The same build, device and calls give the same bits. */
#ifndef ABLATE_BACKEND_H
#define ABLATE_BACKEND_H

#include <ablate/plugin.h>

typedef struct ablate_device ablate_device;

enum { ABLATE_DEVICE_ID_BYTES = 128 };

typedef struct ablate_device_request {
    const char *id;      /* what follows the colon in `cuda:1`; NULL: the first device */
    const char *kernels; /* forces a kernel path by name; NULL: the fastest that the device has */
    int32_t threads;     /* CPU threads that the device may use; 0: all */
} ablate_device_request;

/* The strings live as long as the device. */
typedef struct ablate_device_info {
    const char *name;    /* "NVIDIA H100 80GB HBM3" */
    const char *kernels; /* the kernel path in use */
    uint64_t peak_bytes; /* the most memory held so far, the back end's own scratch included */
    const char *uuid;    /* "GPU-8f6e...", as nvidia-smi -L prints it; NULL: it has none */
} ablate_device_info;

typedef struct ablate_backend {
    /* `--device auto` tries back ends from the highest rank down. */
    int32_t rank;

    /* ABLATE_BAD_INPUT when this machine has no such device. */
    ablate_status (*open)(ablate_device **device, const ablate_device_request *request,
                          ablate_error *error);
    void (*close)(ablate_device *device);
    const ablate_device_info *(*info)(ablate_device *device);

    /* Uninitialised and aligned to 256 bytes. ABLATE_BAD_INPUT when the device is too small. */
    ablate_status (*allocate)(ablate_device *device, void **memory, size_t bytes,
                              ablate_error *error);
    void (*release)(ablate_device *device, void *memory);

    /* The host's bytes may be reused at once. An upload of up to 1 MiB does not wait. */
    void (*upload)(ablate_device *device, void *to, const void *host, size_t bytes);
    /* Waits for all earlier ops. */
    void (*download)(ablate_device *device, void *host, const void *from, size_t bytes);
    void (*zero)(ablate_device *device, void *memory, size_t bytes);
    /* Waits for all earlier ops, and reports the first failure, after which the device is lost. */
    ablate_status (*wait)(ablate_device *device, ablate_error *error);

    /* The seconds that the device spends on the ops that `work` enqueues, without the host's time
     * to enqueue them. With `cold`, the device's cache is emptied first. For benchmarks. */
    double (*time)(ablate_device *device, void (*work)(void *argument), void *argument, bool cold);

    /* A table from <ablate/ops/...>, or NULL when the back end has none of that revision or a
     * later one. A later revision only appends. */
    const void *(*family)(ablate_device *device, const char *name, uint32_t revision);

    /* The cudaStream_t on which a plugin may launch kernels of its own. NULL on the CPU, where
     * tensors are plain host memory and every op has finished when it returns. */
    void *(*cuda_stream)(ablate_device *device);

    /* Writes the id of one of the visible devices, counted from 0, and returns false after the
     * last. It needs no open device. An id has no comma, and should mean the same device in another
     * process, even once others have failed. NULL: the back end has just one device. */
    bool (*visible_id)(char id[ABLATE_DEVICE_ID_BYTES], int32_t index);

    /* Pinned host memory, to be filled and given to the next `upload`, which then copies nothing on
     * the host. The hook, or its result if `bytes` are too many, may be NULL. */
    void *(*stage)(ablate_device *device, size_t bytes);

    /* Whether the machine seems to have such a device, usable or not. If so, `--device auto` tells
     * the user why `open` failed before it takes a slower back end. It needs no open device. */
    bool (*is_present)(void);
} ablate_backend;

#define ABLATE_BACKEND(table) ABLATE_PLUGIN_OF(ABLATE_KIND_BACKEND, table)

#endif
