/* Kuzushiji-MNIST (Clanuwat and others), arXiv 1812.01718: the "KMNIST Dataset" of CODH, adapted
 * from the "Kuzushiji Dataset" of NIJL and others, doi:10.20676/00000341. */
#include "idx.h"

static const char *const urls[] = {"https://codh.rois.ac.jp/kmnist/dataset/kmnist/",
                                   "http://codh.rois.ac.jp/kmnist/dataset/kmnist/", NULL};

static const ablate_data_file downloads[] = {
    {IDX_TRAIN_IMAGES ".gz", 18165135,
     "sha256:51467d22d8cc72929e2a028a0428f2086b092bb31cfb79c69cc0a90ce135fde4"},
    {IDX_TRAIN_LABELS ".gz", 29497,
     "sha256:e38f9ebcd0f3ebcdec7fc8eabdcdaef93bb0df8ea12bee65224341c8183d8e17"},
    {IDX_TEST_IMAGES ".gz", 3041136,
     "sha256:edd7a857845ad6bb1d0ba43fe7e794d164fe2dce499a1694695a792adfac43c5"},
    {IDX_TEST_LABELS ".gz", 5120,
     "sha256:20bb9a0ef54c7db3efc55a92eef5582c109615df22683c380526788f98e42a1c"},
    {0},
};

/* Only the gzipped files have published checksums. */
static const ablate_data_file unpacked[] = IDX_FILES(NULL, NULL, NULL, NULL);

const idx_source idx_set = {
    .published = {.size = sizeof(ablate_data_source),
                  .folder = "kmnist",
                  .credit = "CODH and NIJL, CC BY-SA 4.0",
                  .urls = urls,
                  .files = unpacked,
                  .downloads = downloads},
    .classes = 10,
    .mean = 0.1918F,
    .deviation = 0.3483F,
};

static const ablate_dataset hooks = {.load = idx_load, .files = idx_files, .source = idx_origin};

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_DATASET(hooks),
    .name = "kmnist",
    .summary = "60,000 + 10,000 cursive Japanese characters of 28 x 28 pixels, in 10 classes",
    .state_size = sizeof(idx_data),
    .destroy = idx_destroy,
};
