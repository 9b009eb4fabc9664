/* MNIST (LeCun, Cortes and Burges). */
#include "idx.h"

static const idx_source source = {
    .folders = (const char *const[]){"mnist", NULL},
    .remedy = "Put the four idx files from https://ossci-datasets.s3.amazonaws.com/mnist/ there, "
              "or set ABLATE_DATA to the folder that holds mnist/",
    .classes = 10,
    .mean = 0.1307F,
    .deviation = 0.3081F,
};

static ablate_status load(void *state, const char *folder, ablate_data *data, ablate_error *error) {
    return idx_load(state, &source, folder, data, error);
}

static void files(const void *state, const char *folder,
                  void (*visit)(void *visitor, const char *path), void *visitor) {
    (void)state;
    idx_files(&source, folder, visit, visitor);
}

static const ablate_dataset hooks = {.load = load, .files = files};

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_DATASET(hooks),
    .name = "mnist",
    .summary = "60,000 + 10,000 handwritten digits of 28 x 28 pixels, in 10 classes",
    .state_size = sizeof(idx_data),
    .destroy = idx_destroy,
};
