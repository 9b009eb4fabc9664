/* The soft cap of "Gemma 2", arXiv 2408.00118, which github.com/KellerJordan/modded-nanogpt uses.
 */
#include <ablate/net.h>
#include <ablate/trick.h>

typedef struct logit_cap {
    double cap;
} logit_cap;

static const ablate_option options[] = {
    {ABLATE_OPTION(logit_cap, cap, REAL), .preset = "30", .min = 1e-3, .max = 1e6,
     .help = "c, which no logit reaches"},
    {0},
};

static ablate_value on_site(void *state, ablate_net *net, ablate_value x) {
    const logit_cap *self = state;
    if (!net_at(net, "logits")) {
        return x;
    }
    x = net_act(net, net_scale(net, x, 1 / self->cap, 0), ABLATE_TANH);
    return net_scale(net, x, self->cap, 0);
}

static const ablate_trick hooks = {.on_site = on_site};

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_TRICK(hooks),
    .name = "logit_cap",
    .summary = "Bounds the logits softly: z becomes c tanh(z / c)",
    .options = options,
    .state_size = sizeof(logit_cap),
};
