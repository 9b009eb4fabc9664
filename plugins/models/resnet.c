/* He et al., "Deep Residual Learning for Image Recognition", arXiv 1512.03385, in its form for
 * small images; with `preactivation`, that of their arXiv 1603.05027. The loss is the batch's mean.
 */
#include <ablate/model.h>
#include <ablate/net.h>

typedef struct resnet {
    ablate_ints widths, blocks;
    int activation;
    bool skip, preactivation;
} resnet;

static const char *const groups[] = {"filters", "head", "norms", NULL};
static const char *const activations[] = {ABLATE_ACTIVATION_NAMES, NULL};

static const ablate_option options[] = {
    {ABLATE_OPTION(resnet, widths, INTS), .preset = "64 128 256 512", .min = 1, .max = 8192,
     .help = "The channels of each stage; each stage after the first halves the image"},
    {ABLATE_OPTION(resnet, blocks, INTS), .preset = "2 2 2 2", .min = 1, .max = 256,
     .help = "The blocks of two convolutions in each stage"},
    {ABLATE_OPTION(resnet, activation, CHOICE), .preset = "relu", .choices = activations,
     .help = "In the stem and the blocks"},
    {ABLATE_OPTION(resnet, skip, BOOL), .preset = "true",
     .help = "Add each block's input to its result; otherwise the network is a plain one"},
    {ABLATE_OPTION(resnet, preactivation, BOOL), .preset = "false",
     .help = "Put the norms and activations before the convolutions, rather than after"},
    {0},
};

static ablate_status check(const void *state, ablate_error *error) {
    const resnet *self = state;
    if (self->widths.count < 1 || self->widths.count != self->blocks.count) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "widths and blocks need a number for each stage, but have %d and %d",
                           (int)self->widths.count, (int)self->blocks.count);
    }
    return ABLATE_OK;
}

static ablate_value norm_act(const resnet *self, ablate_net *net, ablate_value x) {
    return net_act(net, NET_BATCH_NORM(net, x), self->activation);
}

static ablate_value block(const resnet *self, ablate_net *net, ablate_value x, int width,
                          int stride) {
    const bool pre = self->preactivation;
    const ablate_value h = pre ? norm_act(self, net, x) : x;
    ablate_value y = norm_act(self, net, NET_CONV(net, h, .out = width, .stride = stride));
    y = pre ? NET_CONV(net, y) : NET_BATCH_NORM(net, NET_CONV(net, y));
    y = self->skip ? net_site(net, "branch", y) : y;
    if (stride > 1 || width != net_shape(net, x).channels) {
        net_enter(net, "shortcut");
        x = NET_CONV(net, h, .out = width, .side = 1, .stride = stride);
        x = pre ? x : NET_BATCH_NORM(net, x);
        net_leave(net);
    }
    y = self->skip ? net_add(net, y, x) : y;
    return pre ? y : net_act(net, y, self->activation);
}

static ablate_value describe(void *state, ablate_net *net, ablate_value x) {
    const resnet *self = state;
    NET_OPTIONS(net, .filters = "filters", .head = "head", .gains = "norms");
    net_enter(net, "stem");
    x = NET_CONV(net, x, .out = (int)self->widths.values[0]);
    x = net_site(net, "embedding", self->preactivation ? x : norm_act(self, net, x));
    net_leave(net);
    for (int stage = 0; stage < self->widths.count; stage++) {
        for (int i = 0; i < self->blocks.values[stage]; i++) {
            net_enter(net, "stage%d.block%d", stage + 1, i + 1);
            x = block(self, net, net_site(net, "stream", x), (int)self->widths.values[stage],
                      stage > 0 && i == 0 ? 2 : 1);
            net_leave(net);
        }
    }
    x = self->preactivation ? net_act(net, NET_BATCH_NORM(net, x, .name = "last"), self->activation)
                            : x;
    net_enter(net, "head");
    return NET_HEAD(net, net_site(net, "features", NET_MEAN_POOL(net, x)), .bias = true,
                    .biases.group = "head");
}

static const ablate_model hooks = {.groups = groups, .describe = describe};

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_MODEL(hooks),
    .name = "resnet",
    .summary = "A residual network for small images, such as ResNet-18 or ResNet-20",
    .options = options,
    .state_size = sizeof(resnet),
    .check = check,
};
