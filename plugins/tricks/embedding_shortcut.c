/* From github.com/KellerJordan/modded-nanogpt: before each block, x = a x + b x0, where x0 is the
 * embedding, and each block learns its own a, from 1, and b. */
#include <ablate/net.h>
#include <ablate/trick.h>

typedef struct embedding_shortcut {
    double start;
} embedding_shortcut;

static const ablate_option options[] = {
    {ABLATE_OPTION(embedding_shortcut, start, REAL), .preset = "0", .min = -100, .max = 100,
     .help = "The first value of b, the embedding's share"},
    {0},
};

static ablate_value on_site(void *state, ablate_net *net, ablate_value x) {
    const embedding_shortcut *self = state;
    if (!net_at(net, "stream")) {
        return x;
    }
    const ablate_value a = NET_PARAM(net, .weights.name = "stream");
    const ablate_value b =
        NET_PARAM(net, .weights = {"embedding", .init = NET_INIT(CONSTANT, self->start)});
    x = net_multiply(net, x, a);
    return net_add(net, x, net_multiply(net, net_first(net, "embedding"), b));
}

static const ablate_trick hooks = {.on_site = on_site};

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_TRICK(hooks),
    .name = "embedding_shortcut",
    .summary = "Adds a learned share of the embedding to the stream before each block",
    .options = options,
    .state_size = sizeof(embedding_shortcut),
};
