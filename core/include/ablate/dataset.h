/* Data sets: plugins that read examples into host memory. The host applies `train_limit`,
 * `test_limit` and `validation`, moves the examples to the device once, and keeps the labels of
 * test and validation examples from the learner. */
#ifndef ABLATE_DATASET_H
#define ABLATE_DATASET_H

#include <ablate/plugin.h>

/* The kind decides which fields of the shape hold, and how the host makes batches. A model
 * refuses, in its setup, a kind that it does not know. */
typedef enum ablate_data_kind {
    ABLATE_DATA_IMAGES = 1, /* bytes [count][height][width][channels], a class each */
} ablate_data_kind;

typedef struct ablate_data_shape {
    ablate_data_kind kind;
    int32_t classes;
    int32_t height, width, channels;
    const float *mean, *deviation; /* per channel, of byte / 255 */
} ablate_data_shape;

typedef struct ablate_split {
    int64_t count;
    const void *inputs;
    const int32_t *labels;
} ablate_split;

/* The host allocates these zeroed and the plugin fills them in, with memory that it owns until its
 * `destroy`. */
typedef struct ablate_data {
    ablate_data_shape *shape;
    ablate_split *train;
    ablate_split *test;
} ablate_data;

typedef struct ablate_dataset {
    /* `folder` is the user's data folder. Missing or damaged files are ABLATE_BAD_INPUT. It may run
     * on a thread of its own while the device starts. */
    ablate_status (*load)(void *state, const char *folder, ablate_data *data, ablate_error *error);
    /* Calls `visit` with the path of each file that `load` would read, without reading any, so that
     * results from different data are never pooled. */
    void (*files)(const void *state, const char *folder,
                  void (*visit)(void *visitor, const char *path), void *visitor);
} ablate_dataset;

#define ABLATE_DATASET(table) ABLATE_PLUGIN_OF(ABLATE_KIND_DATASET, table)

#endif
