/* Feeds: how each kind of data becomes batches, and scores. A failure sticks to the training. */
#ifndef ABLATE_ENGINE_FEED_H
#define ABLATE_ENGINE_FEED_H

#include "engine/data.h"
#include "plan/recipe.h"

#include <ablate/trial.h>

struct training;

/* A back end's upload of up to this does not wait. */
enum { MOST_UPLOAD_BYTES = 1U << 20U };

/* Every function gets `state_size` bytes of its own, zeroed at first. No checkpoint keeps them, so
 * a batch must follow from the seed and the step alone; what has to last is named with `keep`. */
typedef struct feed {
    size_t state_size;
    /* Optional, in place of `device_data_cut`. */
    ablate_status (*cut)(data_cut *cut, const device_data *data, const recipe *plan,
                         ablate_error *error);
    /* After the plugins' setups. */
    void (*setup)(void *state, struct training *run);
    /* Optional. The state may be half built. */
    void (*destroy)(void *state);

    /* The batch of `trial->step`, before the tricks' `on_inputs`. */
    ablate_batch (*next)(void *state, struct training *run);
    /* Optional. `trial->step` steps are enqueued. */
    void (*after_step)(void *state, struct training *run);

    /* Optional. Up to `batch_size` views of some rows, without targets. `classify` and the
     * calibration pass need it. */
    ablate_batch (*take)(void *state, struct training *run, const data_rows *rows,
                         const ablate_view *views, int32_t count);
    /* Records the scores of `run->variant`, or marks it as diverged; the model is in evaluation
     * mode. Returns the `clock_seconds` at which its outputs had reached the host. */
    double (*evaluate)(void *state, struct training *run);
} feed;

extern const feed image_feed, token_feed, vector_feed;

/* classify.c: the setup and the `evaluate` that feeds of labelled examples share. */
void classify_setup(struct training *run);
double classify(void *state, struct training *run);

/* Random orders of examples, one for each epoch. They are drawn as far as they are asked for, so
 * that no step pays for a whole epoch, and what was asked before makes no difference. */

/* Starts as `{.purpose = ..., .count = ...}`. */
typedef struct shuffle {
    const char *purpose; /* of its random numbers */
    int32_t count;
    int32_t *order; /* that of `key`, final up to `drawn` */
    ablate_key key;
    int32_t drawn;
} shuffle;

/* The `batch_size` examples of a step. If the epoch's order ends first, a second one fills in. */
void shuffle_batch(shuffle *self, int32_t *examples, const ablate_trial *trial, int64_t step);
void shuffle_free(shuffle *self);

#endif
