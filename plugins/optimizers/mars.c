/* MARS-AdamW: Yuan et al., "MARS: Unleashing the Power of Variance Reduction for Training Large
 * Models", arXiv 2411.10438, in its approximate form. AdamW gets, clipped tensor by tensor,
 *
 *     c = g + gamma beta1 / (1 - beta1) (g - the last step's g) */
#include "adam_step.h"

typedef struct mars {
    adam adam;
    double gamma, max_norm;
    ablate_tensor last;
    layerwise factors;
} mars;

static const ablate_option options[] = {
    ADAM_OPTIONS("0.95", "0.99"),
    {ABLATE_OPTION(mars, gamma, REAL), .preset = "0.025", .min = 0, .max = 1,
     .help = "The strength of the correction"},
    {ABLATE_OPTION(mars, max_norm, REAL), .preset = "1", .min = 1e-30, .max = 1e30,
     .help = "Of each tensor's corrected gradient; 1 is meant for a loss that is a mean"},
    DESCENT_OPTIONS("0"),
    {0},
};

static ablate_status setup(void *state, ablate_trial *trial, const ablate_group *group,
                           ablate_error *error) {
    mars *self = state;
    self->last = trial->host->state(trial, "last", group->weights);
    const ablate_status status = layerwise_setup(&self->factors, trial, group, error);
    return status == ABLATE_OK ? adam_setup(&self->adam, trial, group, error) : status;
}

static void clip(const mars *self, ablate_trial *trial, const ablate_group *group,
                 ablate_tensor c) {
    const ablate_tensor factors = self->factors.numbers;
    layerwise_reduce(&self->factors, trial, group, factors, trial->ops->norm, c);
    trial->ops->map(trial->device, factors, ABLATE_CLIP_FACTOR, factors, factors,
                    (float)self->max_norm);
    layerwise_scale(&self->factors, trial, group, c);
}

static void update(void *state, ablate_trial *trial, const ablate_group *group) {
    const mars *self = state;
    const double push = self->gamma * self->adam.beta1 / (1 - self->adam.beta1);
    const ablate_tensor c = self->last;
    descent_begin(&self->adam.descent, trial, group);
    ABLATE_COMBINE(trial, c, {1 + push, group->grads}, {-push, self->last});
    clip(self, trial, group, c);
    adam_descend(&self->adam, trial, group, c);
    ABLATE_COMBINE(trial, self->last, {1, group->grads});
}

static const ablate_optimizer hooks = {.setup = setup, .update = update};

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_OPTIMIZER(hooks),
    .name = "mars",
    .summary = "AdamW on a gradient that is corrected by its last change",
    .options = options,
    .state_size = sizeof(mars),
};
