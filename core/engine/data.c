#include "engine/data.h"

#include "base/memory.h"
#include "base/status.h"
#include "engine/pool.h"

#include <inttypes.h>

static ablate_tensor pixels_of(const device_data *self, const ablate_split *split) {
    ablate_tensor pixels = ABLATE_SHAPE(split->count, self->host.shape.height,
                                        self->host.shape.width, self->host.shape.channels);
    pixels.dtype = ABLATE_U8;
    return pixels;
}

/* Keeps the memory of an earlier draw. */
static ablate_status reserve(device_data *self, size_t bytes, ablate_error *error) {
    void *memory = self->memory;
    const ablate_status status =
        memory ? ABLATE_OK
               : self->device->backend->allocate(self->device->handle, &memory, bytes, error);
    self->memory = status == ABLATE_OK ? memory : NULL;
    return status;
}

static void send(const device_data *self, ablate_tensor to, const void *host) {
    self->device->backend->upload(self->device->handle, to.data, host, ablate_tensor_bytes(to));
}

static ablate_status send_images(device_data *self, ablate_error *error) {
    ablate_images *train = &self->train_images;
    *train = (ablate_images){
        .pixels = pixels_of(self, &self->host.train),
        .labels = {.dtype = ABLATE_I32, .rank = 1, .shape = {self->host.train.count}},
        .mean = ABLATE_SHAPE(self->host.shape.channels),
        .deviation = ABLATE_SHAPE(self->host.shape.channels)};
    self->test_images.pixels = pixels_of(self, &self->host.test);
    const struct {
        ablate_tensor *tensor;
        const void *host;
    } parts[] = {{&train->pixels, self->host.train.inputs},
                 {&train->labels, self->host.train.labels},
                 {&train->mean, self->host.shape.mean},
                 {&train->deviation, self->host.shape.deviation},
                 {&self->test_images.pixels, self->host.test.inputs}};
    enum { PARTS = COUNT_OF(parts) };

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

static ablate_status send_vectors(device_data *self, ablate_error *error) {
    const int64_t train_count = self->host.train.count;
    self->vectors = ABLATE_SHAPE(train_count + self->host.test.count, self->host.shape.features);
    TRY(reserve(self, ablate_tensor_bytes(self->vectors), error));
    self->vectors.data = self->memory;
    send(self, ablate_tensor_slice(self->vectors, 0, train_count), self->host.train.inputs);
    send(self, ablate_tensor_slice(self->vectors, train_count, self->host.test.count),
         self->host.test.inputs);
    return ABLATE_OK;
}

ablate_status device_data_upload(device_data *self, const device *target, ablate_error *error) {
    self->device = target;
    ablate_status status = ABLATE_OK;
    if (self->host.shape.kind == ABLATE_DATA_IMAGES) {
        status = send_images(self, error);
    } else if (self->host.shape.kind == ABLATE_DATA_VECTORS) {
        status = send_vectors(self, error);
    }
    if (status != ABLATE_OK) {
        self->device = NULL;
        return status;
    }
    return target->backend->wait(target->handle, error);
}

ablate_status device_data_draw(device_data *self, uint64_t seed, ablate_error *error) {
    const ablate_dataset *hooks = &self->host.source.plugin->hooks.dataset;
    if (!hooks->draw || (self->is_drawn && self->drawn_seed == seed)) {
        return ABLATE_OK;
    }
    ablate_status status = dataset_draw(&self->host, seed, error);
    if (status == ABLATE_OK) {
        status = device_data_upload(self, self->device, error);
    }
    self->is_drawn = status == ABLATE_OK;
    self->drawn_seed = seed;
    return status;
}

void device_data_free(device_data *self) {
    if (self->memory) {
        self->device->backend->release(self->device->handle, self->memory);
    }
    dataset_free(&self->host);
    *self = (device_data){0};
}

static int64_t limited(int64_t count, int64_t limit) {
    return limit > 0 && limit < count ? limit : count;
}

static data_rows rows_of(const device_data *self, const ablate_split *split, int64_t first,
                         int64_t count) {
    const bool is_test = split == &self->host.test;
    data_rows rows = {
        .first = first, .count = count, .labels = split->labels ? split->labels + first : NULL};
    if (self->host.shape.kind == ABLATE_DATA_IMAGES) {
        const ablate_images *images = is_test ? &self->test_images : &self->train_images;
        rows.images = (ablate_images){.pixels = ablate_tensor_slice(images->pixels, first, count),
                                      .mean = images->mean,
                                      .deviation = images->deviation};
    } else if (self->host.shape.kind == ABLATE_DATA_VECTORS) {
        rows.vectors = ablate_tensor_slice(self->vectors,
                                           first + (is_test ? self->host.train.count : 0), count);
    }
    return rows;
}

ablate_status device_data_cut(data_cut *cut, const device_data *self, int64_t train_limit,
                              int64_t test_limit, int64_t validation, ablate_error *error) {
    const int64_t rows = limited(self->host.train.count, train_limit);
    if (validation >= rows) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "dataset.validation is %" PRId64 ", which leaves none of the %" PRId64
                           " training examples to train on",
                           validation, rows);
    }
    const int64_t kept = rows - validation;
    cut->train = rows_of(self, &self->host.train, 0, kept);
    if (self->host.shape.kind == ABLATE_DATA_IMAGES) {
        cut->train.images.labels = ablate_tensor_slice(self->train_images.labels, 0, kept);
    }
    cut->validation = rows_of(self, &self->host.train, kept, validation);
    cut->test = rows_of(self, &self->host.test, 0, limited(self->host.test.count, test_limit));
    return ABLATE_OK;
}
