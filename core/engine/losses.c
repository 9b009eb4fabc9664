/* The training losses. They stay on the device, and the host looks at them once in a while, so that
 * a long trial that has diverged ends early and a GPU seldom runs out of work. */
#include "engine/training.h"

#include "base/memory.h"

#include <inttypes.h>

static const double check_every_s = 1;

/* Those of the steps from `first` up to now. */
static ablate_tensor sums_since(const training *self, int64_t first) {
    return ablate_tensor_slice(self->losses.sums, first, self->trial.step - first);
}

double losses_mean(const training *self, int64_t first) {
    const int64_t count = self->trial.step - first;
    return training_sum(self, sums_since(self, first)) / (double)(count * self->trial.batch_size);
}

void losses_check(training *self) {
    loss_log *log = &self->losses;
    AUTO_FREE float *sums = training_fetch(self, sums_since(self, log->checked));
    training_wait(self);
    for (const float *sum = sums;
         log->checked < self->trial.step && !log->diverged && self->status == ABLATE_OK; sum++) {
        log->checked++;
        if (!isfinite(*sum)) {
            AUTO_FREE char *cause =
                string_printf("the loss is not finite in step %" PRId64 " of %" PRId64,
                              log->checked, self->trial.steps);
            training_diverge(self, ALL_VARIANTS, cause);
            log->diverged = true;
        }
    }
    log->checked_at = training_seconds(self);
}

void losses_observe(training *self) {
    const ablate_trial *trial = &self->trial;
    const engine_job *job = self->job;
    if (self->status != ABLATE_OK) {
        return;
    }
    if (job->on_loss) {
        job->on_loss(job->listener, trial->step, trial->steps, losses_mean(self, trial->step - 1));
    }
    if (job->on_loss || training_seconds(self) - self->losses.checked_at >= check_every_s) {
        losses_check(self);
    }
}

void losses_record(training *self) {
    const ablate_trial *trial = &self->trial;
    losses_check(self);
    if (!self->losses.diverged && self->status == ABLATE_OK) {
        const int64_t first = trial->steps - trial->steps_per_epoch;
        training_record(self, ALL_VARIANTS, "train_loss", losses_mean(self, first > 0 ? first : 0));
    }
}
