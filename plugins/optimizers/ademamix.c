/* AdEMAMix: Pagliardini et al., "The AdEMAMix Optimizer: Better, Faster, Older", arXiv 2409.03137.
 * AdamW with a second, slow mean of the gradients, which has no correction for its start:
 *
 *     slow = beta3 slow + (1 - beta3) g;   u = (m + alpha slow) / (sqrt(v) + epsilon) */
#include "adam_step.h"

typedef struct ademamix {
    adam adam;
    double beta3, alpha;
    ablate_duration slow_warmup;
    ablate_tensor slow;
} ademamix;

static const ablate_option options[] = {
    ADAM_OPTIONS("0.9", "0.999"),
    {ABLATE_OPTION(ademamix, beta3, REAL), .preset = "0.9999", .min = 0.01, .max = 0.999999,
     .help = "The share that the slow mean keeps; a short training needs far less"},
    {ABLATE_OPTION(ademamix, alpha, REAL), .preset = "2", .min = 0, .max = 1e3,
     .help = "The weight of the slow mean"},
    {ABLATE_OPTION(ademamix, slow_warmup, DURATION), .preset = "0",
     .help = "For so long alpha rises from 0, and the slow mean's half-life from the fast one's"},
    DESCENT_OPTIONS("0"),
    {0},
};

static ablate_status setup(void *state, ablate_trial *trial, const ablate_group *group,
                           ablate_error *error) {
    ademamix *self = state;
    self->slow = trial->host->state(trial, "slow", group->weights);
    return adam_setup_with_direction(&self->adam, trial, group, error);
}

static void update(void *state, ablate_trial *trial, const ablate_group *group) {
    const ademamix *self = state;
    const adam *base = &self->adam;
    const ablate_tensor g = group->grads;
    const int64_t t = trial->step + 1;
    const int64_t warmup = ablate_steps(trial, self->slow_warmup);
    const double warm = t < warmup ? (double)t / (double)warmup : 1;
    const double beta3 = exp(1 / (((1 - warm) / log(base->beta1)) + (warm / log(self->beta3))));
    const ablate_adam_rule rule = adam_rule(base, t, -1);

    descent_begin(&base->descent, trial, group);
    adam_direction(base, trial, g, rule);
    ABLATE_COMBINE(trial, self->slow, {beta3, self->slow}, {1 - beta3, g});
    trial->ops->map(trial->device, g, ABLATE_DIVIDE_BY_ROOT, self->slow, base->square,
                    (float)rule.epsilon);
    ABLATE_COMBINE(trial, g, {1, base->direction},
                   {warm * self->alpha * sqrt(1 - pow(base->beta2, (double)t)), g});
    descent_finish(&base->descent, trial, group, g, group->lr);
}

static const ablate_optimizer hooks = {.setup = setup, .update = update};

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_OPTIMIZER(hooks),
    .name = "ademamix",
    .summary = "AdamW with a second, much slower momentum",
    .options = options,
    .state_size = sizeof(ademamix),
};
