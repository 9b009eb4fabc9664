/* A model: a small residual network. It only describes its layers, and the host derives the
 * parameters and the backward pass. `ablate check starter.ini --network` lists them. */
#include <ablate/model.h>
#include <ablate/net.h>

typedef struct model {
    int64_t width, stages; /* the host fills in the options */
    bool skip;
} model;

static const ablate_option options[] = {
    {ABLATE_OPTION(model, width, INT), .preset = "16", .min = 1, .max = 1024,
     .help = "The channels of the stem; each stage doubles them, and halves the image"},
    {ABLATE_OPTION(model, stages, INT), .preset = "2", .min = 1, .max = 5,
     .help = "The number of stages"},
    {ABLATE_OPTION(model, skip, BOOL), .preset = "true",
     .help = "Add each block's input to its result"},
    {0},
};

/* Each needs an [optimizer.NAME] section. With several, NET_OPTIONS says which has what. */
static const char *const groups[] = {"weights", NULL};

static ablate_value conv_norm(ablate_net *net, ablate_value x, int width, int stride) {
    return NET_BATCH_NORM(net, NET_CONV(net, x, .out = width, .stride = stride));
}

/* Tricks such as squeeze_excite and dropout add their layers at the sites. */
static ablate_value stage(const model *self, ablate_net *net, ablate_value x, int width) {
    x = net_act(net, conv_norm(net, net_site(net, "stream", x), width, 2), ABLATE_RELU);
    ablate_value y = conv_norm(net, x, width, 1);
    if (self->skip) {
        y = net_add(net, net_site(net, "branch", y), x);
    }
    return net_act(net, y, ABLATE_RELU);
}

static ablate_value describe(void *state, ablate_net *net, ablate_value x) {
    const model *self = state;
    int width = (int)self->width;
    x = net_site(net, "embedding", net_act(net, conv_norm(net, x, width, 1), ABLATE_RELU));
    for (int i = 1; i <= self->stages; i++) {
        width *= 2;
        net_enter(net, "stage%d", i);
        x = stage(self, net, x, width);
        net_leave(net);
    }
    x = net_site(net, "features", NET_MEAN_POOL(net, x));
    return NET_HEAD(net, x, .name = "head", .bias = true);
}

static const ablate_model hooks = {.groups = groups, .describe = describe};

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_MODEL(hooks), .name = "starter",           .summary = "A small residual network",
    .options = options,  .state_size = sizeof(model),
};
