/* AdamW: Loshchilov and Hutter, "Decoupled Weight Decay Regularization", arXiv 1711.05101. */
#include "adam_step.h"

static const ablate_option options[] = {ADAM_OPTIONS("0.9", "0.999"), DESCENT_OPTIONS("0.01"), {0}};

static const ablate_optimizer hooks = {.setup = adam_setup, .update = adam_update};

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_OPTIMIZER(hooks),
    .name = "adamw",
    .summary = "Adam with decoupled weight decay",
    .options = options,
    .state_size = sizeof(adam),
};
