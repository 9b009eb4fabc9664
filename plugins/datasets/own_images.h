/* What the data sets of users' own images share: the order, the split and the means.
 *
 * The host takes the first rows for `train_limit` and the last for `validation`, while users' files
 * are often sorted by class. So each split gets one fixed order, the same for every seed, in which
 * any stretch has the classes in proportion. */
#ifndef ABLATE_DATASETS_OWN_IMAGES_H
#define ABLATE_DATASETS_OWN_IMAGES_H

#include <ablate/dataset.h>

enum { OWN_MOST_CHANNELS = 16, OWN_MOST_SIDE = 4096, OWN_MOST_CLASSES = 1U << 20U };

/* The start of a plugin's state. Its examples are numbered as given: training, then test. */
typedef struct own_images {
    double test_share; /* options */
    bool shuffle;

    ablate_data_shape shape;
    int64_t count, train_count;
    int64_t *origins; /* for each row, the number of its example */
    int32_t *labels;
    uint8_t *pixels;
    float mean[OWN_MOST_CHANNELS], deviation[OWN_MOST_CHANNELS];
} own_images;

#define OWN_IMAGES_OPTIONS                                                                         \
    {ABLATE_OPTION(own_images, test_share, REAL), .preset = "0.2", .min = 0.001, .max = 0.999,     \
     .help = "Without test images, the share of the images to hold out as such"},                  \
    {                                                                                              \
        ABLATE_OPTION(own_images, shuffle, BOOL),                                                  \
            .preset = "true",                                                                      \
            .help = "Mix the classes evenly, in one fixed order; false keeps the files' order"     \
    }

/* What the plugin found. `name` is a file or folder, for messages. */
typedef struct own_examples {
    const char *name;
    const int32_t *labels;
    int64_t count, train_count;
    int32_t classes, height, width, channels;
} own_examples;

/* Fills in all but the pixels, for which it makes room. */
ablate_status own_images_arrange(own_images *self, const own_examples *found, ablate_data *data,
                                 ablate_error *error);
size_t own_images_bytes_each(const own_images *self);
/* Once the pixels are in: measures the training images, and fills in `data`. */
void own_images_publish(own_images *self, ablate_data *data);
void own_images_destroy(void *state);

/* Adds a line to `data->remarks`. */
__attribute__((format(printf, 2, 3))) void own_remark(ablate_data *data, const char *format, ...);
ablate_status own_out_of_memory(ablate_error *error);

#endif
