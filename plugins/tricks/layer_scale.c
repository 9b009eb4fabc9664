/* Touvron et al., "Going deeper with Image Transformers", arXiv 2103.17239. */
#include <ablate/net.h>
#include <ablate/trick.h>

typedef struct layer_scale {
    double start;
} layer_scale;

static const ablate_option options[] = {
    {ABLATE_OPTION(layer_scale, start, REAL), .preset = "0.1", .min = 0, .max = 100,
     .help = "The first value of each gain"},
    {0},
};

static ablate_value on_site(void *state, ablate_net *net, ablate_value x) {
    const layer_scale *self = state;
    if (!net_at(net, "branch")) {
        return x;
    }
    return net_multiply(net, x,
                        NET_PARAM(net, .out = net_shape(net, x).channels,
                                  .weights.init = NET_INIT(CONSTANT, self->start)));
}

static const ablate_trick hooks = {.on_site = on_site};

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_TRICK(hooks),
    .name = "layer_scale",
    .summary = "Gives each channel of each residual branch a learned gain, which starts small",
    .options = options,
    .state_size = sizeof(layer_scale),
};
