#include "engine/image_feed.h"

#include "base/memory.h"

#include <string.h>

void image_feed_setup(image_feed *self, ablate_trial *trial, bool gather) {
    const ablate_data_shape *data = trial->data;
    const ablate_host *host = trial->host;
    self->ops = trial->backend->family(trial->device, ABLATE_IMAGE_OPS, ABLATE_IMAGE_OPS_REVISION);
    if (!self->ops) {
        host->fail(trial, "the back end has no ops for images");
    }
    self->order = memory_new((size_t)trial->train_count, sizeof *self->order);
    self->views = memory_new((size_t)trial->batch_size, sizeof *self->views);

    ablate_tensor view_bytes = ABLATE_SHAPE(trial->batch_size, sizeof(ablate_view));
    view_bytes.dtype = ABLATE_U8;
    self->device_views = host->scratch(trial, "views", view_bytes);
    self->targets = host->scratch(trial, "targets", ABLATE_SHAPE(trial->batch_size, data->classes));
    if (gather) {
        self->inputs = host->scratch(
            trial, "inputs",
            ABLATE_SHAPE(trial->batch_size, data->height, data->width, data->channels));
    }
}

void image_feed_free(image_feed *self) {
    free(self->order);
    free(self->views);
    *self = (image_feed){0};
}

static ablate_batch batch_of(const image_feed *self, const ablate_images *source, int32_t count) {
    return (ablate_batch){.count = count,
                          .views = self->views,
                          .images = {.source = source,
                                     .views = self->device_views.data,
                                     .count = count,
                                     .height = (int32_t)source->pixels.shape[1],
                                     .width = (int32_t)source->pixels.shape[2]}};
}

/* Fisher and Yates's shuffle, a batch at a time, so that no step pays for a whole epoch. */
ablate_batch image_feed_draw(const image_feed *self, const ablate_trial *trial) {
    const int32_t count = (int32_t)trial->train_count;
    const int32_t first = (int32_t)(trial->step % trial->steps_per_epoch) * trial->batch_size;
    if (first == 0) {
        for (int32_t i = 0; i < count; i++) {
            self->order[i] = i;
        }
    }
    const ablate_key key =
        ablate_random_bits(ablate_random_key(trial->seed, "order"), (uint64_t)trial->epoch);
    for (int32_t i = first; i < first + trial->batch_size; i++) {
        const int32_t pick =
            i + (int32_t)ablate_random_below(key, (uint64_t)i, (uint32_t)(count - i));
        const int32_t index = self->order[pick];
        self->order[pick] = self->order[i];
        self->order[i] = index;
        self->views[i - first] = (ablate_view){.index = index};
    }
    return batch_of(self, trial->train_images, trial->batch_size);
}

ablate_batch image_feed_take(const image_feed *self, const ablate_images *source,
                             const ablate_view *views, int32_t count) {
    memcpy(self->views, views, (size_t)count * sizeof *views);
    return batch_of(self, source, count);
}

/* On a GPU, a stray view would end in an illegal address that names no culprit. */
static const char *find_fault(const ablate_batch *batch) {
    const ablate_image_batch *images = &batch->images;
    const int64_t *shape = images->source->pixels.shape;
    if (images->height < 1 || images->height > shape[1] || images->width < 1 ||
        images->width > shape[2]) {
        return "a trick has made the images empty, or larger than the data set's";
    }
    for (int32_t i = 0; i < batch->count; i++) {
        if (batch->views[i].index < 0 || batch->views[i].index >= shape[0]) {
            return "a trick has made a view of an image that does not exist";
        }
    }
    return NULL;
}

bool image_feed_send(const image_feed *self, ablate_trial *trial, ablate_batch *batch) {
    const char *fault = find_fault(batch);
    if (fault) {
        trial->host->fail(trial, fault);
        return false;
    }
    ablate_upload(trial, ablate_tensor_slice(self->device_views, 0, batch->count), batch->views);
    if (self->inputs.data) {
        batch->inputs = ABLATE_SHAPE(batch->count, batch->images.height, batch->images.width,
                                     trial->data->channels);
        batch->inputs.data = self->inputs.data;
        self->ops->gather(trial->device, batch->inputs, &batch->images);
        batch->images.gathered = batch->inputs;
    }
    return true;
}

void image_feed_label(const image_feed *self, const ablate_trial *trial, ablate_batch *batch) {
    batch->targets = ablate_tensor_slice(self->targets, 0, batch->count);
    self->ops->one_hot(trial->device, batch->targets, &batch->images);
}
