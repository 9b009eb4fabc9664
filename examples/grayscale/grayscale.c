/* A trick with a CUDA kernel of its own: it takes the colour out of some of the training images.
 * On the CPU the same function runs in a plain loop. */
#include "grayscale.h"

#include <ablate/trick.h>

typedef struct grayscale {
    double chance;
} grayscale;

static const ablate_option options[] = {
    {ABLATE_OPTION(grayscale, chance, REAL), .preset = "0.1", .min = 0, .max = 1,
     .help = "How likely an image is to turn gray"},
    {0},
};

static ablate_status setup(void *state, ablate_trial *trial, ablate_error *error) {
    (void)state;
    return ablate_need_images(trial, error);
}

static void turn_gray(void *state, ablate_trial *trial, ablate_batch *batch) {
    const grayscale *self = state;
    const int64_t *shape = batch->inputs.shape;
    const gray_job job = {
        .inputs = batch->inputs.data,
        .pixels = shape[0] * shape[1] * shape[2],
        .pixels_per_image = shape[1] * shape[2],
        .channels = shape[3],
        .key = ablate_random_bits(ablate_random_key(trial->seed, "grayscale"), trial->step),
        .chance = (float)self->chance,
    };
    void *stream = trial->backend->cuda_stream(trial->device);
    if (!stream) { /* the tensors are plain host memory */
        for (int64_t pixel = 0; pixel < job.pixels; pixel++) {
            gray_pixel(job, pixel);
        }
        return;
    }
    const char *failure = gray_launch(job, stream);
    if (failure) {
        trial->host->fail(trial, failure);
    }
}

static const ablate_trick hooks = {.setup = setup, .on_inputs = turn_gray};

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_TRICK(hooks),
    .name = "grayscale",
    .summary = "Averages the channels of some of the training images",
    .options = options,
    .state_size = sizeof(grayscale),
};
