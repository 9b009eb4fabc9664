/* Lion: Chen et al., "Symbolic Discovery of Optimization Algorithms", arXiv 2302.06675.
 *
 *     w -= lr (sign(beta1 m + (1 - beta1) g) + weight_decay w);   m = beta2 m + (1 - beta2) g */
#include <ablate/optimizer.h>

typedef struct lion {
    double beta1, beta2, weight_decay;
    ablate_tensor mean, direction;
} lion;

static const ablate_option options[] = {
    {ABLATE_OPTION(lion, beta1, REAL), .preset = "0.9", .min = 0, .max = 1,
     .help = "The running mean's share in the direction; the rest is this step's gradient"},
    {ABLATE_OPTION(lion, beta2, REAL), .preset = "0.99", .min = 0, .max = 1,
     .help = "The share that the gradients' running mean keeps"},
    {ABLATE_OPTION(lion, weight_decay, REAL), .preset = "0", .min = 0, .max = 1e6,
     .help = "Each step multiplies the weights by 1 - lr x weight_decay"},
    {0},
};

static ablate_status setup(void *state, ablate_trial *trial, const ablate_group *group,
                           ablate_error *error) {
    (void)error;
    lion *self = state;
    self->mean = trial->host->state(trial, "mean", group->weights);
    self->direction = trial->host->scratch(trial, "direction", group->weights);
    return ABLATE_OK;
}

static void update(void *state, ablate_trial *trial, const ablate_group *group) {
    const lion *self = state;
    const ablate_tensor d = self->direction;
    ABLATE_COMBINE(trial, d, {self->beta1, self->mean}, {1 - self->beta1, group->grads});
    trial->ops->map(trial->device, d, ABLATE_SIGN, d, d, 0);
    ABLATE_COMBINE(trial, group->weights, {1 - group->lr * self->weight_decay, group->weights},
                   {-group->lr, d});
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
