/* The work for one pixel, which the CPU's loop and the GPU's kernel share. */
#ifndef GRAYSCALE_H
#define GRAYSCALE_H

#include <ablate/random.h>

typedef struct gray_job {
    float *inputs; /* [images][pixels_per_image][channels], on the device */
    int64_t pixels, pixels_per_image, channels;
    ablate_key key;
    float chance;
} gray_job;

ABLATE_ANYWHERE static inline void gray_pixel(gray_job job, int64_t pixel) {
    if (ablate_random_uniform(job.key, (uint64_t)(pixel / job.pixels_per_image)) >= job.chance) {
        return;
    }
    float *values = job.inputs + pixel * job.channels;
    float sum = 0;
    for (int64_t channel = 0; channel < job.channels; channel++) {
        sum += values[channel];
    }
    for (int64_t channel = 0; channel < job.channels; channel++) {
        values[channel] = sum / (float)job.channels;
    }
}

/* Enqueues the job on a cudaStream_t. Returns NULL, or why it could not. */
#ifdef __cplusplus
extern "C" const char *gray_launch(gray_job job, void *stream);
#else
const char *gray_launch(gray_job job, void *stream);
#endif

#endif
