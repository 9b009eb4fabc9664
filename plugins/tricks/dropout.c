/* Srivastava et al., "Dropout: A Simple Way to Prevent Neural Networks from Overfitting", 2014. */
#include <ablate/net.h>
#include <ablate/trick.h>

typedef struct dropout {
    double rate;
    int site;
} dropout;

static const char *const sites[] = {"features", "branch", "stream", "embedding", NULL};

static const ablate_option options[] = {
    {ABLATE_OPTION(dropout, rate, REAL), .preset = "0.1", .min = 0, .max = 0.99,
     .help = "The share of the values that each step drops"},
    {ABLATE_OPTION(dropout, site, CHOICE), .preset = "features", .choices = sites,
     .help =
         "Where: before the head, before each residual sum, between blocks, or before the first"},
    {0},
};

static ablate_value on_site(void *state, ablate_net *net, ablate_value x) {
    const dropout *self = state;
    return net_at(net, sites[self->site]) && self->rate > 0
               ? NET_DROPOUT(net, x, .rate = self->rate)
               : x;
}

static const ablate_trick hooks = {.on_site = on_site};

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_TRICK(hooks),
    .name = "dropout",
    .summary = "Zeroes values at random in training, and scales up the rest",
    .options = options,
    .state_size = sizeof(dropout),
};
