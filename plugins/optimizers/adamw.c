/* AdamW: Loshchilov and Hutter, "Decoupled Weight Decay Regularization", arXiv 1711.05101. With no
 * decay it is Kingma and Ba's Adam, arXiv 1412.6980. */
#include <ablate/optimizer.h>

typedef struct adamw {
    double beta1, beta2, epsilon, weight_decay;
    ablate_tensor mean, square;
} adamw;

static const ablate_option options[] = {
    {ABLATE_OPTION(adamw, beta1, REAL), .preset = "0.9", .min = 0, .max = 0.999999,
     .help = "The share that the gradients' running mean keeps"},
    {ABLATE_OPTION(adamw, beta2, REAL), .preset = "0.999", .min = 0, .max = 0.999999,
     .help = "The share that their running mean square keeps"},
    {ABLATE_OPTION(adamw, epsilon, REAL), .preset = "1e-8", .min = 1e-30, .max = 1e6,
     .help = "Added to the root of the mean square"},
    {ABLATE_OPTION(adamw, weight_decay, REAL), .preset = "0.01", .min = 0, .max = 1e6,
     .help = "Each step multiplies the weights by 1 - lr x weight_decay"},
    {0},
};

static ablate_status setup(void *state, ablate_trial *trial, const ablate_group *group,
                           ablate_error *error) {
    (void)error;
    adamw *self = state;
    self->mean = trial->host->state(trial, "mean", group->weights);
    self->square = trial->host->state(trial, "square", group->weights);
    return ABLATE_OK;
}

static void update(void *state, ablate_trial *trial, const ablate_group *group) {
    const adamw *self = state;
    const ablate_tensor g = group->grads;
    /* Both averages start at zero. Their corrections go into the scalars. */
    const double mean_bias = 1 - pow(self->beta1, (double)trial->step + 1);
    const double root_bias = sqrt(1 - pow(self->beta2, (double)trial->step + 1));

    ABLATE_COMBINE(trial, self->mean, {self->beta1, self->mean}, {1 - self->beta1, g});
    trial->ops->map(trial->device, g, ABLATE_MULTIPLY, g, g, 0);
    ABLATE_COMBINE(trial, self->square, {self->beta2, self->square}, {1 - self->beta2, g});
    trial->ops->map(trial->device, g, ABLATE_DIVIDE_BY_ROOT, self->mean, self->square,
                    (float)(self->epsilon * root_bias));
    ABLATE_COMBINE(trial, group->weights, {1 - group->lr * self->weight_decay, group->weights},
                   {-group->lr * root_bias / mean_bias, g});
}

static const ablate_optimizer hooks = {.setup = setup, .update = update};

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_OPTIMIZER(hooks),
    .name = "adamw",
    .summary = "Adam with decoupled weight decay",
    .options = options,
    .state_size = sizeof(adamw),
};
