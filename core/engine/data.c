#include "engine/data.h"

#include "engine/pool.h"

#include <inttypes.h>
#include <math.h>

static ablate_status check_shape(const ablate_data_shape *shape, const char *name,
                                 ablate_error *error) {
    if (shape->kind != ABLATE_DATA_IMAGES || shape->classes < 2 || shape->channels < 1 ||
        shape->height < 1 || shape->height > INT16_MAX || shape->width < 1 ||
        shape->width > INT16_MAX || !shape->mean || !shape->deviation) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "dataset %s must give images with a size, means and deviations, in two "
                           "classes or more",
                           name);
    }
    for (int32_t channel = 0; channel < shape->channels; channel++) {
        const float deviation = shape->deviation[channel];
        if (!isfinite(shape->mean[channel]) || !isfinite(deviation) || deviation <= 0) {
            return ablate_fail(error, ABLATE_BAD_INPUT,
                               "dataset %s: channel %d needs a finite mean and a deviation above 0",
                               name, channel);
        }
    }
    return ABLATE_OK;
}

static ablate_status check_split(const dataset *self, const ablate_split *split, const char *part,
                                 ablate_error *error) {
    const char *name = self->source.plugin->entry.name;
    if (split->count < 1 || split->count > INT32_MAX || !split->inputs || !split->labels) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "dataset %s must give 1 to %d labelled %s examples", name, INT32_MAX,
                           part);
    }
    for (int64_t i = 0; i < split->count; i++) {
        if (split->labels[i] < 0 || split->labels[i] >= self->shape.classes) {
            return ablate_fail(error, ABLATE_BAD_INPUT,
                               "dataset %s: %s example %" PRId64 " has the label %d, not 0 to %d",
                               name, part, i, split->labels[i], self->shape.classes - 1);
        }
    }
    return ABLATE_OK;
}

ablate_status dataset_read(dataset *self, const char *folder, ablate_error *error) {
    const plugin *source = self->source.plugin;
    ablate_data data = {.shape = &self->shape, .train = &self->train, .test = &self->test};
    ablate_status status = source->hooks.dataset.load(self->source.state, folder, &data, error);
    (void)snprintf(self->remarks, sizeof self->remarks, "%.*s", (int)sizeof data.remarks - 1,
                   data.remarks);
    if (status == ABLATE_OK) {
        status = check_shape(&self->shape, source->entry.name, error);
    }
    if (status == ABLATE_OK) {
        status = check_split(self, &self->train, "training", error);
    }
    return status == ABLATE_OK ? check_split(self, &self->test, "test", error) : status;
}

static ablate_tensor pixels_of(const dataset *self, const ablate_split *split) {
    ablate_tensor pixels =
        ABLATE_SHAPE(split->count, self->shape.height, self->shape.width, self->shape.channels);
    pixels.dtype = ABLATE_U8;
    return pixels;
}

ablate_status dataset_upload(dataset *self, const device *target, ablate_error *error) {
    ablate_images *train = &self->train_images;
    *train =
        (ablate_images){.pixels = pixels_of(self, &self->train),
                        .labels = {.dtype = ABLATE_I32, .rank = 1, .shape = {self->train.count}},
                        .mean = ABLATE_SHAPE(self->shape.channels),
                        .deviation = ABLATE_SHAPE(self->shape.channels)};
    self->test_images.pixels = pixels_of(self, &self->test);
    const struct {
        ablate_tensor *tensor;
        const void *host;
    } parts[] = {{&train->pixels, self->train.inputs},
                 {&train->labels, self->train.labels},
                 {&train->mean, self->shape.mean},
                 {&train->deviation, self->shape.deviation},
                 {&self->test_images.pixels, self->test.inputs}};
    enum { PARTS = sizeof parts / sizeof parts[0] };

    size_t offsets[PARTS + 1] = {0};
    for (size_t i = 0; i < PARTS; i++) {
        offsets[i + 1] = offsets[i] + pool_round(ablate_tensor_bytes(*parts[i].tensor));
    }
    void *memory = NULL;
    const ablate_status status =
        target->backend->allocate(target->handle, &memory, offsets[PARTS], error);
    if (status != ABLATE_OK) {
        return status;
    }
    self->device = target;
    self->memory = memory;
    for (size_t i = 0; i < PARTS; i++) {
        parts[i].tensor->data = (char *)memory + offsets[i];
        target->backend->upload(target->handle, parts[i].tensor->data, parts[i].host,
                                ablate_tensor_bytes(*parts[i].tensor));
    }
    self->test_images.mean = train->mean;
    self->test_images.deviation = train->deviation;
    return target->backend->wait(target->handle, error);
}

void dataset_free(dataset *self) {
    if (self->memory) {
        self->device->backend->release(self->device->handle, self->memory);
    }
    plugin_instance_destroy(&self->source);
    *self = (dataset){0};
}

static int64_t limited(int64_t count, int64_t limit) {
    return limit > 0 && limit < count ? limit : count;
}

static data_rows rows_of(const ablate_images *images, const ablate_split *split, int64_t first,
                         int64_t count) {
    return (data_rows){.images = {.pixels = ablate_tensor_slice(images->pixels, first, count),
                                  .mean = images->mean,
                                  .deviation = images->deviation},
                       .labels = split->labels + first,
                       .count = count};
}

ablate_status dataset_cut(data_cut *cut, const dataset *self, int64_t train_limit,
                          int64_t test_limit, int64_t validation, ablate_error *error) {
    const int64_t rows = limited(self->train.count, train_limit);
    if (validation >= rows) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "dataset.validation is %" PRId64 ", which leaves none of the %" PRId64
                           " training examples to train on",
                           validation, rows);
    }
    const int64_t kept = rows - validation;
    cut->train = rows_of(&self->train_images, &self->train, 0, kept);
    cut->train.images.labels = ablate_tensor_slice(self->train_images.labels, 0, kept);
    cut->validation = rows_of(&self->train_images, &self->train, kept, validation);
    cut->test = rows_of(&self->test_images, &self->test, 0, limited(self->test.count, test_limit));
    return ABLATE_OK;
}
