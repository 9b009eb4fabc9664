/* The training probe: a two-layer network regresses on targets that have nothing to do with its
 * inputs. Both are new in each step, because a reused batch is memorised, and the zero gradients
 * that follow run faster than real ones. */
#include "probe/subject.h"

#include "base/memory.h"

#include <gsl/gsl_statistics_double.h>
#include <stats/stats.h>

enum { WARM_UP_STEPS = 5, TRIALS = 5, MOST_STEPS = 1000, PRODUCTS_IN_A_STEP = 5 };
/* A sound gradient's norm is about the square root of the side. */
static const double least_gradient_norm = 1e-3;
static const double least_noise_percent = 1, least_straggler_percent = 10;

/* All are square: the batch is as large as the layers are wide. */
typedef struct learner {
    subject *own;
    int64_t side;
    uint64_t steps_done;
    ablate_tensor weights[2], gradients[2];
    ablate_tensor inputs, hidden, errors, hidden_errors;
    ablate_tensor scalars; /* zero, and the norms of the errors and of both gradients */
} learner;

static bool prepare(learner *self, subject *own) {
    *self = (learner){own, own->run->sizes.side / 2};
    ablate_tensor *const matrices[] = {
        &self->weights[0], &self->weights[1], &self->gradients[0], &self->gradients[1],
        &self->inputs,     &self->hidden,     &self->errors,       &self->hidden_errors};
    for (size_t i = 0; i < COUNT_OF(matrices); i++) {
        *matrices[i] = subject_take_tensor(own, ABLATE_SHAPE(self->side, self->side));
    }
    self->scalars = subject_take_tensor(own, ABLATE_SHAPE(4));
    if (!self->scalars.data) {
        return false;
    }
    own->run->backend->zero(own->handle, self->scalars.data, ablate_tensor_bytes(self->scalars));
    for (uint64_t i = 0; i < 2; i++) {
        own->tensor->fill_normal(own->handle, self->weights[i],
                                 ablate_random_key(i, "probe.weights"),
                                 1 / sqrtf((float)self->side));
    }
    return true;
}

static void step(learner *self) {
    const ablate_tensor_ops *ops = self->own->tensor;
    ablate_device *on = self->own->handle;
    const ablate_tensor zero = ablate_tensor_slice(self->scalars, 0, 1);
    const float mean = 1 / (float)self->side;
    const uint64_t number = self->steps_done++;

    ops->fill_normal(on, self->inputs, ablate_random_key(number, "probe.inputs"), 1);
    ops->fill_normal(on, self->errors, ablate_random_key(number, "probe.targets"), 1);
    ops->matmul(on, self->hidden, self->inputs, self->weights[0], 0, 1, 0, ABLATE_TF32);
    ops->map(on, self->hidden, ABLATE_MAXIMUM, self->hidden, zero, 0);
    ops->matmul(on, self->errors, self->hidden, self->weights[1], 0, 1, -1, ABLATE_TF32);

    ops->matmul(on, self->gradients[1], self->hidden, self->errors, ABLATE_TRANSPOSE_A, mean, 0,
                ABLATE_TF32);
    ops->matmul(on, self->hidden_errors, self->errors, self->weights[1], ABLATE_TRANSPOSE_B, 1, 0,
                ABLATE_TF32);
    ops->map(on, self->hidden, ABLATE_GREATER, self->hidden, zero, 0);
    ops->map(on, self->hidden_errors, ABLATE_MULTIPLY, self->hidden_errors, self->hidden, 0);
    ops->matmul(on, self->gradients[0], self->inputs, self->hidden_errors, ABLATE_TRANSPOSE_A, mean,
                0, ABLATE_TF32);

    /* The loss's largest curvature grows with the side, so the rate falls with it. */
    for (int i = 0; i < 2; i++) {
        const ablate_term terms[] = {{1, self->weights[i]}, {-mean, self->gradients[i]}};
        ops->combine(on, self->weights[i], terms, 2);
    }
}

/* The seconds for each. The host reads nothing back while the clock runs. */
static double time_steps(learner *self, int steps) {
    const double start = subject_drain(self->own);
    for (int i = 0; i < steps; i++) {
        step(self);
    }
    return (subject_drain(self->own) - start) / steps;
}

static void judge_learning(learner *self, int steps) {
    subject *own = self->own;
    const ablate_tensor measured[] = {self->errors, self->gradients[0], self->gradients[1]};
    for (int i = 0; i < 3; i++) {
        own->tensor->norm(own->handle, ablate_tensor_slice(self->scalars, 1 + i, 1), measured[i]);
    }
    float norms[4] = {0};
    own->run->backend->download(own->handle, norms, self->scalars.data, sizeof norms);
    const double loss = pow(norms[1] / (double)self->side, 2);
    const double gradient = fminf(norms[2], norms[3]);
    if (!isfinite(loss + norms[2] + norms[3])) {
        subject_judge(own, CHECK_TRAINING, VERDICT_INVALID, "the loss or a gradient is not finite");
    } else if (gradient < least_gradient_norm) {
        subject_judge(own, CHECK_TRAINING, VERDICT_INVALID, "the gradient vanished (norm %.2g)",
                      gradient);
    } else {
        subject_judge(own, CHECK_TRAINING, VERDICT_OK,
                      "%d trials of %d step%s; loss %.2f, gradient norm %.0f", TRIALS, steps,
                      plural((size_t)steps), loss, gradient);
    }
}

void check_training(subject *self) {
    learner net;
    if (prepare(&net, self)) {
        step(&net); /* loads the kernels */
        const double step_s = time_steps(&net, WARM_UP_STEPS - 1);
        const double trial_s = self->run->request->matmul_s / 2 / TRIALS;
        const int steps = (int)fmin(fmax(trial_s / step_s, 1), MOST_STEPS);
        double seconds[TRIALS];
        for (int i = 0; i < TRIALS; i++) {
            seconds[i] = time_steps(&net, steps);
        }
        const double range = gsl_stats_max(seconds, 1, TRIALS) - gsl_stats_min(seconds, 1, TRIALS);
        const double median = stats_median(seconds, TRIALS);
        self->figures[FIGURE_TRAINING] =
            PRODUCTS_IN_A_STEP * 2 * pow((double)net.side, 3) / median / 1e12;
        self->figures[FIGURE_NOISE] = 100 * range / median;
        judge_learning(&net, steps);
    }
    subject_finish(self, CHECK_TRAINING);
}

void check_stragglers(probe_run *run) {
    AUTO_FREE double *times = memory_new(run->count, sizeof *times);
    double noise = least_noise_percent;
    bool comparable = run->count > 1;
    for (size_t i = 0; i < run->count; i++) {
        const subject *each = &run->subjects[i];
        times[i] = 1 / each->figures[FIGURE_TRAINING];
        noise = fmax(noise, each->figures[FIGURE_NOISE]);
        comparable =
            comparable && isfinite(times[i]) && string_equal(each->name, run->subjects[0].name);
    }
    const double median = comparable ? stats_median(times, run->count) : NAN;
    const double limit = fmax(least_straggler_percent, 2 * noise);
    for (size_t i = 0; i < run->count; i++) {
        subject *each = &run->subjects[i];
        const double behind = 100 * (1 / each->figures[FIGURE_TRAINING] / median - 1);
        each->figures[FIGURE_STRAGGLER] = behind;
        if (comparable) {
            subject_judge(each, CHECK_STRAGGLERS, behind > limit ? VERDICT_WARNING : VERDICT_OK,
                          "the limit is %.0f%%", limit);
        } else {
            subject_judge(each, CHECK_STRAGGLERS, VERDICT_SKIPPED, "needs two GPUs%s",
                          run->count > 1 ? " or more, all of one type and trained" : "");
        }
    }
}
