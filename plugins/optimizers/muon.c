/* Muon: Jordan et al., "Muon: An optimizer for hidden layers in neural networks" (2024), with the
 * weight rescaling of Jordan's cifar10-airbench, whose settings are the defaults. */
#include "muon_step.h"

static const ablate_option options[] = {
    MATRIX_STEP_OPTIONS("0.6", "true"),
    MUON_OPTIONS("3", "none"),
    {0},
};

static void update(void *state, ablate_trial *trial, const ablate_group *group) {
    muon_begin(state, trial, group);
    muon_finish(state, trial, group);
}

static const ablate_optimizer hooks = {.setup = muon_setup, .update = update};

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_OPTIMIZER(hooks),
    .name = "muon",
    .summary = "Momentum, orthogonalised layer by layer",
    .options = options,
    .state_size = sizeof(muon),
    .check = muon_check,
};
