/* A multilayer perceptron on a vector or a flattened image: linear maps with biases, and ReLU
 * between them. The loss is the cross-entropy, averaged over the batch. */
#include <ablate/model.h>
#include <ablate/net.h>

typedef struct mlp {
    ablate_ints widths;
    int precision;
} mlp;

static const char *const groups[] = {"hidden", "head", "biases", NULL};
static const char *const precisions[] = {
    [ABLATE_FP32] = "fp32", [ABLATE_TF32] = "tf32", [ABLATE_BF16] = "bf16", NULL};

static const ablate_option options[] = {
    {ABLATE_OPTION(mlp, widths, INTS), .preset = "512 512", .min = 1, .max = 65536,
     .help = "The units of each hidden layer"},
    {ABLATE_OPTION(mlp, precision, CHOICE), .preset = "fp32", .choices = precisions,
     .help = "To which a GPU may round the operands of the products"},
    {0},
};

static ablate_value describe(void *state, ablate_net *net, ablate_value x) {
    const mlp *self = state;
    NET_OPTIONS(net, .matrices = "hidden", .head = "head", .biases = "biases");
    x = NET_FLATTEN(net, x);
    for (int i = 0; i <= self->widths.count; i++) {
        const bool is_head = i == self->widths.count;
        net_enter(net, "layer%d", i + 1);
        x = i > 0 ? net_site(net, "stream", x) : x;
        x = is_head ? net_site(net, "features", x) : x;
        const float bound = 1 / sqrtf((float)net_shape(net, x).channels);
        x = NET_LINEAR(net, x, .out = is_head ? 0 : (int)self->widths.values[i], .is_head = is_head,
                       .weights.init = NET_INIT(UNIFORM, bound), .bias = true,
                       .biases.init = NET_INIT(CONSTANT, 0), .precision = self->precision);
        x = is_head ? x : net_act(net, x, ABLATE_RELU);
        net_leave(net);
    }
    return x;
}

static const ablate_model hooks = {
    .groups = groups,
    .needs_inputs = true,
    .data_kinds = 1U << ABLATE_DATA_IMAGES | 1U << ABLATE_DATA_VECTORS,
    .describe = describe,
};

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_MODEL(hooks),
    .name = "mlp",
    .summary = "A plain multilayer perceptron with ReLU",
    .options = options,
    .state_size = sizeof(mlp),
};
