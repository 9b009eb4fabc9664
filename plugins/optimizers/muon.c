/* Muon: Jordan et al., "Muon: An optimizer for hidden layers in neural networks" (2024), with the
 * weight rescaling of Jordan's cifar10-airbench, whose settings are the defaults. */
#include "muon_step.h"

typedef struct plain_muon {
    muon muon;
    double ascent, ascent_start;
    ablate_tensor uphill; /* what the weights hold of the ascent */
} plain_muon;

static const ablate_option options[] = {
    MATRIX_STEP_OPTIONS("0.6", "true"),
    MUON_OPTIONS("3", "none"),
    {ABLATE_OPTION(plain_muon, ascent, REAL), .preset = "0", .min = 0, .max = 1e6,
     .help = "Take each gradient uphill, by a step of this rate against the last direction"},
    {ABLATE_OPTION(plain_muon, ascent_start, REAL), .preset = "1", .min = 0, .max = 100,
     .help = "Multiplies the ascent at first; the factor moves to 1 in a straight line"},
    {0},
};

static ablate_status setup(void *state, ablate_trial *trial, const ablate_group *group,
                           ablate_error *error) {
    plain_muon *self = state;
    if (self->ascent > 0) {
        self->uphill = trial->host->state(trial, "uphill", group->weights);
    }
    return muon_setup(state, trial, group, error);
}

/* After Becker et al., "Momentum-SAM", arXiv 2401.12033. The weights stay uphill between steps, so
 * the ascent fades over the last tenth of them. */
static double current_ascent(const plain_muon *self, const ablate_trial *trial) {
    const double left = 1 - ((double)(trial->step + 1) / (double)trial->steps);
    return self->ascent * (1 + ((self->ascent_start - 1) * left)) * fmin(1, 10 * left);
}

static void update_with_ascent(plain_muon *self, ablate_trial *trial, const ablate_group *group) {
    muon_begin(&self->muon, trial, group);
    ABLATE_COMBINE(trial, group->weights, {1, group->weights}, {-1, self->uphill});
    muon_finish(&self->muon, trial, group);
    ABLATE_COMBINE(trial, self->uphill, {current_ascent(self, trial), group->grads});
    ABLATE_COMBINE(trial, group->weights, {1, group->weights}, {1, self->uphill});
}

static void update_in_one_op(plain_muon *self, ablate_trial *trial, const ablate_group *group) {
    matrix_step *step = &self->muon.step;
    const bool rescales = matrix_step_rescales(step, trial);
    for (int32_t i = 0; i < group->param_count; i++) {
        ablate_muon_layer *layer = &self->muon.layers[i];
        const double factor = muon_factor(&self->muon, trial, group, i);
        layer->weights = step->weights[i];
        layer->norm = rescales ? step->weight_norms[i] : 0;
        layer->rate = group->lr * factor;
        if (self->ascent > 0) {
            layer->uphill = layer_of(self->uphill, group, i);
            layer->ascent = current_ascent(self, trial) * factor;
        }
    }
    muon_call_fused(&self->muon, trial, group);
}

static void update(void *state, ablate_trial *trial, const ablate_group *group) {
    plain_muon *self = state;
    if (self->muon.fused && descent_is_plain(&self->muon.step.descent)) {
        update_in_one_op(self, trial, group);
    } else if (self->ascent > 0) {
        update_with_ascent(self, trial, group);
    } else {
        muon_begin(&self->muon, trial, group);
        muon_finish(&self->muon, trial, group);
    }
}

static const ablate_optimizer hooks = {.setup = setup, .reset = muon_reset, .update = update};

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_OPTIMIZER(hooks),
    .name = "muon",
    .summary = "Momentum, orthogonalised layer by layer",
    .options = options,
    .state_size = sizeof(plain_muon),
    .check = muon_check,
};
