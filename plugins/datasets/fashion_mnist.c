/* Fashion-MNIST (Xiao, Rasul and Vollgraf of Zalando Research), arXiv 1708.07747. */
#include "idx_images.h"

const idx_source *const idx_set = &idx_fashion_mnist;

static const ablate_dataset hooks = {
    .load = idx_load, .files = idx_files, .source = idx_origin, .outline = idx_outline};

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_DATASET(hooks),
    .name = "fashion_mnist",
    .summary = "60,000 + 10,000 grey photos of clothes of 28 x 28 pixels, in 10 classes",
    .state_size = sizeof(idx_data),
    .destroy = idx_destroy,
};
