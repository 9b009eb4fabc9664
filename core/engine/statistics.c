/* A model's statistics, such as a batch norm's moments, measured anew for an evaluation.
 *
 * A model with a `calibrate` hook does that itself. Any other only has training passes, each of
 * which turns a running statistic r into k r + (1 - k) b, where b is the batch's. Passes that all
 * start from r give the mean of b, and one more from another r gives k. */
#include "engine/training.h"

#include "base/memory.h"
#include "engine/feed.h"

#include <string.h>

/* A statistic that takes less than this from a batch is no running mean. */
static const double least_share = 1e-4;

/* The end of `trial->weights`, which no optimizer trains. */
static ablate_tensor untrained(const ablate_trial *trial) {
    const int64_t trained = trial->grads.shape[0];
    return ablate_tensor_slice(trial->weights, trained, trial->weights.shape[0] - trained);
}

void statistics_set_aside(training *self) {
    const ablate_tensor all = untrained(&self->trial);
    if (all.shape[0] > 0 && training_reserve(self, &self->spare.statistics, "statistics", all)) {
        ABLATE_COMBINE(&self->trial, self->spare.statistics, {1, all});
    }
}

void statistics_restore(const training *self) {
    if (self->spare.statistics.data) {
        ABLATE_COMBINE(&self->trial, untrained(&self->trial), {1, self->spare.statistics});
    }
}

/* A whole, unaugmented batch of the training examples. */
static ablate_batch take_batch(training *self, shuffle *order, int64_t index) {
    const ablate_trial *trial = &self->trial;
    AUTO_FREE int32_t *examples = memory_new((size_t)trial->batch_size, sizeof *examples);
    AUTO_FREE ablate_view *views = memory_new((size_t)trial->batch_size, sizeof *views);
    shuffle_batch(order, examples, trial, index);
    for (int32_t i = 0; i < trial->batch_size; i++) {
        views[i].index = examples[i];
    }
    return self->feed->take(self->feed_state, self, &self->data.train, views, trial->batch_size);
}

/* Replaces `values` by what a training pass makes of them. */
static void pass_from(training *self, float *values, ablate_batch batch) {
    ablate_trial *trial = &self->trial;
    batch.targets = self->spare.targets;
    batch.unlabelled = model_hooks(self)->needs_unlabelled ? batch.inputs : batch.unlabelled;
    ablate_upload(trial, untrained(trial), values);
    TRAINING_CALL(self, &self->model, model_hooks(self)->refresh, trial);
    TRAINING_CALL(self, &self->model, model_hooks(self)->backpropagate, trial, trial->losses,
                  &batch);
    ablate_download(trial, values, untrained(trial));
}

/* How far the pass that finds k starts from each value. 0 for all that is to stay as it is: a
 * frozen layer may compute with its statistics. Returns false if that is everything. */
static bool choose_shifts(const training *self, float *shifts, const float *start) {
    bool any = false;
    for (size_t i = 0; i < self->param_count; i++) {
        const ablate_param *param = self->params[i];
        const int64_t first = param->offset - self->trial.grads.shape[0];
        const bool runs = param->role == ABLATE_ROLE_STATISTIC && !param->group && !param->frozen;
        for (int64_t k = 0; runs && k < ablate_tensor_count(param->value); k++) {
            shifts[first + k] = 1 + fabsf(start[first + k]);
            any = true;
        }
    }
    return any;
}

static void renew_from(training *self, float *start, const float *shifts, shuffle *order,
                       int64_t batches) {
    const size_t count = (size_t)untrained(&self->trial).shape[0];
    AUTO_FREE float *values = memory_new(count, sizeof *values);
    AUTO_FREE double *kept = memory_new(count, sizeof *kept);
    AUTO_FREE double *mean = memory_new(count, sizeof *mean);
    for (size_t i = 0; i < count; i++) {
        values[i] = start[i] + shifts[i];
    }
    pass_from(self, values, take_batch(self, order, 0));
    for (size_t i = 0; i < count; i++) {
        kept[i] = values[i];
    }
    for (int64_t index = 0; index < batches && self->status == ABLATE_OK; index++) {
        pass_from(self, memcpy(values, start, count * sizeof *values),
                  take_batch(self, order, index));
        for (size_t i = 0; i < count; i++) {
            mean[i] += values[i] / (double)batches;
            if (index == 0) {
                kept[i] = shifts[i] != 0 ? (kept[i] - values[i]) / shifts[i] : 1;
            }
        }
    }
    for (size_t i = 0; i < count; i++) {
        if (1 - kept[i] >= least_share) {
            /* Rounding must not take a variance below zero. */
            const double measured = (mean[i] - (kept[i] * start[i])) / (1 - kept[i]);
            const double rounding = 1e-6 * shifts[i] / (1 - kept[i]);
            start[i] = (float)(fabs(measured) < rounding ? fabs(measured) : measured);
        }
    }
    ablate_upload(&self->trial, untrained(&self->trial), start);
}

static void renew(training *self, shuffle *order, int64_t batches) {
    ablate_trial *trial = &self->trial;
    const size_t count = (size_t)untrained(trial).shape[0];
    AUTO_FREE float *start = training_fetch(self, untrained(trial));
    AUTO_FREE float *shifts = memory_new(count, sizeof *shifts);

    if (choose_shifts(self, shifts, start) &&
        training_reserve(self, &self->spare.targets, "targets",
                         ABLATE_SHAPE(trial->batch_size, trial->data->classes))) {
        ABLATE_COMBINE(trial, self->spare.targets, {1.0 / trial->data->classes});
        renew_from(self, start, shifts, order, batches);
        replicas_average(self);
        TRAINING_CALL(self, &self->model, model_hooks(self)->refresh, trial);
    }
}

void statistics_measure(training *self) {
    ablate_trial *trial = &self->trial;
    if (self->batches_to_renew > 0) {
        statistics_set_aside(self);
    }
    if (!self->feed->take || self->status != ABLATE_OK) {
        return;
    }
    AUTO(shuffle) order = {.purpose = "calibration", .count = (int32_t)trial->train_count};
    const int64_t batches = trial->train_count / trial->batch_size;
    if (model_hooks(self)->calibrate) {
        for (int64_t index = 0; index < batches && self->status == ABLATE_OK; index++) {
            const ablate_batch batch = take_batch(self, &order, index);
            TRAINING_CALL(self, &self->model, model_hooks(self)->calibrate, trial, &batch, index,
                          batches);
        }
    } else if (self->batches_to_renew > 0 && untrained(trial).shape[0] > 0) {
        renew(self, &order, batches < self->batches_to_renew ? batches : self->batches_to_renew);
    }
}
