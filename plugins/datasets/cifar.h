/* 50,000 + 10,000 colour images in CIFAR's binary records. */
#ifndef ABLATE_DATASETS_CIFAR_H
#define ABLATE_DATASETS_CIFAR_H

#include <ablate/dataset.h>

typedef struct cifar_format {
    /* Its files hold the training images and then the test images, in multiples of 10,000. */
    const ablate_data_source *source;
    size_t labels, label; /* how many a record has, and which of them to use */
    int32_t classes;
    const float *mean, *deviation;
} cifar_format;

/* The start of a plugin's state. */
typedef struct cifar_data {
    uint8_t *pixels;
    int32_t *labels;
} cifar_data;

ablate_status cifar_load(cifar_data *self, const cifar_format *format, const char *folder,
                         ablate_data *data, ablate_error *error);
/* Returns true. */
bool cifar_outline(ablate_data_shape *shape, int32_t classes);
void cifar_destroy(void *state);

/* For `ablate_data_form`. */
#define CIFAR_PYTHON "the Python version"
bool cifar10_from_python(uint8_t *to, size_t to_bytes, const uint8_t *from, size_t bytes);
bool cifar100_from_python(uint8_t *to, size_t to_bytes, const uint8_t *from, size_t bytes);

#endif
