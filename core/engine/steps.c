/* The training loop. A step only enqueues work, so the host runs ahead of a GPU. */
#include "engine/inspect.h"
#include "engine/training.h"

rate rate_of(const recipe_group *wanted, const plugin_instance *schedule, int64_t steps_per_epoch,
             int64_t steps) {
    return (rate){.schedule = schedule,
                  .start = wanted->start,
                  .floor = wanted->floor,
                  .warmup = ablate_duration_steps(wanted->warmup, steps_per_epoch, steps),
                  .until = ablate_duration_steps(wanted->until, steps_per_epoch, steps),
                  .steps_per_epoch = steps_per_epoch};
}

/* The share of the peak rate in `step`, which counts from 0. */
static double rate_at(const rate *self, int64_t step) {
    if (step >= self->until) {
        return self->floor;
    }
    if (step < self->warmup) {
        return self->start + (1 - self->start) * (double)step / (double)self->warmup;
    }
    ablate_schedule_point point = {.step = step - self->warmup,
                                   .steps = self->until - self->warmup,
                                   .steps_per_epoch = self->steps_per_epoch};
    point.progress = (double)point.step / (double)point.steps;
    const double shape =
        self->schedule->plugin->hooks.schedule.shape(self->schedule->state, &point);
    return self->floor + (1 - self->floor) * shape;
}

static void zero(const ablate_trial *trial, ablate_tensor tensor) {
    trial->backend->zero(trial->device, tensor.data, ablate_tensor_bytes(tensor));
}

void training_reset(training *self) {
    ablate_trial *trial = &self->trial;
    trial->seed = self->job->seed;
    for (size_t i = 0; i < self->state_count; i++) {
        zero(trial, self->states[i].tensor);
    }
    for (size_t i = 0; i < self->plot_count; i++) {
        zero(trial, self->plots[i].tensor);
    }
    TRAINING_CALL(self, &self->model, model_hooks(self)->init, trial);
    replicas_equalize(self);
    for (size_t i = 0; i < self->trick_count; i++) {
        const instance *trick = &self->tricks[i];
        if (trick_hooks(trick)->after_init) {
            TRAINING_CALL(self, trick, trick_hooks(trick)->after_init, trial);
            replicas_equalize(self);
        }
    }
    for (size_t i = 0; i < self->group_count; i++) {
        group_call(self, &self->groups[i], optimizer_hooks(&self->groups[i])->reset);
    }
}

/* The gradients are zeroed, so that no trick acts on stale ones that the model no longer writes. */
static void freeze_due_groups(training *self) {
    for (size_t i = 0; i < self->group_count; i++) {
        const group *due = &self->groups[i];
        if (due->freeze_step == self->trial.step && due->shown.param_count > 0) {
            for (int32_t k = 0; k < due->shown.param_count; k++) {
                due->params[k]->frozen = true;
            }
            zero(&self->trial, due->shown.grads);
        }
    }
}

ablate_batch training_next_batch(training *self) {
    ablate_batch batch = self->feed->next(self->feed_state, self);
    training_batch_hooks(self, TRICK_HOOK(on_inputs), &batch);
    training_batch_hooks(self, TRICK_HOOK(on_targets), &batch);
    return batch;
}

static void update_groups(training *self) {
    for (size_t i = 0; i < self->step_sum_count; i++) {
        ABLATE_COMBINE(&self->trial, self->step_sums[i].tensor, {0});
    }
    for (size_t i = 0; i < self->group_count; i++) {
        group *trained = &self->groups[i];
        if (!group_is_frozen(trained)) {
            trained->shown.lr = trained->shown.peak_lr * rate_at(&trained->rate, self->trial.step);
            group_call(self, trained, optimizer_hooks(trained)->before_update);
        }
    }
    for (size_t i = 0; i < self->group_count; i++) {
        const group *trained = &self->groups[i];
        if (!group_is_frozen(trained)) {
            frozen_set_aside(self, trained);
            group_call(self, trained, optimizer_hooks(trained)->update);
            frozen_restore(self, trained);
        }
    }
}

void training_backpropagate(training *self, const ablate_batch *batch) {
    ablate_trial *trial = &self->trial;
    TRAINING_CALL(self, &self->model, model_hooks(self)->refresh, trial);
    TRAINING_CALL(self, &self->model, model_hooks(self)->backpropagate, trial, trial->losses,
                  batch);
    frozen_zero_grads(self);
}

/* The losses go to their usual place, since a model may have recorded its pass. */
void training_repeat_pass(training *self) {
    ablate_trial *trial = &self->trial;
    statistics_set_aside(self);
    if (training_reserve(self, &self->spare.losses, "losses", trial->losses)) {
        ABLATE_COMBINE(trial, self->spare.losses, {1, trial->losses});
        training_backpropagate(self, self->batch);
        ABLATE_COMBINE(trial, trial->losses, {1, self->spare.losses});
        statistics_restore(self);
    }
}

static void enqueue_step(void *argument) {
    training *self = argument;
    ablate_trial *trial = &self->trial;
    freeze_due_groups(self);
    const ablate_batch batch = training_next_batch(self);
    training_backpropagate(self, &batch);
    trial->ops->sum(trial->device, ablate_tensor_slice(self->losses.sums, trial->step, 1),
                    trial->losses);
    self->batch = &batch;
    training_hooks(self, TRICK_HOOK(before_update));
    self->batch = NULL;
    update_groups(self);
    training_hooks(self, TRICK_HOOK(after_update));
    trial->step++;
    trial->epoch = trial->step / trial->steps_per_epoch;
}

void training_step(training *self) {
    const device *target = self->pool->device;
    if (target->sharing) {
        target->sharing->step(target->handle, enqueue_step, self);
    } else {
        enqueue_step(self);
    }
}

static bool goes_on(const training *self) {
    return self->status == ABLATE_OK && !self->losses.diverged;
}

void training_run(training *self) {
    ablate_trial *trial = &self->trial;
    training_reset(self);
    checkpoints_begin(self);
    while (trial->step < trial->steps && goes_on(self)) {
        training_step(self);
        if (self->feed->after_step && self->status == ABLATE_OK) {
            self->feed->after_step(self->feed_state, self);
        }
        losses_observe(self);
        curves_observe(self);
        checkpoints_observe(self);
    }
    checkpoints_end(self);
    if (trial->step == trial->steps) {
        training_hooks(self, TRICK_HOOK(after_training));
    }
}

/* Piece by piece, for inspections */

ablate_trial *inspect_trial(training *run) {
    return &run->trial;
}

bool inspect_has_failed(const training *run) {
    return run->status != ABLATE_OK;
}

const ablate_param *inspect_freeze(training *run) {
    const ablate_param *example = NULL;
    for (size_t i = 0; i < run->group_count; i++) {
        group *due = &run->groups[i];
        if (due->freeze_step < run->trial.steps && due->shown.param_count > 0) {
            due->freeze_step = run->trial.step;
            example = due->params[0];
        }
    }
    freeze_due_groups(run);
    return example;
}
