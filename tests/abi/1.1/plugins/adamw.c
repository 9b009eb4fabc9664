/* AdamW: Loshchilov and Hutter, "Decoupled Weight Decay Regularization", arXiv 1711.05101. */
#include "adam_step.h"

static const ablate_option options[] = {
    ADAM_OPTIONS,
    {ABLATE_OPTION(adam, weight_decay, REAL), .preset = "0.01", .min = 0, .max = 1e6,
     .help = "Each step multiplies the weights by 1 - lr x weight_decay"},
    {0},
};

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_OPTIMIZER(adam_hooks),
    .name = "adamw",
    .summary = "Adam with decoupled weight decay",
    .options = options,
    .state_size = sizeof(adam),
};
