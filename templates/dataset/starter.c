/* A data set: noisy stripes, whose period is the class. To read files instead, look for them in
 * `folder` or take a PATH option, and name them in the `files` hook of <ablate/dataset.h>. */
#include <ablate/dataset.h>
#include <ablate/random.h>

#include <stdlib.h>

enum { TRAIN = 2000, TEST = 1000, SIDE = 16, IMAGE = SIDE * SIDE, CLASSES = 4 };

typedef struct dataset {
    double signal;   /* the host fills in the options */
    uint8_t *pixels; /* [image][y][x][channel] */
    int32_t labels[TRAIN + TEST];
} dataset;

static const ablate_option options[] = {
    {ABLATE_OPTION(dataset, signal, REAL), .preset = "0.12", .min = 0, .max = 1,
     .help = "The stripes' share of each pixel; the rest is noise"},
    {0},
};

static ablate_status load(void *state, const char *folder, ablate_data *data, ablate_error *error) {
    (void)folder;
    dataset *self = state;
    self->pixels = calloc(TRAIN + TEST, IMAGE);
    if (!self->pixels) {
        return ablate_fail(error, ABLATE_FAILED, "out of memory");
    }
    const ablate_key key = ablate_random_key(0, "starter");
    for (int image = 0; image < TRAIN + TEST; image++) {
        self->labels[image] = image % CLASSES;
        for (int i = image * IMAGE; i < (image + 1) * IMAGE; i++) {
            const int stripe = i % IMAGE / SIDE / (self->labels[image] + 1) % 2;
            const double noise = ablate_random_uniform(key, i);
            self->pixels[i] = (uint8_t)(255 * (self->signal * stripe + (1 - self->signal) * noise));
        }
    }

    static const float mean[] = {0.5F}; /* of byte / 255, for each channel */
    static const float deviation[] = {0.25F};
    *data->shape = (ablate_data_shape){.kind = ABLATE_DATA_IMAGES,
                                       .classes = CLASSES,
                                       .height = SIDE,
                                       .width = SIDE,
                                       .channels = 1,
                                       .mean = mean,
                                       .deviation = deviation};
    *data->train = (ablate_split){TRAIN, self->pixels, self->labels};
    *data->test = (ablate_split){TEST, self->pixels + TRAIN * IMAGE, self->labels + TRAIN};
    return ABLATE_OK;
}

static void destroy(void *state) {
    const dataset *self = state;
    free(self->pixels);
}

static const ablate_dataset hooks = {.load = load};

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_DATASET(hooks),
    .name = "starter",
    .summary = "Made-up stripes in noise",
    .options = options,
    .state_size = sizeof(dataset),
    .destroy = destroy,
};
