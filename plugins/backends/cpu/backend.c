/* The CPU back end: every op in fp32, on OpenBLAS. Other back ends are tested against it. */
#include "device.h"
#include "families.h"
#include "processor_name.h"

#include <ablate/cores.h>

#include <stdlib.h>
#include <string.h>

enum {
    MAX_THREADS = 64,               /* as many callers at once as OpenBLAS has buffers for */
    CACHE_BYTES = 64 * 1024 * 1024, /* what a cold timing overwrites first */
};

static void close_device(ablate_device *device) {
    if (device) {
        cpu_pool_destroy(device->pool);
        cpu_release(device, device->scratch.memory);
        cpu_release(device, device->results.memory);
        free(device);
    }
}

static ablate_status open_device(ablate_device **opened, const ablate_device_request *request,
                                 ablate_error *error) {
    static const char kernels[] = "openblas";
    if (request->id && strcmp(request->id, "0") != 0) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "there is no device cpu:%s; write cpu",
                           request->id);
    }
    if (request->kernels && strcmp(request->kernels, kernels) != 0) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "the CPU has no kernels '%s', only '%s'",
                           request->kernels, kernels);
    }
    ablate_device *device = calloc(1, sizeof *device);
    if (!device) {
        return ablate_fail(error, ABLATE_FAILED, "out of memory");
    }
    const int threads =
        (int)cpu_min(request->threads > 0 ? request->threads : ablate_usable_cores(), MAX_THREADS);
    device->threads = threads;
    device->pool = cpu_pool_create(threads);
    if (!device->pool) {
        close_device(device);
        return ablate_fail(error, ABLATE_FAILED, "cannot start %d threads", threads);
    }
    processor_name_read(device->name, "/proc/cpuinfo");
    device->info = (ablate_device_info){.name = device->name, .kernels = kernels};
    *opened = device;
    return ABLATE_OK;
}

static const ablate_device_info *describe(ablate_device *device) {
    return &device->info;
}

static void copy(ablate_device *device, void *to, const void *from, size_t bytes) {
    (void)device;
    if (bytes) {
        memcpy(to, from, bytes);
    }
}

static void zero(ablate_device *device, void *memory, size_t bytes) {
    (void)device;
    if (bytes) {
        memset(memory, 0, bytes);
    }
}

static ablate_status report(ablate_device *device, ablate_error *error) {
    if (device->status != ABLATE_OK) {
        *error = device->error;
    }
    return device->status;
}

static double time_work(ablate_device *device, void (*work)(void *argument), void *argument,
                        bool cold) {
    /* One store to each line: a large memset would go around the cache. */
    volatile char *sweep = cold ? cpu_reserve(device, &device->scratch, CACHE_BYTES) : NULL;
    for (size_t i = 0; sweep && i < CACHE_BYTES; i += 64) {
        sweep[i] = 0;
    }
    const double start = cpu_seconds();
    work(argument);
    return cpu_seconds() - start;
}

static const void *find_family(ablate_device *device, const char *name, uint32_t revision) {
    (void)device;
    static const struct {
        const char *name;
        uint32_t revision;
        const void *table;
    } families[] = {
        {ABLATE_TENSOR_OPS, ABLATE_TENSOR_OPS_REVISION, &cpu_tensor_ops},
        {ABLATE_LINALG_OPS, ABLATE_LINALG_OPS_REVISION, &cpu_linalg_ops},
        {ABLATE_REPLICA_OPS, ABLATE_REPLICA_OPS_REVISION, &cpu_replica_ops},
        {ABLATE_IMAGE_OPS, ABLATE_IMAGE_OPS_REVISION, &cpu_image_ops},
        {ABLATE_GRAPH_OPS, ABLATE_GRAPH_OPS_REVISION, &cpu_graph_ops},
        {ABLATE_CONVNET_OPS, ABLATE_CONVNET_OPS_REVISION, &cpu_convnet_ops},
        {ABLATE_LADDER_OPS, ABLATE_LADDER_OPS_REVISION, &cpu_ladder_ops},
        {ABLATE_TRANSFORMER_OPS, ABLATE_TRANSFORMER_OPS_REVISION, &cpu_transformer_ops},
    };
    for (size_t i = 0; i < sizeof families / sizeof *families; i++) {
        if (strcmp(name, families[i].name) == 0 && revision <= families[i].revision) {
            return families[i].table;
        }
    }
    return NULL;
}

static void *no_stream(ablate_device *device) {
    (void)device;
    return NULL;
}

static const ablate_backend backend = {
    .rank = 0,
    .open = open_device,
    .close = close_device,
    .info = describe,
    .allocate = cpu_allocate,
    .release = cpu_release,
    .upload = copy,
    .download = copy,
    .zero = zero,
    .wait = report,
    .time = time_work,
    .family = find_family,
    .cuda_stream = no_stream,
};

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_BACKEND(backend),
    .name = "cpu",
    .summary = "Every op in fp32, on OpenBLAS",
};
