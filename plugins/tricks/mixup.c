/* Mixup: Zhang et al., "mixup: Beyond Empirical Risk Minimization", arXiv 1710.09412. Each step
 * draws one share from Beta(alpha, alpha). */
#include "blending.h"

typedef struct mixup {
    double alpha;
    ablate_tensor copy;
} mixup;

static const ablate_option options[] = {
    {ABLATE_OPTION(mixup, alpha, REAL), .preset = "0.2", .min = 0, .max = 1e3,
     .help = "Of the Beta distribution: 0 mixes nothing, 1 makes every share as likely"},
    {0},
};

static ablate_status setup(void *state, ablate_trial *trial, ablate_error *error) {
    (void)error;
    mixup *self = state;
    self->copy = partners_room(trial);
    return ABLATE_OK;
}

static void mix(const mixup *self, ablate_trial *trial, ablate_tensor rows) {
    if (self->alpha == 0 || rows.shape[0] == 1) {
        return;
    }
    const ablate_key key =
        ablate_random_bits(ablate_random_key(trial->seed, "mixup"), (uint64_t)trial->step);
    const double share = draw_beta(self->alpha, key);
    const ablate_tensor next = partners_of(trial, self->copy, rows);
    ABLATE_COMBINE(trial, rows, {share, rows}, {1 - share, next});
}

static void mix_inputs(void *state, ablate_trial *trial, ablate_batch *batch) {
    mix(state, trial, batch->inputs);
}

static void mix_targets(void *state, ablate_trial *trial, ablate_batch *batch) {
    mix(state, trial, batch->targets);
}

static const ablate_trick hooks = {
    .setup = setup, .on_inputs = mix_inputs, .on_targets = mix_targets};

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_TRICK(hooks),
    .name = "mixup",
    .summary = "Trains on blends of two examples, and of their targets",
    .options = options,
    .state_size = sizeof(mixup),
};
