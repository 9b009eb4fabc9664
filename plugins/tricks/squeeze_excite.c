/* Hu et al., "Squeeze-and-Excitation Networks", arXiv 1709.01507. It acts on each residual branch,
 * or between the blocks of a network that has none. */
#include <ablate/net.h>
#include <ablate/trick.h>

typedef struct squeeze_excite {
    int64_t reduction;
} squeeze_excite;

static const ablate_option options[] = {
    {ABLATE_OPTION(squeeze_excite, reduction, INT), .preset = "16", .min = 1, .max = 8192,
     .help = "The channels for each of the gate's hidden units, of which there is at least one"},
    {0},
};

static ablate_value on_site(void *state, ablate_net *net, ablate_value x) {
    const squeeze_excite *self = state;
    if (!net_at(net, net_site_count(net, "branch") ? "branch" : "stream")) {
        return x;
    }
    const int channels = net_shape(net, x).channels;
    const int hidden = channels > self->reduction ? channels / (int)self->reduction : 1;
    ablate_value gate = NET_MEAN_POOL(net, x);
    gate = NET_LINEAR(net, gate, .name = "squeeze", .out = hidden, .bias = true);
    gate = NET_LINEAR(net, net_act(net, gate, ABLATE_RELU), .name = "excite", .out = channels,
                      .bias = true);
    return net_multiply(net, x, net_act(net, gate, ABLATE_SIGMOID));
}

static const ablate_trick hooks = {
    .priority = -10, .data_kinds = 1U << ABLATE_DATA_IMAGES, .on_site = on_site};

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_TRICK(hooks),
    .name = "squeeze_excite",
    .summary = "Gates each channel by what all the channels' means say",
    .options = options,
    .state_size = sizeof(squeeze_excite),
};
