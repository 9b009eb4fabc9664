/* MNIST (LeCun, Cortes and Burges). */
#include "idx.h"

static const char *const urls[] = {"https://ossci-datasets.s3.amazonaws.com/mnist/",
                                   "https://storage.googleapis.com/cvdf-datasets/mnist/", NULL};

static const ablate_data_file downloads[] = {
    {IDX_TRAIN_IMAGES ".gz", 9912422,
     "sha256:440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609"},
    {IDX_TRAIN_LABELS ".gz", 28881,
     "sha256:3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c"},
    {IDX_TEST_IMAGES ".gz", 1648877,
     "sha256:8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6"},
    {IDX_TEST_LABELS ".gz", 4542,
     "sha256:f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6"},
    {0},
};

static const ablate_data_file unpacked[] =
    IDX_FILES("sha256:ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
              "sha256:65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
              "sha256:0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
              "sha256:ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2");

const idx_source idx_set = {
    .published = {.size = sizeof(ablate_data_source),
                  .folder = "mnist",
                  .credit = "LeCun, Cortes and Burges",
                  .urls = urls,
                  .files = unpacked,
                  .downloads = downloads},
    .classes = 10,
    .mean = 0.1307F,
    .deviation = 0.3081F,
};

static const ablate_dataset hooks = {.load = idx_load, .files = idx_files, .source = idx_origin};

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_DATASET(hooks),
    .name = "mnist",
    .summary = "60,000 + 10,000 handwritten digits of 28 x 28 pixels, in 10 classes",
    .state_size = sizeof(idx_data),
    .destroy = idx_destroy,
};
