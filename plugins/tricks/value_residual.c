/* Zhou et al., "Value Residual Learning", arXiv 2410.17897, with the learned share of
 * github.com/KellerJordan/modded-nanogpt: v = (1 - l) v + l v of the first layer. */
#include <ablate/net.h>
#include <ablate/trick.h>

typedef struct value_residual {
    double start;
} value_residual;

static const ablate_option options[] = {
    {ABLATE_OPTION(value_residual, start, REAL), .preset = "0.5", .min = 0, .max = 1,
     .help = "The first value of l, the first layer's share"},
    {0},
};

static ablate_value on_site(void *state, ablate_net *net, ablate_value x) {
    const value_residual *self = state;
    const ablate_site *site = net_at(net, "value");
    if (site && site->count == 1) {
        net_fail(net, "it needs a second layer of attention");
    }
    if (!site || site->index == 0) {
        return x;
    }
    const ablate_value share =
        NET_PARAM(net, .weights = {"share", .init = NET_INIT(CONSTANT, self->start)});
    x = net_multiply(net, x, net_scale(net, share, -1, 1));
    return net_add(net, x, net_multiply(net, net_first(net, "value"), share));
}

static const ablate_trick hooks = {.on_site = on_site};

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_TRICK(hooks),
    .name = "value_residual",
    .summary = "Mixes the first layer's attention values into those of each later one",
    .options = options,
    .state_size = sizeof(value_residual),
};
