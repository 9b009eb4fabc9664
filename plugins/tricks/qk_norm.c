/* Henry et al., "Query-Key Normalization for Transformers", arXiv 2010.04245, in the form of
 * github.com/KellerJordan/modded-nanogpt: without gains, and before the rotation. */
#include <ablate/net.h>
#include <ablate/trick.h>

typedef struct qk_norm {
    double epsilon;
} qk_norm;

static const ablate_option options[] = {
    {ABLATE_OPTION(qk_norm, epsilon, REAL), .preset = "1e-6", .min = 1e-30, .max = 1,
     .help = "Added to the mean square"},
    {0},
};

static ablate_value on_site(void *state, ablate_net *net, ablate_value x) {
    const qk_norm *self = state;
    const ablate_site *site = net_at(net, "query");
    site = site ? site : net_at(net, "key");
    return site ? NET_RMS_NORM(net, x, .groups = site->heads, .no_gain = true,
                               .epsilon = self->epsilon)
                : x;
}

static const ablate_trick hooks = {.on_site = on_site};

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_TRICK(hooks),
    .name = "qk_norm",
    .summary = "Scales each head's queries and keys to a root mean square of 1",
    .options = options,
    .state_size = sizeof(qk_norm),
};
