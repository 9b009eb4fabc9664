/* Label smoothing: Szegedy et al., "Rethinking the Inception Architecture for Computer Vision",
 * arXiv 1512.00567. */
#include <ablate/trick.h>

typedef struct smoothing {
    double amount;
} smoothing;

static const ablate_option options[] = {
    {ABLATE_OPTION(smoothing, amount, REAL), .preset = "0.2", .min = 0, .max = 1,
     .help = "The share of each target that is spread over all classes"},
    {0},
};

static void smooth(void *state, ablate_trial *trial, ablate_batch *batch) {
    const smoothing *self = state;
    ABLATE_COMBINE(trial, batch->targets, {1 - self->amount, batch->targets},
                   {self->amount / trial->data->classes});
}

static const ablate_trick hooks = {.on_targets = smooth};

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_TRICK(hooks),
    .name = "label_smoothing",
    .summary = "Mixes each target with the uniform distribution",
    .options = options,
    .state_size = sizeof(smoothing),
};
