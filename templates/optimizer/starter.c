/* An optimizer: RMSprop. <ablate/optimizer.h> has the other hooks, and <ablate/ops/tensor.h> the
 * ops, which run on CPU and GPU alike. The host owns `lr` and its schedule. */
#include <ablate/optimizer.h>

typedef struct optimizer {
    double beta; /* the host fills in the options */
    ablate_tensor mean_square, square;
} optimizer;

static const ablate_option options[] = {
    {ABLATE_OPTION(optimizer, beta, REAL), .preset = "0.9", .min = 0, .max = 0.9999,
     .help = "The share that the gradients' running mean square keeps"},
    {0},
};

static ablate_status setup(void *state, ablate_trial *trial, const ablate_group *group,
                           ablate_error *error) {
    (void)error;
    optimizer *self = state;
    self->mean_square = trial->host->state(trial, "mean_square", group->weights); /* starts at 0 */
    self->square = trial->host->scratch(trial, "square", group->weights);
    return ABLATE_OK;
}

static void update(void *state, ablate_trial *trial, const ablate_group *group) {
    const optimizer *self = state;
    const ablate_tensor g = group->grads;
    const ablate_tensor v = self->mean_square;
    /* v = beta v + (1 - beta) g g;   w -= lr g / (sqrt(v) + 1e-8) */
    trial->ops->map(trial->device, self->square, ABLATE_MULTIPLY, g, g, 0);
    ABLATE_COMBINE(trial, v, {self->beta, v}, {1 - self->beta, self->square});
    trial->ops->map(trial->device, g, ABLATE_DIVIDE_BY_ROOT, g, v, 1e-8F);
    ABLATE_COMBINE(trial, group->weights, {1, group->weights}, {-group->lr, g});
}

static const ablate_optimizer hooks = {.setup = setup, .update = update};

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_OPTIMIZER(hooks),
    .name = "starter",
    .summary = "Divides each gradient by its running root mean square",
    .options = options,
    .state_size = sizeof(optimizer),
};
