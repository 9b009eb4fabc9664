/* Batches of images. The host only decides which images to show and how; the device gathers. */
#ifndef ABLATE_ENGINE_IMAGE_FEED_H
#define ABLATE_ENGINE_IMAGE_FEED_H

#include <ablate/trial.h>

typedef struct image_feed {
    const ablate_image_ops *ops;
    int32_t *order;     /* [train_count]: this epoch's, final up to the current batch */
    ablate_view *views; /* [batch_size] */
    ablate_tensor device_views, targets;
    ablate_tensor inputs; /* no data unless batches are gathered */
} image_feed;

/* With `gather`, batches get their `inputs`. A failure sticks to the trial. */
void image_feed_setup(image_feed *self, ablate_trial *trial, bool gather);
/* Accepts a zeroed one. */
void image_feed_free(image_feed *self);

/* The views of `trial->step`, which must follow the step before. Each epoch has a new order, and
 * drops the examples that fill no batch. */
ablate_batch image_feed_draw(const image_feed *self, const ablate_trial *trial);
/* A batch of up to `batch_size` given views. */
ablate_batch image_feed_take(const image_feed *self, const ablate_images *source,
                             const ablate_view *views, int32_t count);

/* Uploads the views and gathers if need be. Views that point outside the data fail the trial, and
 * the result is false. */
bool image_feed_send(const image_feed *self, ablate_trial *trial, ablate_batch *batch);
/* Gives a batch that was sent its one-hot targets. */
void image_feed_label(const image_feed *self, const ablate_trial *trial, ablate_batch *batch);

#endif
