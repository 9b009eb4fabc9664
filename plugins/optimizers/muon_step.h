/* What Muon and NorMuon share. A Newton-Schulz iteration brings all singular values of each layer's
 * direction near 1, and a factor for the layer's shape follows. */
#ifndef ABLATE_OPTIMIZERS_MUON_STEP_H
#define ABLATE_OPTIMIZERS_MUON_STEP_H

#include "matrix_step.h"

enum { SHAPE_NONE, SHAPE_ORIGINAL, SHAPE_MATCH_ADAMW, SHAPE_SPECTRAL };
enum { POLAR_STEPS = 5 };

/* The optimizer's state, or its first member. */
typedef struct muon {
    matrix_step step;
    ablate_reals coefficients;
    int64_t iterations;
    bool polar_express;
    int shape_factor;
    const ablate_linalg_ops *linalg;
} muon;

static const char *const shape_factors[] = {"none", "original", "match_adamw", "spectral", NULL};

// clang-format off
#define MUON_OPTIONS(usual_iterations, usual_factor)                                               \
    {ABLATE_OPTION(muon, coefficients, REALS), .preset = "3.4445 -4.775 2.0315", .min = -1e3,      \
     .max = 1e3, .help = "a, b and c of the iteration X = a X + (b A + c A A) X, where A = X X'"}, \
    {ABLATE_OPTION(muon, iterations, INT), .preset = (usual_iterations), .min = 1, .max = 100,     \
     .help = "Newton-Schulz iterations per step"},                                                 \
    {ABLATE_OPTION(muon, polar_express, BOOL), .preset = "false",                                  \
     .help = "In place of coefficients, Polar Express's for each of 5 iterations"},                \
    {ABLATE_OPTION(muon, shape_factor, CHOICE), .preset = (usual_factor),                          \
     .choices = shape_factors,                                                                     \
     .help = "An m x n step times 1, sqrt(max(1, m/n)), 0.2 sqrt(max(m, n)) or sqrt(m/n)"}
// clang-format on

static inline ablate_status muon_check(const void *state, ablate_error *error) {
    const muon *self = state;
    if (self->coefficients.count != 3) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "coefficients takes three numbers, not %d",
                           (int)self->coefficients.count);
    }
    if (self->polar_express && self->iterations != POLAR_STEPS) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "polar_express needs iterations = %d",
                           POLAR_STEPS);
    }
    return ABLATE_OK;
}

static inline ablate_status muon_setup(void *state, ablate_trial *trial, const ablate_group *group,
                                       ablate_error *error) {
    muon *self = state;
    const ablate_status status = matrix_step_setup(state, trial, group, error);
    return status == ABLATE_OK && self->polar_express ? need_linalg(&self->linalg, trial, error)
                                                      : status;
}

/* Amsel et al., "The Polar Express", arXiv 2505.16932, with the table of modded-nanogpt. The first
 * row takes in its division of X by 1.02. */
static inline void polar_express(const muon *self, ablate_trial *trial, const ablate_group *group) {
    // clang-format off
    static const float table[3 * POLAR_STEPS] = {
        8.1565545F / 1.02F, -22.483293F / 1.061208F, 15.878770F / 1.1040808F,
        4.0429299F,         -2.8089175F,             0.50001785F,
        3.8916678F,         -2.7724842F,             0.50606482F,
        3.2857537F,         -2.3681295F,             0.46449024F,
        2.3465413F,         -1.7097828F,             0.42323551F,
    };
    // clang-format on
    self->linalg->orthogonalize(trial->device, self->step.directions, group->param_count, table,
                                POLAR_STEPS);
}

/* Leaves X in `directions`. */
static inline void muon_begin(const muon *self, ablate_trial *trial, const ablate_group *group) {
    const double *abc = self->coefficients.values;
    const float coefficients[] = {(float)abc[0], (float)abc[1], (float)abc[2]};
    matrix_step_begin(&self->step, trial, group);
    if (self->polar_express) {
        polar_express(self, trial, group);
    } else {
        trial->ops->orthogonalize(trial->device, self->step.directions, group->param_count,
                                  coefficients, (int)self->iterations);
    }
}

static inline void muon_finish(muon *self, ablate_trial *trial, const ablate_group *group) {
    for (int32_t i = 0; i < group->param_count; i++) {
        const ablate_tensor x = self->step.directions[i];
        const double m = (double)x.shape[1];
        const double n = (double)x.shape[2];
        const double factors[] = {[SHAPE_NONE] = 1,
                                  [SHAPE_ORIGINAL] = sqrt(fmax(1, m / n)),
                                  [SHAPE_MATCH_ADAMW] = 0.2 * sqrt(fmax(m, n)),
                                  [SHAPE_SPECTRAL] = sqrt(m / n)};
        if (factors[self->shape_factor] != 1) {
            ABLATE_COMBINE(trial, x, {factors[self->shape_factor], x});
        }
    }
    matrix_step_finish(&self->step, trial, group);
}

#endif
