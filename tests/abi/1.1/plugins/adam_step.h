/* What Adam and AdamW share: everything but the option for weight decay. */
#ifndef ABLATE_ADAM_STEP_H
#define ABLATE_ADAM_STEP_H

#include <ablate/optimizer.h>

typedef struct adam {
    double beta1, beta2, epsilon, weight_decay;
    const ablate_tensor_ops *ops;
    ablate_tensor mean, square;
} adam;

/* clang-format off */
#define ADAM_OPTIONS                                                                               \
    {ABLATE_OPTION(adam, beta1, REAL), .preset = "0.9", .min = 0, .max = 0.999999,                 \
     .help = "The share that the gradients' running mean keeps"},                                  \
    {ABLATE_OPTION(adam, beta2, REAL), .preset = "0.999", .min = 0, .max = 0.999999,               \
     .help = "The share that their running mean square keeps"},                                    \
    {ABLATE_OPTION(adam, epsilon, REAL), .preset = "1e-8", .min = 1e-30, .max = 1e6,               \
     .help = "Added to the root of the mean square"}
/* clang-format on */

static ablate_status adam_setup(void *state, ablate_trial *trial, const ablate_group *group,
                                ablate_error *error) {
    adam *self = state;
    self->ops = trial->backend->family(trial->device, ABLATE_TENSOR_OPS, 2);
    if (!self->ops) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "the back end lacks the tensor op 'adam'");
    }
    self->mean = trial->host->state(trial, "mean", group->weights);
    self->square = trial->host->state(trial, "square", group->weights);
    return ABLATE_OK;
}

static void adam_update(void *state, ablate_trial *trial, const ablate_group *group) {
    const adam *self = state;
    /* Both averages start at zero. Their corrections go into the scalars. */
    const double mean_bias = 1 - pow(self->beta1, (double)trial->step + 1);
    const double root_bias = sqrt(1 - pow(self->beta2, (double)trial->step + 1));
    const ablate_adam_rule rule = {
        .beta1 = self->beta1,
        .beta2 = self->beta2,
        .epsilon = self->epsilon * root_bias,
        .rate = group->lr * root_bias / mean_bias,
        .decay = group->lr * self->weight_decay,
    };
    self->ops->adam(trial->device, group->weights, self->mean, self->square, group->grads, rule);
}

static const ablate_optimizer adam_hooks = {.setup = adam_setup, .update = adam_update};

#endif
