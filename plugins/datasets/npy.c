/* Users' own images and labels, from NumPy's .npy files. */
#include "npy_file.h"
#include "own_images.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { TRAIN, TEST, SPLITS };
enum { AUTO, CHANNELS_LAST, CHANNELS_FIRST };
enum { HEIGHT, WIDTH, CHANNELS, AXES };

typedef struct npy {
    own_images images;
    const char *train_images, *train_labels, *test_images, *test_labels;
    int layout;
} npy;

static const ablate_option options[] = {
    {ABLATE_OPTION(npy, train_images, PATH),
     .help = "(N, H, W), (N, H, W, C) or (N, C, H, W); from 0 to 255, or from 0 to 1"},
    {ABLATE_OPTION(npy, train_labels, PATH), .help = "N classes numbered from 0, or one-hot rows"},
    {ABLATE_OPTION(npy, test_images, PATH), .preset = "", .help = "Likewise; optional"},
    {ABLATE_OPTION(npy, test_labels, PATH), .preset = "", .help = "Likewise; optional"},
    {ABLATE_OPTION(npy, layout, CHOICE), .preset = "auto",
     .choices = (const char *const[]){"auto", "nhwc", "nchw", NULL},
     .help = "Where the channels are; auto takes the shorter of the second and last axes"},
    OWN_IMAGES_OPTIONS,
    {0},
};

typedef struct split {
    npy_array images, labels;
    int64_t count;
    int64_t sizes[AXES], strides[AXES];
    double largest; /* pixel value */
} split;

static ablate_status find_axes(split *self, int layout, ablate_error *error) {
    const npy_array *array = &self->images;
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

static bool holds_bytes(const npy_array *array) {
    return array->kind == 'u' && array->size == 1;
}

static ablate_status check_pixels(split *self, ablate_error *error) {
    const npy_array *array = &self->images;
    self->largest = holds_bytes(array) ? 255 : 0;
    for (int64_t i = 0; i < array->count && !holds_bytes(array); i++) {
        const double value = npy_value(array, i);
        if (!(value >= 0 && value <= 255)) {
            return ablate_fail(error, ABLATE_BAD_INPUT,
                               "%s: image %lld has the value %g, but pixels run from 0 to 255, or "
                               "from 0 to 1; leave standardising to the trainer",
                               array->path, (long long)(i / array->strides[0] % self->count),
                               value);
        }
        self->largest = value > self->largest ? value : self->largest;
    }
    return ABLATE_OK;
}

static ablate_status read_split(split *self, const char *images, const char *labels, int layout,
                                ablate_error *error) {
    ablate_status status = npy_read(&self->images, images, error);
    if (status == ABLATE_OK) {
        status = find_axes(self, layout, error);
    }
    if (status == ABLATE_OK) {
        status = npy_read(&self->labels, labels, error);
    }
    if (status != ABLATE_OK) {
        return status;
    }
    if (self->labels.rank > 2 || self->labels.shape[0] != self->count) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "%s has the shape %s, but the %lld images of %s need a label each",
                           labels, npy_print_shape(&self->labels).string, (long long)self->count,
                           images);
    }
    return check_pixels(self, error);
}

/* NaN unless the row is all zeros but for a single one. */
static double find_hot(const npy_array *labels, int64_t row) {
    double hot = NAN;
    for (int64_t i = 0; i < labels->shape[1]; i++) {
        const double value = npy_value(labels, row * labels->strides[0] + i * labels->strides[1]);
        if (value != 0 && (value != 1 || !isnan(hot))) {
            return NAN;
        }
        hot = value == 1 ? (double)i : hot;
    }
    return hot;
}

static ablate_status read_labels(int32_t *labels, int32_t *classes, const split *self,
                                 ablate_error *error) {
    const npy_array *array = &self->labels;
    const bool one_hot = array->count > self->count;
    for (int64_t row = 0; row < self->count; row++) {
        const double label = one_hot ? find_hot(array, row) : npy_value(array, row);
        if (one_hot && isnan(label)) {
            return ablate_fail(error, ABLATE_BAD_INPUT, "%s: row %lld is not one-hot", array->path,
                               (long long)row);
        }
        if (!(label >= 0 && label < OWN_MOST_CLASSES && label == floor(label))) {
            return ablate_fail(
                error, ABLATE_BAD_INPUT,
                "%s: image %lld has the label %g, but classes are numbered 0, 1, 2...", array->path,
                (long long)row, label);
        }
        labels[row] = (int32_t)label;
        *classes = labels[row] < *classes ? *classes : labels[row] + 1;
    }
    return ABLATE_OK;
}

static void copy_image(uint8_t *to, const split *from, int64_t image, double scale) {
    const npy_array *array = &from->images;
    const bool as_they_are = holds_bytes(array);
    for (int64_t y = 0; y < from->sizes[HEIGHT]; y++) {
        for (int64_t x = 0; x < from->sizes[WIDTH]; x++) {
            const int64_t pixel =
                image * array->strides[0] + y * from->strides[HEIGHT] + x * from->strides[WIDTH];
            for (int64_t channel = 0; channel < from->sizes[CHANNELS]; channel++) {
                const int64_t i = pixel + channel * from->strides[CHANNELS];
                *to++ = as_they_are ? array->bytes[i] : (uint8_t)lrint(npy_value(array, i) * scale);
            }
        }
    }
}

/* Both splits are scaled alike, unless only one of them is made of fractions. */
static double scale_of(const split splits[SPLITS], int which) {
    const split *other = &splits[!which];
    const bool alike = other->count && other->images.kind == splits[which].images.kind;
    return splits[which].largest <= 1 && (!alike || other->largest <= 1) ? 255 : 1;
}

static void copy_images(own_images *images, const split splits[SPLITS], ablate_data *data) {
    const double scales[SPLITS] = {scale_of(splits, TRAIN), scale_of(splits, TEST)};
    if (scales[TRAIN] > 1) {
        own_remark(data, "the values run from 0 to 1, and are rounded to 256 levels");
    }
    for (int64_t row = 0; row < images->count; row++) {
        const int64_t example = images->origins[row];
        const int which = example < splits[TRAIN].count ? TRAIN : TEST;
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
                           self->test_images, npy_print_shape(&test->images).string,
                           self->train_images, npy_print_shape(&train->images).string);
    }
    int32_t *labels = calloc((size_t)(train->count + test->count), sizeof *labels);
    if (!labels) {
        return own_out_of_memory(error);
    }
    own_examples found = {self->train_labels,
                          labels,
                          train->count + test->count,
                          train->count,
                          .height = (int32_t)train->sizes[HEIGHT],
                          .width = (int32_t)train->sizes[WIDTH],
                          .channels = (int32_t)train->sizes[CHANNELS]};
    ablate_status status = read_labels(labels, &found.classes, train, error);
    int32_t test_classes = 0;
    if (status == ABLATE_OK) {
        status = read_labels(labels + train->count, &test_classes, test, error);
    }
    if (status == ABLATE_OK && test_classes > found.classes) {
        status =
            ablate_fail(error, ABLATE_BAD_INPUT, "%s has the label %d, but those of %s end at %d",
                        self->test_labels, test_classes - 1, self->train_labels, found.classes - 1);
    }
    if (status == ABLATE_OK) {
        status = own_images_arrange(&self->images, &found, data, error);
    }
    free(labels);
    if (status == ABLATE_OK) {
        copy_images(&self->images, splits, data);
        own_images_publish(&self->images, data);
    }
    return status;
}

static ablate_status load(void *state, const char *folder, ablate_data *data, ablate_error *error) {
    (void)folder;
    npy *self = state;
    split splits[SPLITS] = {0};
    ablate_status status =
        read_split(&splits[TRAIN], self->train_images, self->train_labels, self->layout, error);
    if (status == ABLATE_OK && self->test_images[0]) {
        status =
            read_split(&splits[TEST], self->test_images, self->test_labels, self->layout, error);
    }
    if (status == ABLATE_OK) {
        status = assemble(self, splits, data, error);
    }
    for (int i = 0; i < SPLITS; i++) {
        free(splits[i].images.bytes);
        free(splits[i].labels.bytes);
    }
    return status;
}

static void files(const void *state, const char *folder,
                  void (*visit)(void *visitor, const char *path), void *visitor) {
    (void)folder;
    const npy *self = state;
    visit(visitor, self->train_images);
    visit(visitor, self->train_labels);
    if (self->test_images[0]) {
        visit(visitor, self->test_images);
        visit(visitor, self->test_labels);
    }
}

static ablate_status check(const void *state, ablate_error *error) {
    const npy *self = state;
    if (!self->train_images[0] || !self->train_labels[0] ||
        !self->test_images[0] != !self->test_labels[0]) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "npy needs train_images and train_labels, and both or neither of "
                           "test_images and test_labels");
    }
    return ABLATE_OK;
}

static const ablate_dataset hooks = {.load = load, .files = files};

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_DATASET(hooks),
    .name = "npy",
    .summary = "Your own images and labels, from NumPy .npy files",
    .options = options,
    .state_size = sizeof(npy),
    .check = check,
    .destroy = own_images_destroy,
};
