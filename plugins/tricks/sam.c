/* SAM: Foret et al., "Sharpness-Aware Minimization for Efficiently Improving Generalization", arXiv
 * 2010.01412, and its adaptive form: Kwon et al., arXiv 2102.11600. The optimizer gets the gradient
 * of the same batch at w + e, so a step costs two passes. Each packed worker has its own norm.
 *
 *     e = rho g / |g|,   or adaptively   e = rho w^2 g / |w g| */
#include <ablate/trick.h>

typedef struct sam {
    double rho;
    bool adaptive;
    ablate_tensor start; /* the trained weights */
    ablate_tensor norms, factors;
} sam;

static const ablate_option options[] = {
    {ABLATE_OPTION(sam, rho, REAL), .preset = "0.05", .min = 0, .max = 1e3,
     .help = "How far uphill the gradient is taken; 0 turns the trick off"},
    {ABLATE_OPTION(sam, adaptive, BOOL), .preset = "false",
     .help = "Measure that distance in proportion to each weight, which wants a larger rho"},
    {0},
};

static ablate_status setup(void *state, ablate_trial *trial, ablate_error *error) {
    (void)error;
    sam *self = state;
    self->start = trial->host->scratch(trial, "start", trial->grads);
    self->norms = trial->host->scratch(trial, "norms", ABLATE_SHAPE(trial->replicas));
    self->factors = trial->host->scratch(trial, "factors", self->norms);
    return ABLATE_OK;
}

static void normalize_grads(const sam *self, ablate_trial *trial) {
    const ablate_replica_ops *each = trial->replica_ops;
    if (!each) {
        trial->ops->norm(trial->device, self->norms, trial->grads);
        trial->ops->map(trial->device, trial->grads, ABLATE_DIVIDE, trial->grads, self->norms,
                        1e-12F);
        return;
    }
    each->norms(trial->device, self->norms, trial->param_grads, trial->param_grad_count);
    ABLATE_COMBINE(trial, self->factors, {1});
    trial->ops->map(trial->device, self->factors, ABLATE_DIVIDE, self->factors, self->norms,
                    1e-12F);
    each->scale(trial->device, trial->param_grads, trial->param_grad_count, self->factors);
}

static void climb(void *state, ablate_trial *trial) {
    const sam *self = state;
    const ablate_tensor g = trial->grads;
    const ablate_tensor w = ablate_tensor_slice(trial->weights, 0, g.shape[0]);
    if (self->rho == 0) {
        return;
    }
    if (self->adaptive) {
        trial->ops->map(trial->device, g, ABLATE_MULTIPLY, g, w, 0);
    }
    normalize_grads(self, trial);
    if (self->adaptive) {
        trial->ops->map(trial->device, g, ABLATE_MULTIPLY, g, w, 0);
    }
    ABLATE_COMBINE(trial, self->start, {1, w});
    ABLATE_COMBINE(trial, w, {1, w}, {self->rho, g});
    trial->host->backpropagate(trial);
    ABLATE_COMBINE(trial, w, {1, self->start});
}

static const ablate_trick hooks = {
    .priority = -200, /* before all that use or change the gradients */
    .setup = setup,
    .before_update = climb,
};

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_TRICK(hooks),
    .name = "sam",
    .summary = "Takes each gradient a little uphill of the weights, in a second pass",
    .options = options,
    .state_size = sizeof(sam),
};
