/* Kuzushiji-MNIST (Clanuwat and others), arXiv 1812.01718: the "KMNIST Dataset" of CODH, adapted
 * from the "Kuzushiji Dataset" of NIJL and others, doi:10.20676/00000341. */
#include "idx_images.h"

const idx_source *const idx_set = &idx_kmnist;

static const ablate_dataset hooks = {
    .load = idx_load, .files = idx_files, .source = idx_origin, .outline = idx_outline};

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_DATASET(hooks),
    .name = "kmnist",
    .summary = "60,000 + 10,000 cursive Japanese characters of 28 x 28 pixels, in 10 classes",
    .state_size = sizeof(idx_data),
    .destroy = idx_destroy,
};
