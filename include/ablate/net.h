/* Builds a network from layers, in a model's `describe` and in a trick's `on_site`. The host
 * derives the parameters, the shapes, the memory and the backward pass. <ablate/layer.h> says what
 * each layer computes. C only.
 *
 *     x = net_act(net, NET_BATCH_NORM(net, NET_CONV(net, x, .out = 64, .stride = 2)), ABLATE_RELU);
 *
 * No call needs a test: the first mistake sticks, and the host reports it with the layer's name.
 * Layers that the logits do not depend on are dropped. */
#ifndef ABLATE_NET_H
#define ABLATE_NET_H

#include <ablate/layer.h>

/* Stands for 0 in a field where 0 stands for the default. */
enum { NET_ZERO = -1 };

typedef enum ablate_init_kind {
    /* Gains 1, norms' biases 0, embeddings standard normal, the rest uniform in +-1/sqrt(fan-in).
     */
    ABLATE_INIT_USUAL = 0,
    ABLATE_INIT_CONSTANT,
    ABLATE_INIT_UNIFORM,  /* in +-amount */
    ABLATE_INIT_NORMAL,   /* of that deviation */
    ABLATE_INIT_RESCALED, /* uniform, and scaled so that its sample deviation is the amount */
} ablate_init_kind;

/* Fixed. A parameter's first values. Their random key comes from its name. */
typedef struct ablate_init {
    ablate_init_kind kind;
    double amount;
} ablate_init;

/* `NET_INIT(NORMAL, 0.02)` */
#define NET_INIT(kind, amount) ((ablate_init){ABLATE_INIT_##kind, amount})

/* Fixed. How one of a layer's parameters differs from the usual. */
typedef struct ablate_param_spec {
    const char *name;  /* in place of "filters", "weights", "gain" or "bias" */
    const char *group; /* in place of its role's */
    ablate_init init;
    bool untrained;
} ablate_param_spec;

/* A plugin's own layer. `forward` and `backward` are those of `ablate_custom_layer`, and get the
 * plugin's state. Parameters come in as inputs, from NET_PARAM. */
typedef struct ablate_custom_spec {
    int32_t input_count; /* 0: as many as the layer is given */
    void (*forward)(void *state, ablate_trial *trial, const ablate_custom_call *call);
    void (*backward)(void *state, ablate_trial *trial, const ablate_custom_call *call);
    /* NULL: the result has x's shape. */
    ablate_shape (*shape)(const void *state, const ablate_shape *inputs);
} ablate_custom_spec;

/* What the NET_ macros fill in. The defaults are in brackets. */
typedef struct ablate_layer {
    ablate_op op;
    ablate_value x, y, z; /* the inputs */
    const char *name;     /* within the scope; a name that is taken gets a number */

    int32_t out;           /* channels [x's; a head's: the classes] */
    int32_t height, width; /* of a NET_PARAM [1] */
    int32_t side;          /* [a convolution: 3; a pool: all positions] */
    int32_t stride;        /* [a convolution: 1; a pool: its side] */
    int32_t padding;       /* [a convolution of odd side: side / 2] */
    int32_t groups;        /* or heads [1] */

    ablate_param_spec weights, biases; /* a norm's weights are its gain */
    ablate_value tied;                 /* has the weights of the layer that made this value */
    bool bias;                         /* a convolution or linear map has one */
    bool no_gain, no_bias;             /* a norm lacks it; an RMS norm never has a bias */
    bool is_head;

    bool fp8, per_example;
    ablate_activation activation;
    ablate_precision precision;
    double epsilon; /* [1e-5] */
    double keep;    /* [0.9] */
    double base;    /* [10000] */
    double factor, offset, rate;
    ablate_custom_spec custom;
} ablate_layer;

/* What a model may say of itself, before its first layer. */
typedef struct ablate_net_options {
    /* The optimizer group of each role, for the tricks' parameters too. One that is left out is
     * that of a like role, or else the model's first. */
    const char *filters, *matrices, *head, *embedding, *gains, *biases;
    bool summed_loss;                 /* over a worker's examples, rather than their mean */
    const ablate_duration *fp8_until; /* for convolutions with `fp8`; NULL: never */
    /* For tokens. The most sequences of a worker in one pass (0: all), and whether the workers take
     * turns rather than share each pass. */
    int64_t microbatch;
    bool workers_in_turn;
} ablate_net_options;

/* A place where tricks may add layers. Models mark those that they have:
 *
 *   embedding   the first values, after the stem or the tokens' embedding
 *   stream      between blocks
 *   branch      before a residual sum
 *   query, key  before their rotation
 *   value
 *   features    before the head
 *   logits      which the host marks in every model */
typedef struct ablate_site {
    int32_t index, count; /* this one, among the model's sites of its name */
    int32_t heads;        /* that share the channels; 1 outside attention */
} ablate_site;

typedef struct ablate_net ablate_net;

/* See the functions below. */
typedef struct ablate_net_host {
    void (*options)(ablate_net *net, const ablate_net_options *options, size_t size);
    ablate_value (*layer)(ablate_net *net, const ablate_layer *layer, size_t size);
    ablate_shape (*shape)(ablate_net *net, ablate_value x);
    void (*enter)(ablate_net *net, const char *scope);
    void (*leave)(ablate_net *net);
    void (*list_last)(ablate_net *net, ablate_value x);
    void (*fail)(ablate_net *net, const char *message);
    ablate_value (*site)(ablate_net *net, const char *name, ablate_value x, int32_t heads);
    const ablate_site *(*at)(ablate_net *net, const char *name);
    int32_t (*site_count)(ablate_net *net, const char *name);
    ablate_value (*first)(ablate_net *net, const char *name);
} ablate_net_host;

struct ablate_net {
    const ablate_net_host *host;
    const ablate_data_shape *data;
};

#define NET_OPTIONS(net, ...)                                                                      \
    (net)->host->options(net, &(ablate_net_options){__VA_ARGS__}, sizeof(ablate_net_options))

/* Layers. Each macro takes the net, the input, and any fields of `ablate_layer`. */

static inline ablate_value net_layer(ablate_net *net, ablate_layer layer) {
    return net->host->layer(net, &layer, sizeof layer);
}

#define NET_LAYER(net, kind, ...)                                                                  \
    net_layer(net, (ablate_layer){.op = ABLATE_OP_##kind, .x = __VA_ARGS__})

#define NET_CONV(net, ...) NET_LAYER(net, CONV, __VA_ARGS__)
#define NET_LINEAR(net, ...) NET_LAYER(net, LINEAR, __VA_ARGS__)
#define NET_HEAD(net, ...) NET_LAYER(net, LINEAR, __VA_ARGS__, .is_head = true)
#define NET_EMBEDDING(net, ...) NET_LAYER(net, EMBEDDING, __VA_ARGS__)
#define NET_BATCH_NORM(net, ...) NET_LAYER(net, BATCH_NORM, __VA_ARGS__)
#define NET_GROUP_NORM(net, ...) NET_LAYER(net, GROUP_NORM, __VA_ARGS__)
#define NET_LAYER_NORM(net, ...) NET_LAYER(net, LAYER_NORM, __VA_ARGS__)
#define NET_RMS_NORM(net, ...) NET_LAYER(net, RMS_NORM, __VA_ARGS__)
#define NET_DROPOUT(net, ...) NET_LAYER(net, DROPOUT, __VA_ARGS__)
#define NET_MAX_POOL(net, ...) NET_LAYER(net, MAX_POOL, __VA_ARGS__)
#define NET_MEAN_POOL(net, ...) NET_LAYER(net, MEAN_POOL, __VA_ARGS__)
#define NET_FLATTEN(net, ...) NET_LAYER(net, FLATTEN, __VA_ARGS__)
#define NET_ROPE(net, ...) NET_LAYER(net, ROPE, __VA_ARGS__)
#define NET_CUSTOM(net, ...) NET_LAYER(net, CUSTOM, __VA_ARGS__)
/* A parameter as a value, to add or to multiply by. It has no input, and is a gain by its role. */
#define NET_PARAM(net, ...) NET_LAYER(net, PARAM, 0, __VA_ARGS__)

static inline ablate_value net_act(ablate_net *net, ablate_value x, ablate_activation activation) {
    return NET_LAYER(net, ACTIVATION, x, .activation = activation);
}

/* In these two, y may have a single position, a single channel, or both. */
static inline ablate_value net_add(ablate_net *net, ablate_value x, ablate_value y) {
    return NET_LAYER(net, ADD, x, .y = y);
}

static inline ablate_value net_multiply(ablate_net *net, ablate_value x, ablate_value y) {
    return NET_LAYER(net, MULTIPLY, x, .y = y);
}

/* factor x + offset */
static inline ablate_value net_scale(ablate_net *net, ablate_value x, double factor,
                                     double offset) {
    return NET_LAYER(net, SCALE, x, .factor = factor, .offset = offset);
}

static inline ablate_value net_attention(ablate_net *net, ablate_value query, ablate_value key,
                                         ablate_value value, int32_t heads) {
    return NET_LAYER(net, ATTENTION, query, .y = key, .z = value, .groups = heads);
}

/* For the data set's own size of images. */
static inline ablate_shape net_shape(ablate_net *net, ablate_value x) {
    return net->host->shape(net, x);
}

/* Names. Scopes nest: "stage2.block1.filters". */

__attribute__((format(printf, 2, 3))) static inline void net_enter(ablate_net *net,
                                                                   const char *format, ...) {
    char scope[128];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(scope, sizeof scope, format, arguments);
    va_end(arguments);
    net->host->enter(net, scope);
}

static inline void net_leave(ablate_net *net) {
    net->host->leave(net);
}

/* Parameters are listed in the order of their layers. This moves those of x's layer to the end. */
static inline void net_list_last(ablate_net *net, ablate_value x) {
    net->host->list_last(net, x);
}

/* Refuses the data or the options. */
static inline void net_fail(ablate_net *net, const char *message) {
    (net->host->fail)(net, message);
}

/* Sites, for models. Each returns what the tricks have made of x. */

static inline ablate_value net_site(ablate_net *net, const char *name, ablate_value x) {
    return net->host->site(net, name, x, 1);
}

static inline ablate_value net_heads_site(ablate_net *net, const char *name, ablate_value x,
                                          int32_t heads) {
    return net->host->site(net, name, x, heads);
}

/* Sites, for tricks. */

/* The site at hand, if it has this name; else NULL. The host refuses a trick if the model has none
 * of the sites that it asks for. */
static inline const ablate_site *net_at(ablate_net *net, const char *name) {
    return net->host->at(net, name);
}

static inline int32_t net_site_count(ablate_net *net, const char *name) {
    return net->host->site_count(net, name);
}

/* What the tricks made of the first site of this name, which must lie before the one at hand. */
static inline ablate_value net_first(ablate_net *net, const char *name) {
    return net->host->first(net, name);
}

#endif
