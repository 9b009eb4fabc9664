/* Opens a device through the back-end plugin that serves it. */
#ifndef ABLATE_ENGINE_DEVICE_H
#define ABLATE_ENGINE_DEVICE_H

#include "base/text.h"

#include <ablate/ops/sharing.h>

struct registry;

typedef struct device_spec {
    /* "auto" (also NULL), or a back end's name with an optional id: "cpu", "cuda", "cuda:1". */
    const char *name;
    const char *kernels; /* forces a kernel path; NULL: the fastest */
    int32_t threads;     /* 0: all */
} device_spec;

typedef struct device {
    const char *backend_name; /* "cpu", "cuda"; lives as long as the registry */
    const ablate_backend *backend;
    ablate_device *handle;
    const ablate_sharing_ops *sharing; /* NULL: the back end has none */
    ablate_error warning; /* for the user, if "auto" had to pass over a GPU; else empty */
} device;

/* "auto" takes the back end of the highest rank that has a device. An unknown back end or a device
 * that this machine lacks is ABLATE_BAD_INPUT. */
ablate_status device_open(device *self, struct registry *plugins, const device_spec *spec,
                          ablate_error *error);
/* The full names of the devices that "auto" or a back end's bare name stands for, without opening
 * any. None if the back end does not list its devices, or cannot be loaded. */
strings device_list(struct registry *plugins, const char *name);
/* Accepts a zeroed or closed device. */
void device_close(device *self);

#endif
