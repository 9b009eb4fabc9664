/* Huang et al., "Deep Networks with Stochastic Depth", arXiv 1603.09382, as it is now usually done:
 * for each example by itself, and with the survivors scaled up in training. */
#include <ablate/net.h>
#include <ablate/trick.h>

typedef struct stochastic_depth {
    double rate;
    bool ramp;
} stochastic_depth;

static const ablate_option options[] = {
    {ABLATE_OPTION(stochastic_depth, rate, REAL), .preset = "0.1", .min = 0, .max = 0.99,
     .help = "The chance that an example skips the last residual branch"},
    {ABLATE_OPTION(stochastic_depth, ramp, BOOL), .preset = "true",
     .help = "Branch l of L has l / L of that chance; otherwise all have it"},
    {0},
};

static ablate_value on_site(void *state, ablate_net *net, ablate_value x) {
    const stochastic_depth *self = state;
    const ablate_site *site = net_at(net, "branch");
    if (!site || self->rate == 0) {
        return x;
    }
    const double share = self->ramp ? (site->index + 1.0) / site->count : 1;
    return NET_DROPOUT(net, x, .rate = share * self->rate, .per_example = true);
}

static const ablate_trick hooks = {.priority = 10, .on_site = on_site};

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_TRICK(hooks),
    .name = "stochastic_depth",
    .summary = "Lets each training example skip residual branches at random",
    .options = options,
    .state_size = sizeof(stochastic_depth),
};
