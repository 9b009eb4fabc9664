/* Finds the factor that turns an array of pixel values into bytes. */
#ifndef ABLATE_DATASETS_NPY_PIXELS_H
#define ABLATE_DATASETS_NPY_PIXELS_H

#include "npy_file.h"

#include <ablate/dataset.h>

#include <math.h>

/* Gives a factor for the training images and one for the test images, which may be NULL. Values
 * that bytes cannot hold faithfully, such as standardised ones, are ABLATE_BAD_INPUT. */
ablate_status npy_pixels_scale(double scales[2], const npy_array *train, const npy_array *test,
                               ablate_data *data, ablate_error *error);

static inline bool npy_holds_bytes(const npy_array *array) {
    return array->kind == 'u' && array->size == 1;
}

static inline uint8_t npy_pixel_byte(double value, double scale) {
    const double level = value * scale;
    return level < 0 ? 0 : (uint8_t)lrint(level > 255 ? 255 : level);
}

#endif
