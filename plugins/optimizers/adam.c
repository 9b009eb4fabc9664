/* Adam: Kingma and Ba, "A Method for Stochastic Optimization", arXiv 1412.6980. */
#include "adam_step.h"

static const ablate_option options[] = {ADAM_OPTIONS("0.9", "0.999"), {0}};

static const ablate_optimizer hooks = {.setup = adam_setup, .update = adam_update};

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_OPTIMIZER(hooks),
    .name = "adam",
    .summary = "Adam, without weight decay",
    .options = options,
    .state_size = sizeof(adam),
};
