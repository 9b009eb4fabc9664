#include "engine/data.h"

#include "engine/pool.h"
#include "loader/compatibility.h"

#include <inttypes.h>
#include <math.h>

static ablate_status check_image_shape(const ablate_data_shape *shape, const char *name,
                                       ablate_error *error) {
    if (shape->classes < 2 || shape->channels < 1 || shape->height < 1 ||
        shape->height > INT16_MAX || shape->width < 1 || shape->width > INT16_MAX || !shape->mean ||
        !shape->deviation) {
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

static ablate_status check_shape(const dataset *self, ablate_error *error) {
    const ablate_data_shape *shape = &self->shape;
    const char *name = self->source.plugin->entry.name;
    const ablate_data_kind declared = data_kind_of(self->source.plugin);
    if (shape->kind != declared) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "dataset %s must give %s, or name another kind among its hooks", name,
                           data_kind_name(declared));
    }
    if (declared == ABLATE_DATA_VECTORS && (shape->features < 1 || shape->classes < 2)) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "dataset %s must give vectors with features, in two classes or more",
                           name);
    }
    if (declared == ABLATE_DATA_TOKENS &&
        (shape->context < 1 || shape->classes < 2 || shape->classes > UINT16_MAX + 1 ||
         self->train.count < 1 || self->test.count < 0)) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "dataset %s must give training sequences with a context, from a "
                           "vocabulary of 2 to %d tokens",
                           name, UINT16_MAX + 1);
    }
    return declared == ABLATE_DATA_IMAGES ? check_image_shape(shape, name, error) : ABLATE_OK;
}

static ablate_status check_split(const dataset *self, const ablate_split *split, const char *part,
                                 ablate_error *error) {
    const char *name = self->source.plugin->entry.name;
    /* So that one index reaches every row of both splits of vectors. */
    const int32_t most = self->shape.kind == ABLATE_DATA_VECTORS ? INT32_MAX / 2 : INT32_MAX;
    if (split->count < 1 || split->count > most || !split->inputs || !split->labels) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "dataset %s must give 1 to %d labelled %s examples", name, most, part);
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

static ablate_status check_content(const dataset *self, ablate_error *error) {
    ablate_status status = check_shape(self, error);
    if (status != ABLATE_OK || self->shape.kind == ABLATE_DATA_TOKENS) {
        return status;
    }
    status = check_split(self, &self->train, "training", error);
    return status == ABLATE_OK ? check_split(self, &self->test, "test", error) : status;
}

ablate_status dataset_read(dataset *self, const char *folder, ablate_error *error) {
    const plugin *source = self->source.plugin;
    ablate_data data = {.shape = &self->shape, .train = &self->train, .test = &self->test};
    const ablate_status status =
        source->hooks.dataset.load(self->source.state, folder, &data, error);
    (void)snprintf(self->remarks, sizeof self->remarks, "%.*s", (int)sizeof data.remarks - 1,
                   data.remarks);
    return status == ABLATE_OK ? check_content(self, error) : status;
}

static ablate_tensor pixels_of(const dataset *self, const ablate_split *split) {
    ablate_tensor pixels =
        ABLATE_SHAPE(split->count, self->shape.height, self->shape.width, self->shape.channels);
    pixels.dtype = ABLATE_U8;
    return pixels;
}

/* Keeps the memory of an earlier draw. */
static ablate_status reserve(dataset *self, size_t bytes, ablate_error *error) {
    void *memory = self->memory;
    const ablate_status status =
        memory ? ABLATE_OK
               : self->device->backend->allocate(self->device->handle, &memory, bytes, error);
    self->memory = status == ABLATE_OK ? memory : NULL;
    return status;
}

static void send(const dataset *self, ablate_tensor to, const void *host) {
    self->device->backend->upload(self->device->handle, to.data, host, ablate_tensor_bytes(to));
}

static ablate_status send_images(dataset *self, ablate_error *error) {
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
    const ablate_status status = reserve(self, offsets[PARTS], error);
    for (size_t i = 0; i < PARTS && status == ABLATE_OK; i++) {
        parts[i].tensor->data = (char *)self->memory + offsets[i];
        send(self, *parts[i].tensor, parts[i].host);
    }
    self->test_images.mean = train->mean;
    self->test_images.deviation = train->deviation;
    return status;
}

static ablate_status send_vectors(dataset *self, ablate_error *error) {
    const int64_t train_count = self->train.count;
    self->vectors = ABLATE_SHAPE(train_count + self->test.count, self->shape.features);
    const ablate_status status = reserve(self, ablate_tensor_bytes(self->vectors), error);
    if (status == ABLATE_OK) {
        self->vectors.data = self->memory;
        send(self, ablate_tensor_slice(self->vectors, 0, train_count), self->train.inputs);
        send(self, ablate_tensor_slice(self->vectors, train_count, self->test.count),
             self->test.inputs);
    }
    return status;
}

ablate_status dataset_upload(dataset *self, const device *target, ablate_error *error) {
    self->device = target;
    ablate_status status = ABLATE_OK;
    if (self->shape.kind == ABLATE_DATA_IMAGES) {
        status = send_images(self, error);
    } else if (self->shape.kind == ABLATE_DATA_VECTORS) {
        status = send_vectors(self, error);
    }
    if (status != ABLATE_OK) {
        self->device = NULL;
        return status;
    }
    return target->backend->wait(target->handle, error);
}

ablate_status dataset_draw(dataset *self, uint64_t seed, ablate_error *error) {
    const ablate_dataset *hooks = &self->source.plugin->hooks.dataset;
    if (!hooks->draw || (self->is_drawn && self->drawn_seed == seed)) {
        return ABLATE_OK;
    }
    ablate_status status = hooks->draw(self->source.state, seed, error);
    if (status == ABLATE_OK) {
        status = check_content(self, error);
    }
    if (status == ABLATE_OK) {
        status = dataset_upload(self, self->device, error);
    }
    self->is_drawn = status == ABLATE_OK;
    self->drawn_seed = seed;
    return status;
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

static data_rows rows_of(const dataset *self, const ablate_split *split, int64_t first,
                         int64_t count) {
    const bool is_test = split == &self->test;
    data_rows rows = {
        .first = first, .count = count, .labels = split->labels ? split->labels + first : NULL};
    if (self->shape.kind == ABLATE_DATA_IMAGES) {
        const ablate_images *images = is_test ? &self->test_images : &self->train_images;
        rows.images = (ablate_images){.pixels = ablate_tensor_slice(images->pixels, first, count),
                                      .mean = images->mean,
                                      .deviation = images->deviation};
    } else if (self->shape.kind == ABLATE_DATA_VECTORS) {
        rows.vectors =
            ablate_tensor_slice(self->vectors, first + (is_test ? self->train.count : 0), count);
    }
    return rows;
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
    cut->train = rows_of(self, &self->train, 0, kept);
    if (self->shape.kind == ABLATE_DATA_IMAGES) {
        cut->train.images.labels = ablate_tensor_slice(self->train_images.labels, 0, kept);
    }
    cut->validation = rows_of(self, &self->train, kept, validation);
    cut->test = rows_of(self, &self->test, 0, limited(self->test.count, test_limit));
    return ABLATE_OK;
}
