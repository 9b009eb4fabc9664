/* A causal language model of the Llama kind: RMS norms before each block, rotary positions, SwiGLU,
 * no biases, and one matrix for the embedding and the logits. A worker's loss is the mean over all
 * its targets. The sizes and the initialisation follow github.com/WangZesen/tiny-llm. */
#include <ablate/model.h>
#include <ablate/net.h>

enum { SWIGLU, RELU2, GELU };

typedef struct transformer {
    int64_t width, depth, heads, mlp_width, microbatch;
    int mlp;
    bool tied, zero_head, zero_outputs, packed;
    double init_deviation, rope_base;
} transformer;

static const char *const groups[] = {"hidden", "embedding", "gains", NULL};
static const char *const mlps[] = {"swiglu", "relu2", "gelu", NULL};

static const ablate_option options[] = {
    {ABLATE_OPTION(transformer, width, INT), .preset = "320", .min = 2, .max = 8192,
     .help = "The width of the residual stream"},
    {ABLATE_OPTION(transformer, depth, INT), .preset = "8", .min = 1, .max = 1024,
     .help = "The number of layers"},
    {ABLATE_OPTION(transformer, heads, INT), .preset = "5", .min = 1, .max = 4096,
     .help = "The attention heads, which share the width"},
    {ABLATE_OPTION(transformer, mlp, CHOICE), .preset = "swiglu", .choices = mlps,
     .help = "The MLP: gated by SiLU, or two matrices around a squared ReLU or a GELU"},
    {ABLATE_OPTION(transformer, mlp_width, INT), .preset = "0", .min = 0, .max = 65536,
     .help = "The hidden units of each MLP; 0: 4 times the width, but for swiglu 8/3, rounded up "
             "to a multiple of 64"},
    {ABLATE_OPTION(transformer, tied, BOOL), .preset = "true",
     .help = "Whether the embedding's matrix gives the logits too"},
    {ABLATE_OPTION(transformer, zero_head, BOOL), .preset = "false",
     .help = "Start the head's matrix at zero; needs tied = false"},
    {ABLATE_OPTION(transformer, zero_outputs, BOOL), .preset = "false",
     .help = "Start the matrices that write to the stream at zero"},
    {ABLATE_OPTION(transformer, init_deviation, REAL), .preset = "0.02", .min = 0, .max = 100,
     .help = "Of the first weights; divided by sqrt(2 depth) for those that write to the stream"},
    {ABLATE_OPTION(transformer, rope_base, REAL), .preset = "10000", .min = 1, .max = 1e12,
     .help = "The base of the rotary positions' wavelengths"},
    {ABLATE_OPTION(transformer, microbatch, INT), .preset = "0", .min = 0, .max = 1e9,
     .help = "The most sequences of a worker in one pass, to save memory; 0: all"},
    {ABLATE_OPTION(transformer, packed, BOOL), .preset = "true",
     .help = "Whether the workers share each pass, rather than run in turn"},
    {0},
};

static ablate_status check(const void *state, ablate_error *error) {
    const transformer *self = state;
    if (self->width % (2 * self->heads) != 0) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "width (%d) must be a multiple of twice heads (%d), since rotary "
                           "positions turn each head's values in pairs",
                           (int)self->width, (int)self->heads);
    }
    if (self->tied && self->zero_head) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "zero_head needs tied = false, or the embedding would be zero too");
    }
    return ABLATE_OK;
}

static ablate_value project(const transformer *self, ablate_net *net, ablate_value z,
                            const char *name, int64_t out) {
    return NET_LINEAR(net, z, .out = (int)out,
                      .weights = {name, .init = NET_INIT(NORMAL, self->init_deviation)});
}

/* x plus a projection of y. `normed` is what the block has read. */
static ablate_value write_back(const transformer *self, ablate_net *net, ablate_value x,
                               ablate_value y, const char *name, ablate_value normed) {
    const double deviation = self->init_deviation / sqrt(2.0 * (double)self->depth);
    const ablate_init init =
        self->zero_outputs ? NET_INIT(CONSTANT, 0) : NET_INIT(NORMAL, deviation);
    y = NET_LINEAR(net, y, .out = (int)self->width, .weights = {name, .init = init});
    net_list_last(net, normed);
    return net_add(net, x, net_site(net, "branch", y));
}

static ablate_value attention(const transformer *self, ablate_net *net, ablate_value x) {
    const int heads = (int)self->heads;
    const ablate_value z = NET_RMS_NORM(net, x, .weights.name = "attention_gain");
    ablate_value query = project(self, net, z, "query", self->width);
    ablate_value key = project(self, net, z, "key", self->width);
    ablate_value value = project(self, net, z, "value", self->width);
    query = net_heads_site(net, "query", query, heads);
    key = net_heads_site(net, "key", key, heads);
    value = net_heads_site(net, "value", value, heads);
    query = NET_ROPE(net, query, .groups = heads, .base = self->rope_base);
    key = NET_ROPE(net, key, .groups = heads, .base = self->rope_base);
    return write_back(self, net, x, net_attention(net, query, key, value, heads), "output", z);
}

static ablate_value mlp(const transformer *self, ablate_net *net, ablate_value x) {
    const int64_t gated_width = (8 * self->width + 3 * 64 - 1) / (3 * 64) * 64;
    const int64_t usual_width = self->mlp == SWIGLU ? gated_width : 4 * self->width;
    const int64_t width = self->mlp_width ? self->mlp_width : usual_width;
    const ablate_value z = NET_RMS_NORM(net, x, .weights.name = "mlp_gain");
    const ablate_value gate = self->mlp == SWIGLU ? project(self, net, z, "gate", width) : 0;
    const ablate_value up = project(self, net, z, "up", width);
    const ablate_value hidden =
        self->mlp == SWIGLU ? net_multiply(net, net_act(net, gate, ABLATE_SILU), up)
                            : net_act(net, up, self->mlp == RELU2 ? ABLATE_RELU2 : ABLATE_GELU);
    return write_back(self, net, x, hidden, "down", z);
}

static ablate_value describe(void *state, ablate_net *net, ablate_value tokens) {
    const transformer *self = state;
    NET_OPTIONS(net, .matrices = "hidden", .embedding = "embedding", .head = "embedding",
                .gains = "gains", .microbatch = self->microbatch, .workers_in_turn = !self->packed);
    const ablate_init normal = NET_INIT(NORMAL, self->init_deviation);
    const ablate_value embedded =
        NET_EMBEDDING(net, tokens, .out = (int)self->width, .weights.init = normal);
    ablate_value x = net_site(net, "embedding", embedded);
    for (int i = 0; i < self->depth; i++) {
        net_enter(net, "layer%d", i + 1);
        x = mlp(self, net, attention(self, net, net_site(net, "stream", x)));
        net_leave(net);
    }
    net_list_last(net, embedded);
    net_enter(net, "head");
    return NET_HEAD(net, net_site(net, "features", NET_RMS_NORM(net, x)),
                    .tied = self->tied ? embedded : 0,
                    .weights.init = self->zero_head ? NET_INIT(CONSTANT, 0) : normal);
}

static void count_parameters(void *state, ablate_trial *trial) {
    (void)state;
    int64_t count = 0;
    for (int32_t i = 0; i < trial->param_count; i++) {
        count += ablate_tensor_count(trial->params[i]->value) / trial->replicas;
    }
    trial->host->metric(trial, "parameters", (double)count);
}

static const ablate_model hooks = {
    .groups = groups,
    .init = count_parameters,
    .data_kinds = 1U << ABLATE_DATA_TOKENS,
    .has_replicas = true,
    .describe = describe,
};

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_MODEL(hooks),
    .name = "transformer",
    .summary = "A causal language model with RMS norms, rotary positions and SwiGLU",
    .options = options,
    .state_size = sizeof(transformer),
    .check = check,
};
