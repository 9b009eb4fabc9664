/* Shampoo: Gupta et al., "Shampoo: Preconditioned Stochastic Tensor Optimization", arXiv
 * 1802.09568, in the form of Shi et al., arXiv 2309.06497, without its blocks. Along each of a
 * tensor's k axes that have a factor, Adam's mean is multiplied by (factor + root_epsilon)^(-1/2k).
 * Until the first of these are made, the steps are Adam's. */
#include "kronecker.h"

typedef struct shampoo {
    kronecker kronecker;
    double root_epsilon;
    bool graft;
    ablate_tensor norms, adam_norms;
} shampoo;

static const ablate_option options[] = {
    ADAM_OPTIONS("0.95", "0.95"),
    KRONECKER_OPTIONS,
    {ABLATE_OPTION(shampoo, root_epsilon, REAL), .preset = "1e-12", .min = 1e-30, .max = 1e6,
     .help = "Added to the factors' eigenvalues"},
    {ABLATE_OPTION(shampoo, graft, BOOL), .preset = "true",
     .help = "Give each tensor's step the length of Adam's"},
    DESCENT_OPTIONS("0"),
    {0},
};

static ablate_status setup(void *state, ablate_trial *trial, const ablate_group *group,
                           ablate_error *error) {
    shampoo *self = state;
    self->norms = replica_numbers(trial, "norms");
    self->adam_norms = replica_numbers(trial, "Adam's norms");
    return kronecker_setup(&self->kronecker, trial, group, 1, error);
}

/* As W' W, where W's rows are the eigenvectors times half the power of their values. Rounding can
 * make one of those slightly negative. */
static void renew_root(const shampoo *self, ablate_trial *trial, const factor *axis, double power) {
    const kronecker *base = &self->kronecker;
    const ablate_tensor w = ablate_tensor_reshape(base->spares[0], axis->moment);
    const ablate_tensor values = kronecker_values(base, axis);
    const double bias = 1 - pow(base->adam.beta2, (double)trial->step + 1);
    ABLATE_COMBINE(trial, w, {1 / bias, axis->moment});
    base->linalg->eigh(trial->device, w, values);
    trial->ops->map(trial->device, values, ABLATE_ABS, values, values, 0);
    ABLATE_COMBINE(trial, values, {1, values}, {self->root_epsilon});
    trial->ops->map(trial->device, values, ABLATE_LOG, values, values, 0);
    ABLATE_COMBINE(trial, values, {power / 2, values});
    trial->ops->map(trial->device, values, ABLATE_EXP, values, values, 0);
    base->linalg->broadcast(trial->device, w, ABLATE_MULTIPLY, w, values, 0);
    multiply(trial, axis->matrix, w, w, ABLATE_TRANSPOSE_A);
}

static void renew_roots(const shampoo *self, ablate_trial *trial, const factored *layer) {
    for (const factor *axis = layer->axes; axis < layer->axes + layer->axis_count; axis++) {
        if (axis->moment.data) {
            renew_root(self, trial, axis, -0.5 / layer->factor_count);
        }
    }
}

static void graft(const shampoo *self, ablate_trial *trial, ablate_tensor u, ablate_tensor adams) {
    trial->ops->norm(trial->device, self->norms, u);
    trial->ops->norm(trial->device, self->adam_norms, adams);
    trial->ops->map(trial->device, self->norms, ABLATE_DIVIDE, self->adam_norms, self->norms,
                    1e-16F);
    self->kronecker.linalg->broadcast(trial->device, u, ABLATE_MULTIPLY, u, self->norms, 0);
}

static void update(void *state, ablate_trial *trial, const ablate_group *group) {
    const shampoo *self = state;
    const kronecker *base = &self->kronecker;
    const adam *inner = &base->adam;
    const int64_t t = trial->step + 1;
    descent_begin(&inner->descent, trial, group);
    kronecker_accumulate(base, trial, group, inner->beta2, 1 - inner->beta2);
    adam_direction(inner, trial, group->grads, adam_rule(inner, t, -1));
    if (t < base->every) {
        descent_finish(&inner->descent, trial, group, inner->direction, group->lr);
        return;
    }
    ABLATE_COMBINE(trial, group->grads, {1 / (1 - pow(inner->beta1, (double)t)), inner->mean});
    for (int32_t i = 0; i < group->param_count; i++) {
        const ablate_tensor u = layer_of(group->grads, group, i);
        if (t % base->every == 0) {
            renew_roots(self, trial, &base->layers[i]);
        }
        kronecker_apply(base, trial, &base->layers[i], u, false);
        if (self->graft) {
            graft(self, trial, u, layer_of(inner->direction, group, i));
        }
    }
    descent_finish(&inner->descent, trial, group, group->grads, group->lr);
}

static const ablate_optimizer hooks = {.setup = setup, .update = update};

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_OPTIMIZER(hooks),
    .name = "shampoo",
    .summary = "Momentum, preconditioned along each axis of a tensor",
    .options = options,
    .state_size = sizeof(shampoo),
};
