/* What NVIDIA's driver says about the GPUs, through NVML, which is loaded at run time.
 *
 * Anything may be unavailable, in containers above all: a number is then NAN and a text is empty.
 * Every function takes a NULL library and a GPU that was not found, and any thread may call it. */
#ifndef ABLATE_MACHINE_NVML_H
#define ABLATE_MACHINE_NVML_H

#include "base/text.h"

typedef struct nvml nvml;

/* NULL when the machine has no libnvidia-ml.so.1 that starts. Not to be carried across a fork. */
nvml *nvml_open(void);
void nvml_close(nvml *self);

/* Returned by value, for `printf("%s", nvml_driver(library).string)`. */
typedef struct nvml_text {
    char string[96];
} nvml_text;

nvml_text nvml_driver(const nvml *self);
/* Of all the GPUs that the driver shows, whatever CUDA_VISIBLE_DEVICES says. Sorted. */
strings nvml_uuids(const nvml *self);

/* Lives as long as its library. */
typedef struct nvml_gpu {
    const nvml *library;
    void *handle; /* NULL: not found */
} nvml_gpu;

/* By the `uuid` of ablate_device_info, which may be NULL: NVML's numbering is not CUDA's. */
nvml_gpu nvml_find(const nvml *self, const char *uuid);
nvml_text nvml_name(nvml_gpu gpu);

typedef enum nvml_gauge {
    NVML_POWER_LIMIT_W,
    NVML_POWER_W,
    NVML_ENERGY_J,    /* since the driver was loaded; ticks some ten times a second */
    NVML_USE_PERCENT, /* of the recent time in which any kernel ran */
    NVML_CLOCK_MHZ,   /* of the multiprocessors */
    NVML_TEMPERATURE_C,
    NVML_THROTTLE_REASONS, /* for nvml_throttle_of */
    NVML_PCIE_GENERATION,  /* at this moment: an idle link slows down */
    NVML_PCIE_WIDTH,
    NVML_PCIE_MAX_GENERATION,
    NVML_PCIE_MAX_WIDTH,
    NVML_PCIE_REPLAYS, /* these three only grow, so only differences say anything about a job */
    NVML_CORRECTED_ERRORS,
    NVML_UNCORRECTED_ERRORS,
    NVML_PROCESSES, /* that compute on the GPU, this one included; a container may hide others */
    NVML_MEMORY_USED_MIB, /* by all processes, with their contexts */
    NVML_GAUGE_COUNT,
} nvml_gauge;

/* One call to the driver, which can take milliseconds. */
double nvml_read(nvml_gpu gpu, nvml_gauge gauge);

/* Why the clock is held down. A power cap is normal under load; the other two are faults. */
typedef struct nvml_throttle {
    bool power_cap, heat, hardware;
} nvml_throttle;

/* All false for NAN. */
nvml_throttle nvml_throttle_of(double reasons);

#endif
