/* Fashion-MNIST (Xiao, Rasul and Vollgraf of Zalando Research), arXiv 1708.07747. */
#include "idx.h"

static const char *const urls[] = {
    "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",
    "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/", NULL};

static const ablate_data_file downloads[] = {
    {IDX_TRAIN_IMAGES ".gz", 26421880,
     "sha256:3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84"},
    {IDX_TRAIN_LABELS ".gz", 29515,
     "sha256:a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845"},
    {IDX_TEST_IMAGES ".gz", 4422102,
     "sha256:346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073"},
    {IDX_TEST_LABELS ".gz", 5148,
     "sha256:67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5"},
    {0},
};

static const ablate_data_file unpacked[] =
    IDX_FILES("sha256:c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888",
              "sha256:bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9",
              "sha256:5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b",
              "sha256:0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34");

const idx_source idx_set = {
    .published = {.size = sizeof(ablate_data_source),
                  .folder = "fashion-mnist",
                  .credit = "Xiao, Rasul and Vollgraf",
                  .urls = urls,
                  .files = unpacked,
                  .downloads = downloads},
    .other_folders =
        (const char *const[]){"fashion_mnist", "/usr/share/datasets/fashion-mnist", NULL},
    .classes = 10,
    .mean = 0.2860F,
    .deviation = 0.3530F,
};

static const ablate_dataset hooks = {.load = idx_load, .files = idx_files, .source = idx_origin};

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_DATASET(hooks),
    .name = "fashion_mnist",
    .summary = "60,000 + 10,000 grey photos of clothes of 28 x 28 pixels, in 10 classes",
    .state_size = sizeof(idx_data),
    .destroy = idx_destroy,
};
