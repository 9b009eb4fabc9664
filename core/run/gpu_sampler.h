/* Notes what the machine is in a run's journal, and samples its GPUs into journals/WRITER.gpu.csv.
 *
 * This runs in a worker of its own. So a driver that is slow to start, hangs or crashes holds up no
 * trial, and the runner loads nothing of NVIDIA's. */
#ifndef ABLATE_RUN_GPU_SAMPLER_H
#define ABLATE_RUN_GPU_SAMPLER_H

#include "machine/nvml.h"

#include <jansson.h>

typedef struct gpu_sampler gpu_sampler;

/* The request has "writer", "every_s" (0: NVML is not loaded) and "uuids", which is null for all
 * of the machine's GPUs. What cannot be read or written is left out. */
gpu_sampler *gpu_sampler_start(const char *run_folder, const json_t *request);
/* Takes samples until `socket` can be read. Both accept NULL. */
void gpu_sampler_until_readable(gpu_sampler *self, int socket);
void gpu_sampler_free(gpu_sampler *self);

/* A new object: "samples", and their mean "power_share" of the GPUs' limits, if that is known. */
json_t *gpu_sampler_summarize(const gpu_sampler *self);

/* The journal's fields "host_fingerprint", "driver" and "gpus", as a new object. */
json_t *gpu_sampler_describe_machine(const nvml *library, const strings *uuids);

#endif
