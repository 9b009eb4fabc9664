/* Muon's control, as in crsmithdev/speedrun-rta: each layer's direction gets the norm of an
 * orthogonal matrix, but keeps its spectrum. */
#include "matrix_step.h"

static const ablate_option options[] = {MATRIX_STEP_OPTIONS("0.6", "true"), {0}};

static void update(void *state, ablate_trial *trial, const ablate_group *group) {
    matrix_step *self = state;
    matrix_step_begin(self, trial, group);
    trial->ops->rescale(trial->device, self->directions, self->orthogonal_norms, group->param_count,
                        1e-7F);
    matrix_step_finish(self, trial, group);
}

static const ablate_optimizer hooks = {.setup = matrix_step_setup, .update = update};

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_OPTIMIZER(hooks),
    .name = "normalized_sgd",
    .summary = "Muon without the orthogonalisation: momentum, normalised layer by layer",
    .options = options,
    .state_size = sizeof(matrix_step),
};
