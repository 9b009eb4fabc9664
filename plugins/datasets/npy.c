/* Users' own images and labels, from NumPy's .npy and .npz files. */
#include "npy.h"
#include "own_images.h"

#include <stdlib.h>
#include <string.h>

enum { TRAIN, TEST, SPLITS };
enum { AUTO, CHANNELS_LAST, CHANNELS_FIRST };
enum { HEIGHT, WIDTH, CHANNELS, AXES };

typedef struct npy {
    own_images images;
    const char *train_images, *train_labels, *test_images, *test_labels;
    const char *arrays;
    int layout;
} npy;

static const ablate_option options[] = {
    {ABLATE_OPTION(npy, train_images, PATH),
     .help = "(N, H, W), (N, H, W, C) or (N, C, H, W); from 0 to 255, or from 0 to 1; or an .npz"},
    {ABLATE_OPTION(npy, train_labels, PATH), .preset = "",
     .help = "N classes numbered from 0, names, or one-hot rows; not needed with an .npz"},
    {ABLATE_OPTION(npy, test_images, PATH), .preset = "", .help = "Likewise; optional"},
    {ABLATE_OPTION(npy, test_labels, PATH), .preset = "", .help = "Likewise; optional"},
    {ABLATE_OPTION(npy, arrays, TEXT), .preset = "",
     .help = "In an .npz, the names of these two or four arrays, where they are not plain to see"},
    {ABLATE_OPTION(npy, layout, CHOICE), .preset = "auto",
     .choices = (const char *const[]){"auto", "nhwc", "nchw", NULL},
     .help = "Where the channels are; auto takes the shorter of the second and last axes"},
    OWN_IMAGES_OPTIONS,
    {0},
};

typedef struct split {
    const npy_array *images, *labels;
    int64_t count;
    int64_t sizes[AXES], strides[AXES];
} split;

static ablate_status find_axes(split *self, int layout, ablate_error *error) {
    const npy_array *array = self->images;
    const bool first = array->rank == 4 && (layout == CHANNELS_FIRST ||
                                            (layout == AUTO && array->shape[1] < array->shape[3]));
    const int axes[2][AXES] = {{1, 2, 3}, {2, 3, 1}};
    for (int i = 0; i < AXES; i++) {
        self->sizes[i] = axes[first][i] < array->rank ? array->shape[axes[first][i]] : 1;
        self->strides[i] = array->strides[axes[first][i]];
    }
    self->count = array->shape[0];
    if (array->rank < 3 || array->rank > 4 || self->sizes[CHANNELS] > OWN_MOST_CHANNELS ||
        self->sizes[HEIGHT] > OWN_MOST_SIDE || self->sizes[WIDTH] > OWN_MOST_SIDE) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "%s has the shape %s, but images are (N, H, W), (N, H, W, C) or (N, C, "
                           "H, W), with sides up to %d and up to %d channels",
                           array->path, npy_print_shape(array).string, OWN_MOST_SIDE,
                           OWN_MOST_CHANNELS);
    }
    return ABLATE_OK;
}

static ablate_status check_split(split *self, int layout, ablate_error *error) {
    const npy_array *labels = self->labels;
    if (npy_holds_text(self->images)) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "%s holds text, not images",
                           self->images->path);
    }
    const ablate_status status = find_axes(self, layout, error);
    if (status == ABLATE_OK && (labels->rank > 2 || labels->shape[0] != self->count ||
                                (npy_holds_text(labels) && labels->count != self->count))) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "%s has the shape %s, but the %lld images of %s need a label each",
                           labels->path, npy_print_shape(labels).string, (long long)self->count,
                           self->images->path);
    }
    return status;
}

static void copy_image(uint8_t *to, const split *from, int64_t image, double scale) {
    const npy_array *array = from->images;
    const bool as_they_are = npy_holds_bytes(array);
    for (int64_t y = 0; y < from->sizes[HEIGHT]; y++) {
        for (int64_t x = 0; x < from->sizes[WIDTH]; x++) {
            const int64_t pixel =
                image * array->strides[0] + y * from->strides[HEIGHT] + x * from->strides[WIDTH];
            for (int64_t channel = 0; channel < from->sizes[CHANNELS]; channel++) {
                const int64_t i = pixel + channel * from->strides[CHANNELS];
                *to++ = as_they_are ? array->bytes[i] : npy_pixel_byte(npy_value(array, i), scale);
            }
        }
    }
}

static void copy_images(own_images *images, const split splits[SPLITS],
                        const double scales[SPLITS]) {
    for (int64_t row = 0; row < images->count; row++) {
        const int64_t example = images->origins[row];
        const int which = splits[TEST].images && example >= splits[TRAIN].count ? TEST : TRAIN;
        copy_image(images->pixels + (size_t)row * own_images_bytes_each(images), &splits[which],
                   example - which * splits[TRAIN].count, scales[which]);
    }
}

static ablate_status assemble(npy *self, const split splits[SPLITS], ablate_data *data,
                              ablate_error *error) {
    const split *train = &splits[TRAIN];
    const split *test = &splits[TEST];
    if (test->count && memcmp(train->sizes, test->sizes, sizeof train->sizes) != 0) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "%s has the shape %s, but %s has %s",
                           test->images->path, npy_print_shape(test->images).string,
                           train->images->path, npy_print_shape(train->images).string);
    }
    int32_t *labels = calloc((size_t)(train->count + test->count) + 1, sizeof *labels);
    if (!labels) {
        return own_out_of_memory(error);
    }
    own_examples found = {train->labels->path,
                          labels,
                          train->count + test->count,
                          train->count,
                          .height = (int32_t)train->sizes[HEIGHT],
                          .width = (int32_t)train->sizes[WIDTH],
                          .channels = (int32_t)train->sizes[CHANNELS]};
    double scales[SPLITS] = {1, 1};
    ablate_status status = npy_pixels_scale(scales, train->images, test->images, data, error);
    if (status == ABLATE_OK) {
        status = npy_labels_read(labels, &found.classes, train->labels, test->labels, data, error);
    }
    if (status == ABLATE_OK) {
        status = own_images_arrange(&self->images, &found, data, error);
    }
    free(labels);
    if (status == ABLATE_OK) {
        copy_images(&self->images, splits, scales);
        own_images_publish(&self->images, data);
    }
    return status;
}

static ablate_status load(void *state, const char *folder, ablate_data *data, ablate_error *error) {
    (void)folder;
    npy *self = state;
    const char *const paths[NPY_ROLES] = {self->train_images, self->train_labels, self->test_images,
                                          self->test_labels};
    npy_roles found;
    ablate_status status = npy_roles_find(&found, paths, self->arrays, data, error);
    split splits[SPLITS] = {{found.arrays[TRAIN_IMAGES], found.arrays[TRAIN_LABELS]},
                            {found.arrays[TEST_IMAGES], found.arrays[TEST_LABELS]}};
    for (int i = 0; i < SPLITS && (i == TRAIN || splits[i].images) && status == ABLATE_OK; i++) {
        status = check_split(&splits[i], self->layout, error);
    }
    if (status == ABLATE_OK) {
        status = assemble(self, splits, data, error);
    }
    npy_roles_free(&found);
    return status;
}

static void files(const void *state, const char *folder,
                  void (*visit)(void *visitor, const char *path), void *visitor) {
    (void)folder;
    const npy *self = state;
    const char *const paths[NPY_ROLES] = {self->train_images, self->train_labels, self->test_images,
                                          self->test_labels};
    for (size_t i = 0; i < NPY_ROLES; i++) {
        if (paths[i][0]) {
            visit(visitor, paths[i]);
        }
    }
}

static bool lacks_labels(const char *images, const char *labels) {
    const char *ending = strrchr(images, '.');
    return !labels[0] && ending && strcmp(ending, ".npy") == 0;
}

static ablate_status check(const void *state, ablate_error *error) {
    const npy *self = state;
    if (!self->train_images[0] || lacks_labels(self->train_images, self->train_labels) ||
        lacks_labels(self->test_images, self->test_labels) ||
        (self->test_labels[0] && !self->test_images[0])) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "npy needs train_images and train_labels, and both or neither of "
                           "test_images and test_labels; an .npz archive can stand for both");
    }
    return ABLATE_OK;
}

static const ablate_dataset hooks = {.load = load, .files = files};

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_DATASET(hooks),
    .name = "npy",
    .summary = "Your own images and labels, from NumPy .npy or .npz files",
    .options = options,
    .state_size = sizeof(npy),
    .check = check,
    .destroy = own_images_destroy,
};
