/* SGD with Nesterov's momentum (Sutskever et al., "On the importance of initialization and momentum
 * in deep learning", 2013), in PyTorch's form:
 *
 *     g += lambda w;   m = momentum m + g;   w -= lr (g + momentum m)
 *
 * lambda is weight_decay + decay x batch size / peak rate. So at the peak the weights shrink by
 * `decay` for each example seen, whatever the rate and the batch size (Jordan, arXiv 2404.00498).
 */
#include <ablate/optimizer.h>

typedef struct sgd {
    double momentum, decay, weight_decay;
    bool nesterov;
    const ablate_tensor_ops *ops;
    ablate_tensor velocity;
} sgd;

static const ablate_option options[] = {
    {ABLATE_OPTION(sgd, momentum, REAL), .preset = "0.85", .min = 0, .max = 1,
     .help = "The share of the velocity that each step keeps"},
    {ABLATE_OPTION(sgd, nesterov, BOOL), .preset = "true",
     .help = "Step along gradient + momentum x velocity; otherwise along the velocity"},
    {ABLATE_OPTION(sgd, decay, REAL), .preset = "0", .min = 0, .max = 1,
     .help = "Weight decay per example at the peak rate; it is multiplied by the batch size"},
    {ABLATE_OPTION(sgd, weight_decay, REAL), .preset = "0", .min = 0, .max = 1e6,
     .help = "Plain L2, as in PyTorch: this times the weights is added to the gradient"},
    {0},
};

static ablate_status setup(void *state, ablate_trial *trial, const ablate_group *group,
                           ablate_error *error) {
    sgd *self = state;
    self->ops = trial->backend->family(trial->device, ABLATE_TENSOR_OPS, 3);
    if (!self->ops) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "the back end lacks the tensor op 'sgd'");
    }
    self->velocity = trial->host->state(trial, "velocity", group->weights);
    return ABLATE_OK;
}

static void update(void *state, ablate_trial *trial, const ablate_group *group) {
    const sgd *self = state;
    const double lr = group->lr;
    const double lambda =
        self->weight_decay +
        (group->peak_lr > 0 ? self->decay * trial->batch_size / group->peak_lr : 0);

    const ablate_sgd_rule plain = {self->momentum, lambda, 1, 0, -lr};
    const ablate_sgd_rule nesterov = {self->momentum, lambda, 1 - lr * lambda, -lr,
                                      -lr * self->momentum};
    self->ops->sgd(trial->device, group->weights, self->velocity, group->grads,
                   self->nesterov ? nesterov : plain);
}

static const ablate_optimizer hooks = {.setup = setup, .update = update};

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_OPTIMIZER(hooks),
    .name = "sgd",
    .summary = "Stochastic gradient descent with momentum and weight decay",
    .options = options,
    .state_size = sizeof(sgd),
};
