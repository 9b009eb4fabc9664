/* Lion: Chen et al., "Symbolic Discovery of Optimization Algorithms", arXiv 2302.06675.
 *
 *     w -= lr (sign(beta1 m + (1 - beta1) g) + weight_decay w);   m = beta2 m + (1 - beta2) g */
#include "descent.h"

typedef struct lion {
    descent descent;
    double beta1, beta2;
    ablate_tensor mean, direction;
} lion;

static const ablate_option options[] = {
    {ABLATE_OPTION(lion, beta1, REAL), .preset = "0.9", .min = 0, .max = 1,
     .help = "The running mean's share in the direction; the rest is this step's gradient"},
    {ABLATE_OPTION(lion, beta2, REAL), .preset = "0.99", .min = 0, .max = 1,
     .help = "The share that the gradients' running mean keeps"},
    DESCENT_OPTIONS("0"),
    {0},
};

static ablate_status setup(void *state, ablate_trial *trial, const ablate_group *group,
                           ablate_error *error) {
    lion *self = state;
    self->descent.spares_grads = true;
    self->mean = trial->host->state(trial, "mean", group->weights);
    self->direction = trial->host->scratch(trial, "direction", group->weights);
    return descent_setup(&self->descent, trial, group, error);
}

static void update(void *state, ablate_trial *trial, const ablate_group *group) {
    const lion *self = state;
    const ablate_tensor d = self->direction;
    descent_begin(&self->descent, trial, group);
    ABLATE_COMBINE(trial, d, {self->beta1, self->mean}, {1 - self->beta1, group->grads});
    trial->ops->map(trial->device, d, ABLATE_SIGN, d, d, 0);
    descent_finish(&self->descent, trial, group, d, group->lr);
    ABLATE_COMBINE(trial, self->mean, {self->beta2, self->mean}, {1 - self->beta2, group->grads});
}

static const ablate_optimizer hooks = {.setup = setup, .update = update};

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_OPTIMIZER(hooks),
    .name = "lion",
    .summary = "Steps along the sign of the momentum",
    .options = options,
    .state_size = sizeof(lion),
};
