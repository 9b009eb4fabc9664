/* Adam's two moments, for all rules that are built on them.
 *
 *     m = beta1 m + (1 - beta1) g;   v = beta2 v + (1 - beta2) g^2;   u = m / (sqrt(v) + epsilon)
 *
 * Both start at zero, so after t steps they are divided by 1 - beta^t. */
#ifndef ABLATE_OPTIMIZERS_ADAM_STEP_H
#define ABLATE_OPTIMIZERS_ADAM_STEP_H

#include "descent.h"

/* The optimizer's state, or its first member. */
typedef struct adam {
    descent descent;
    double beta1, beta2, epsilon;
    const ablate_tensor_ops *ops;
    ablate_tensor mean, square;
    ablate_tensor direction;
} adam;

// clang-format off
#define ADAM_OPTIONS(usual_beta1, usual_beta2)                                                     \
    {ABLATE_OPTION(adam, beta1, REAL), .preset = (usual_beta1), .min = 0, .max = 0.999999,         \
     .help = "The share that the gradients' running mean keeps"},                                  \
    {ABLATE_OPTION(adam, beta2, REAL), .preset = (usual_beta2), .min = 0, .max = 0.999999,         \
     .help = "The share that their running mean square keeps"},                                    \
    {ABLATE_OPTION(adam, epsilon, REAL), .preset = "1e-8", .min = 1e-30, .max = 1e6,               \
     .help = "Added to the root of the mean square"}
// clang-format on

static inline ablate_status adam_setup(void *state, ablate_trial *trial, const ablate_group *group,
                                       ablate_error *error) {
    adam *self = state;
    self->ops = trial->backend->family(trial->device, ABLATE_TENSOR_OPS, 2);
    if (!self->ops) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "the back end lacks the tensor op 'adam'");
    }
    self->descent.spares_grads = true;
    self->mean = trial->host->state(trial, "mean", group->weights);
    self->square = trial->host->state(trial, "square", group->weights);
    if (!descent_is_plain(&self->descent)) {
        self->direction = trial->host->scratch(trial, "direction", group->weights);
    }
    return descent_setup(&self->descent, trial, group, error);
}

/* For a rule that always calls `adam_direction`, and overwrites the gradients. */
static inline ablate_status adam_setup_with_direction(adam *self, ablate_trial *trial,
                                                      const ablate_group *group,
                                                      ablate_error *error) {
    if (descent_is_plain(&self->descent)) {
        self->direction = trial->host->scratch(trial, "direction", group->weights);
    }
    const ablate_status status = adam_setup(self, trial, group, error);
    self->descent.spares_grads = false;
    return status;
}

/* Step t, from 1. The corrections go into the scalars. */
static inline ablate_adam_rule adam_rule(const adam *self, int64_t t, double rate) {
    const double mean_bias = 1 - pow(self->beta1, (double)t);
    const double root_bias = sqrt(1 - pow(self->beta2, (double)t));
    return (ablate_adam_rule){.beta1 = self->beta1,
                              .beta2 = self->beta2,
                              .epsilon = self->epsilon * root_bias,
                              .rate = rate * root_bias / mean_bias};
}

/* Takes `grads` into the moments, and leaves u in `direction`, for a rule whose rate is -1. */
static inline void adam_direction(const adam *self, ablate_trial *trial, ablate_tensor grads,
                                  ablate_adam_rule rule) {
    ABLATE_COMBINE(trial, self->direction, {0});
    self->ops->adam(trial->device, self->direction, self->mean, self->square, grads, rule);
}

/* A whole step on these gradients, after `descent_begin`. */
static inline void adam_descend(const adam *self, ablate_trial *trial, const ablate_group *group,
                                ablate_tensor grads) {
    if (descent_is_plain(&self->descent)) {
        ablate_adam_rule rule = adam_rule(self, trial->step + 1, group->lr);
        rule.decay = group->lr * self->descent.weight_decay;
        self->ops->adam(trial->device, group->weights, self->mean, self->square, grads, rule);
    } else {
        adam_direction(self, trial, grads, adam_rule(self, trial->step + 1, -1));
        descent_finish(&self->descent, trial, group, self->direction, group->lr);
    }
}

static inline void adam_update(void *state, ablate_trial *trial, const ablate_group *group) {
    const adam *self = state;
    descent_begin(&self->descent, trial, group);
    adam_descend(self, trial, group, group->grads);
}

#endif
