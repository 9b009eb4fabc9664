/* MNIST (LeCun, Cortes and Burges). */
#include "idx_images.h"

const idx_source *const idx_set = &idx_mnist;

static const ablate_dataset hooks = {
    .load = idx_load, .files = idx_files, .source = idx_origin, .outline = idx_outline};

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_DATASET(hooks),
    .name = "mnist",
    .summary = "60,000 + 10,000 handwritten digits of 28 x 28 pixels, in 10 classes",
    .state_size = sizeof(idx_data),
    .destroy = idx_destroy,
};
