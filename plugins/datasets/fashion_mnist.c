/* Fashion-MNIST (Xiao, Rasul and Vollgraf of Zalando Research), arXiv 1708.07747. */
#include "idx.h"

static const idx_source source = {
    .folders = (const char *const[]){"fashion-mnist", "fashion_mnist",
                                     "/usr/share/datasets/fashion-mnist", NULL},
    .remedy = "Install the Debian package dataset-fashion-mnist, or put the four idx files from "
              "https://github.com/zalandoresearch/fashion-mnist there",
    .classes = 10,
    .mean = 0.2860F,
    .deviation = 0.3530F,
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
    .name = "fashion_mnist",
    .summary = "60,000 + 10,000 grey photos of clothes of 28 x 28 pixels, in 10 classes",
    .state_size = sizeof(idx_data),
    .destroy = idx_destroy,
};
