/* Clipping by the norm of the whole gradient: Pascanu et al., "On the difficulty of training
 * Recurrent Neural Networks", arXiv 1211.5063. The norm stays on the device, so no step waits.
 * Packed workers are clipped each by its own norm. */
#include <ablate/trick.h>

typedef struct grad_clip {
    double max_norm;
    ablate_tensor norm, factor;
} grad_clip;

static const ablate_option options[] = {
    {ABLATE_OPTION(grad_clip, max_norm, REAL), .preset = "1", .min = 0, .max = 1e30,
     .help = "Of the model's gradient, which for airbench is a sum over the batch"},
    {0},
};

static ablate_status setup(void *state, ablate_trial *trial, ablate_error *error) {
    (void)error;
    grad_clip *self = state;
    self->factor = trial->host->scratch(trial, "factor", ABLATE_SHAPE(trial->replicas));
    self->norm = trial->host->scratch(trial, "norm", self->factor);
    trial->host->plot(trial, "norm", self->norm);
    return ABLATE_OK;
}

static void clip(void *state, ablate_trial *trial) {
    const grad_clip *self = state;
    const ablate_tensor factor = self->factor;
    const ablate_replica_ops *each = trial->replica_ops;
    if (each) {
        each->norms(trial->device, self->norm, trial->param_grads, trial->param_grad_count);
    } else {
        trial->ops->norm(trial->device, self->norm, trial->grads);
    }
    trial->ops->map(trial->device, factor, ABLATE_CLIP_FACTOR, self->norm, self->norm,
                    (float)self->max_norm);
    if (each) {
        each->scale(trial->device, trial->param_grads, trial->param_grad_count, factor);
    } else {
        trial->ops->map(trial->device, trial->grads, ABLATE_MULTIPLY, trial->grads, factor, 0);
    }
}

static const ablate_trick hooks = {
    .priority = 100, /* after the tricks that change the gradients */
    .setup = setup,
    .before_update = clip,
};

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_TRICK(hooks),
    .name = "grad_clip",
    .summary = "Scales the gradient down where its norm exceeds a limit",
    .options = options,
    .state_size = sizeof(grad_clip),
};
