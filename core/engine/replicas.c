/* Packed workers: replicas start equal, and are evaluated as their mean. With one replica, nothing
 * here does anything. */
#include "engine/training.h"

#include "base/memory.h"

/* Every replica becomes the mean of the first `count`. */
static void average_first(training *self, int32_t count) {
    const ablate_trial *trial = &self->trial;
    if (trial->replicas == 1 || self->status != ABLATE_OK) {
        return;
    }
    const int32_t entries = trial->replicas * trial->replicas;
    AUTO_FREE float *matrix = memory_new((size_t)entries, sizeof *matrix);
    for (int32_t i = 0; i < entries; i++) {
        matrix[i] = i % trial->replicas < count ? 1 / (float)count : 0;
    }
    ablate_upload(trial, self->replicas.matrix, matrix);
    trial->replica_ops->mix(trial->device, trial->param_values, trial->param_count,
                            self->replicas.matrix);
}

void replicas_setup(training *self) {
    ablate_trial *trial = &self->trial;
    if (trial->replicas == 1) {
        return;
    }
    trial->replica_ops =
        trial->backend->family(trial->device, ABLATE_REPLICA_OPS, ABLATE_REPLICA_OPS_REVISION);
    if (!trial->replica_ops) {
        training_fail(self, ABLATE_BAD_INPUT, "the back end has no ops for train.workers above 1");
    }
    self->replicas.matrix = trial->host->scratch(trial, "mixing matrix",
                                                 ABLATE_SHAPE(trial->replicas, trial->replicas));
    self->replicas.apart = trial->host->scratch(trial, "workers' weights", trial->weights);
}

void replicas_equalize(training *self) {
    average_first(self, 1);
}

void replicas_average(training *self) {
    average_first(self, self->trial.replicas);
}

void replicas_set_aside(const training *self) {
    if (self->trial.replicas > 1) {
        ABLATE_COMBINE(&self->trial, self->replicas.apart, {1, self->trial.weights});
    }
}

void replicas_restore(const training *self) {
    if (self->trial.replicas > 1) {
        ABLATE_COMBINE(&self->trial, self->trial.weights, {1, self->replicas.apart});
    }
}
