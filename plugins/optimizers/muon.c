/* Muon: Jordan et al., "Muon: An optimizer for hidden layers in neural networks" (2024), with the
 * weight rescaling of Jordan's cifar10-airbench. A Newton-Schulz iteration brings all singular
 * values of each layer's direction near 1. */
#include "matrix_step.h"

typedef struct muon {
    matrix_step step;
    ablate_reals coefficients;
    int64_t iterations;
} muon;

static const ablate_option options[] = {
    MATRIX_STEP_OPTIONS,
    {ABLATE_OPTION(muon, coefficients, REALS), .preset = "3.4445 -4.775 2.0315", .min = -1e3,
     .max = 1e3, .help = "a, b and c of the iteration X = a X + (b A + c A A) X, where A = X X'"},
    {ABLATE_OPTION(muon, iterations, INT), .preset = "3", .min = 1, .max = 100,
     .help = "Newton-Schulz iterations per step"},
    {0},
};

static ablate_status check(const void *state, ablate_error *error) {
    const muon *self = state;
    if (self->coefficients.count != 3) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "coefficients takes three numbers, not %d",
                           (int)self->coefficients.count);
    }
    return ABLATE_OK;
}

static void update(void *state, ablate_trial *trial, const ablate_group *group) {
    muon *self = state;
    const double *abc = self->coefficients.values;
    const float coefficients[] = {(float)abc[0], (float)abc[1], (float)abc[2]};
    matrix_step_begin(&self->step, trial, group);
    trial->ops->orthogonalize(trial->device, self->step.directions, group->param_count,
                              coefficients, (int)self->iterations);
    matrix_step_finish(&self->step, trial, group);
}

static const ablate_optimizer hooks = {.setup = matrix_step_setup, .update = update};

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_OPTIMIZER(hooks),
    .name = "muon",
    .summary = "Momentum, orthogonalised layer by layer",
    .options = options,
    .state_size = sizeof(muon),
    .check = check,
};
