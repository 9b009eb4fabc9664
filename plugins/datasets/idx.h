/* Grey images in MNIST's four idx files, each plain or gzipped. */
#ifndef ABLATE_DATASETS_IDX_H
#define ABLATE_DATASETS_IDX_H

#include <ablate/dataset.h>

#define IDX_TRAIN_IMAGES "train-images-idx3-ubyte"
#define IDX_TRAIN_LABELS "train-labels-idx1-ubyte"
#define IDX_TEST_IMAGES "t10k-images-idx3-ubyte"
#define IDX_TEST_LABELS "t10k-labels-idx1-ubyte"

/* The table of 60,000 + 10,000 images of 28 x 28 pixels, from the unpacked files' checksums. */
#define IDX_FILES(train_images, train_labels, test_images, test_labels)                            \
    {                                                                                              \
        {IDX_TRAIN_IMAGES, 47040016, train_images, IDX_TRAIN_IMAGES ".gz"},                        \
            {IDX_TRAIN_LABELS, 60008, train_labels, IDX_TRAIN_LABELS ".gz"},                       \
            {IDX_TEST_IMAGES, 7840016, test_images, IDX_TEST_IMAGES ".gz"},                        \
            {IDX_TEST_LABELS, 10008, test_labels, IDX_TEST_LABELS ".gz"}, {                        \
            0                                                                                      \
        }                                                                                          \
    }

typedef struct idx_source {
    ablate_data_source published;
    /* Where to look if the published folder lacks the training images; ends with NULL, or is NULL.
     * Relative ones lie in the user's data folder. */
    const char *const *other_folders;
    int32_t classes;
    float mean, deviation;
} idx_source;

/* Each plugin that is built with idx.c defines this, and has these as its state and hooks. */
extern const idx_source idx_set;

typedef struct idx_data {
    uint8_t *pixels[2]; /* training, test */
    int32_t *labels[2];
} idx_data;

ablate_status idx_load(void *state, const char *folder, ablate_data *data, ablate_error *error);
void idx_files(const void *state, const char *folder,
               void (*visit)(void *visitor, const char *path), void *visitor);
const ablate_data_source *idx_origin(const void *state);
void idx_destroy(void *state);

#endif
