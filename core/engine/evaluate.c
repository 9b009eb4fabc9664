/* An evaluation: the plugins put their weights in place, statistics are measured, the feed
 * scores, and everything is put back. */
#include "engine/training.h"

#include "base/clock.h"

/* Plugins that train put each replica's own weights in place. Those that only predict, and the
 * model, see the mean. */
static void enter(training *self) {
    self->batches_to_renew = 0;
    replicas_set_aside(self);
    for (size_t i = 0; i < self->group_count; i++) {
        group_call(self, &self->groups[i], optimizer_hooks(&self->groups[i])->enter_eval);
    }
    bool averaged = false;
    for (size_t i = 0; i < self->trick_count; i++) {
        const instance *trick = &self->tricks[i];
        if (training_includes(self, trick) && trick_hooks(trick)->enter_eval) {
            if (trick_hooks(trick)->prediction_only && !averaged) {
                replicas_average(self);
            }
            TRAINING_CALL(self, trick, trick_hooks(trick)->enter_eval, &self->trial);
            averaged = trick_hooks(trick)->prediction_only;
        }
    }
    if (!averaged) {
        replicas_average(self);
    }
    TRAINING_CALL(self, &self->model, model_hooks(self)->refresh, &self->trial);
}

static void leave(training *self) {
    if (self->batches_to_renew > 0) {
        statistics_restore(self);
    }
    for (size_t i = self->trick_count; i-- > 0;) {
        const instance *trick = &self->tricks[i];
        if (training_includes(self, trick)) {
            TRAINING_CALL(self, trick, trick_hooks(trick)->leave_eval, &self->trial);
        }
    }
    for (size_t i = self->group_count; i-- > 0;) {
        group_call(self, &self->groups[i], optimizer_hooks(&self->groups[i])->leave_eval);
    }
    replicas_restore(self);
}

double training_evaluate(training *self, size_t variant) {
    const double start = clock_seconds();
    self->variant = variant;
    enter(self);
    statistics_measure(self);
    const double seconds = self->feed->evaluate(self->feed_state, self) - start;
    if (self->status == ABLATE_OK && self->trial.step == self->trial.steps) {
        training_save_weights(self);
    }
    leave(self);
    self->variant = ALL_VARIANTS;
    return seconds;
}
