/* SOAP: Vyas et al., "SOAP: Improving and Stabilizing Shampoo using Adam", arXiv 2409.11321. AdamW
 * in the basis of the eigenvectors of Shampoo's factors, which are the rows of each axis's matrix.
 * The first step only finds them. Later, a step of power iteration renews them. Vectors get plain
 * AdamW. */
#include "kronecker.h"

typedef struct soap {
    kronecker kronecker;
    ablate_tensor order; /* room for a factor */
} soap;

static const ablate_option options[] = {
    ADAM_OPTIONS("0.95", "0.95"),
    KRONECKER_OPTIONS,
    DESCENT_OPTIONS("0.01"),
    {0},
};

static ablate_status setup(void *state, ablate_trial *trial, const ablate_group *group,
                           ablate_error *error) {
    soap *self = state;
    const ablate_status status = kronecker_setup(&self->kronecker, trial, group, 2, error);
    const int64_t longest = self->kronecker.values.shape[1];
    self->order =
        trial->host->scratch(trial, "order", ABLATE_SHAPE(trial->replicas, longest, longest));
    return status;
}

static void find_basis(const kronecker *self, ablate_trial *trial, const factored *layer) {
    for (const factor *axis = layer->axes; axis < layer->axes + layer->axis_count; axis++) {
        if (axis->moment.data) {
            ABLATE_COMBINE(trial, axis->matrix, {1, axis->moment});
            self->linalg->eigh(trial->device, axis->matrix, kronecker_values(self, axis));
        }
    }
}

/* QR needs the rows by falling eigenvalue, and the mean square has to follow them. */
static void renew_axis(const soap *self, ablate_trial *trial, const factored *layer, int k,
                       ablate_tensor square) {
    const kronecker *base = &self->kronecker;
    const factor *axis = &layer->axes[k];
    const ablate_tensor product = ablate_tensor_reshape(base->spares[1], axis->matrix);
    const ablate_tensor order = ablate_tensor_reshape(self->order, axis->matrix);
    const ablate_tensor values = kronecker_values(base, axis);
    multiply(trial, product, axis->matrix, axis->moment, 0);
    trial->ops->map(trial->device, order, ABLATE_MULTIPLY, product, axis->matrix, 0);
    trial->ops->sum(trial->device, values, order);
    base->linalg->sorting_matrix(trial->device, order, values);
    multiply(trial, axis->matrix, order, product, 0);
    base->linalg->qr(trial->device, axis->matrix);

    factored sorting = *layer;
    for (int i = 0; i < layer->axis_count; i++) {
        sorting.axes[i].matrix = i == k ? order : (ablate_tensor){0};
    }
    kronecker_apply(base, trial, &sorting, square, false);
}

static void renew_bases(const soap *self, ablate_trial *trial, const ablate_group *group) {
    const kronecker *base = &self->kronecker;
    kronecker_apply_all(base, trial, group, base->adam.mean, true);
    for (int32_t i = 0; i < group->param_count; i++) {
        for (int k = 0; k < base->layers[i].axis_count; k++) {
            if (base->layers[i].axes[k].moment.data) {
                renew_axis(self, trial, &base->layers[i], k, layer_of(base->adam.square, group, i));
            }
        }
    }
    kronecker_apply_all(base, trial, group, base->adam.mean, false);
}

static void update(void *state, ablate_trial *trial, const ablate_group *group) {
    const soap *self = state;
    const kronecker *base = &self->kronecker;
    const adam *inner = &base->adam;
    descent_begin(&inner->descent, trial, group);
    kronecker_accumulate(base, trial, group, inner->beta2, 1 - inner->beta2);
    if (trial->step == 0) {
        for (int32_t i = 0; i < group->param_count; i++) {
            find_basis(base, trial, &base->layers[i]);
        }
        return;
    }
    ablate_adam_rule rule = adam_rule(inner, trial->step, -1);
    rule.epsilon = inner->epsilon; /* the authors' meets the uncorrected root */
    kronecker_apply_all(base, trial, group, group->grads, false);
    adam_direction(inner, trial, group->grads, rule);
    kronecker_apply_all(base, trial, group, inner->direction, true);
    /* They also decay after the step, and so shorten it. */
    descent_finish(&inner->descent, trial, group, inner->direction,
                   group->lr * (1 - (group->lr * inner->descent.weight_decay)));
    if (trial->step % base->every == 0) {
        renew_bases(self, trial, group);
    }
}

static const ablate_optimizer hooks = {.setup = setup, .update = update};

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_OPTIMIZER(hooks),
    .name = "soap",
    .summary = "AdamW in the eigenbasis of Shampoo's preconditioner",
    .options = options,
    .state_size = sizeof(soap),
};
