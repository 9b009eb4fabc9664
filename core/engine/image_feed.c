/* Batches of images. The host only decides which images to show and how; the device gathers. */
#include "engine/training.h"

#include "base/memory.h"
#include "engine/feed.h"

#include <string.h>

typedef struct image_batches {
    const ablate_image_ops *ops;
    shuffle order;
    int32_t *examples;  /* [batch_size] */
    ablate_view *views; /* [batch_size] */
    ablate_tensor device_views, targets;
    ablate_tensor inputs; /* no data unless batches are gathered */
} image_batches;

static bool needs_inputs(const training *run) {
    bool needed = run->model.instance.plugin->hooks.model.needs_inputs;
    for (size_t i = 0; i < run->trick_count; i++) {
        needed = needed || trick_hooks(&run->tricks[i])->on_inputs;
    }
    return needed;
}

static void setup(void *state, training *run) {
    image_batches *self = state;
    ablate_trial *trial = &run->trial;
    const ablate_data_shape *data = trial->data;
    const ablate_host *host = trial->host;
    self->ops = trial->backend->family(trial->device, ABLATE_IMAGE_OPS, ABLATE_IMAGE_OPS_REVISION);
    if (!self->ops) {
        host->fail(trial, "the back end has no ops for images");
    }
    self->order = (shuffle){.purpose = "order", .count = (int32_t)trial->train_count};
    self->examples = memory_new((size_t)trial->batch_size, sizeof *self->examples);
    self->views = memory_new((size_t)trial->batch_size, sizeof *self->views);

    ablate_tensor view_bytes = ABLATE_SHAPE(trial->batch_size, sizeof(ablate_view));
    view_bytes.dtype = ABLATE_U8;
    self->device_views = host->scratch(trial, "views", view_bytes);
    self->targets = host->scratch(trial, "targets", ABLATE_SHAPE(trial->batch_size, data->classes));
    if (needs_inputs(run)) {
        self->inputs = host->scratch(
            trial, "inputs",
            ABLATE_SHAPE(trial->batch_size, data->height, data->width, data->channels));
    }
    classify_setup(run);
}

static void destroy(void *state) {
    image_batches *self = state;
    shuffle_free(&self->order);
    free(self->examples);
    free(self->views);
}

static ablate_batch batch_of(const image_batches *self, const ablate_images *source,
                             int32_t count) {
    return (ablate_batch){.count = count,
                          .views = self->views,
                          .images = {.source = source,
                                     .views = self->device_views.data,
                                     .count = count,
                                     .height = (int32_t)source->pixels.shape[1],
                                     .width = (int32_t)source->pixels.shape[2]}};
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

/* Uploads the views, and gathers if need be. Returns false if that has failed the trial. */
static bool send(const image_batches *self, ablate_trial *trial, ablate_batch *batch) {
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

static ablate_batch next(void *state, training *run) {
    image_batches *self = state;
    ablate_trial *trial = &run->trial;
    shuffle_batch(&self->order, self->examples, trial, trial->step);
    for (int32_t i = 0; i < trial->batch_size; i++) {
        self->views[i] = (ablate_view){.index = self->examples[i]};
    }
    ablate_batch batch = batch_of(self, trial->train_images, trial->batch_size);
    training_batch_hooks(run, TRICK_HOOK(on_views), &batch);
    if (batch.count != trial->batch_size) {
        training_fail(run, ABLATE_FAILED, "a trick has changed the size of the batch");
    } else if (send(self, trial, &batch)) {
        batch.targets = self->targets;
        self->ops->one_hot(trial->device, batch.targets, &batch.images);
    }
    return batch;
}

static ablate_batch take(void *state, training *run, const data_rows *rows,
                         const ablate_view *views, int32_t count) {
    const image_batches *self = state;
    memcpy(self->views, views, (size_t)count * sizeof *views);
    ablate_batch batch = batch_of(self, &rows->images, count);
    (void)send(self, &run->trial, &batch);
    return batch;
}

const feed image_feed = {
    .state_size = sizeof(image_batches),
    .setup = setup,
    .destroy = destroy,
    .next = next,
    .take = take,
    .evaluate = classify,
};
