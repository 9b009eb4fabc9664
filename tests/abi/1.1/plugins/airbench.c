/* The network of Jordan, "94% on CIFAR-10 in 3.29 Seconds on a Single GPU", arXiv 2404.00498.
 *
 *   stem    2x2 convolution to 8 x the channels, whose filters never train; bias; GELU
 *   groups  for each width: convolution, 2x2 max-pool, batch norm, activation,
 *           convolution, batch norm, activation
 *   head    the maximum over all positions; a linear map
 *
 * The loss is the cross-entropy, summed over the batch. */
#include <ablate/model.h>
#include <ablate/ops/convnet.h>

enum { MAX_GROUPS = 8, MAX_LAYERS = 2 * MAX_GROUPS, STEM_SIDE = 2, FILTER_SIDE = 3 };
enum { HEAD_UNIT, HEAD_UNIFORM };
enum { BIAS_UNIFORM, BIAS_ZERO };

typedef struct layer_params {
    const ablate_param *filters, *bias, *running;
} layer_params;

typedef struct airbench {
    ablate_ints widths;
    int activation, head_init, stem_bias_init;
    double norm_keep, norm_epsilon, logit_divisor;
    bool fp8;
    ablate_duration fp8_until;

    const ablate_convnet_ops *ops;
    int layer_count;
    bool packed; /* for the weights as they are now */
    const ablate_param *stem_filters, *stem_bias, *head_weights;
    layer_params params[MAX_LAYERS];
    ablate_conv_stem stem;
    ablate_conv_layer layers[MAX_LAYERS];
    ablate_conv_head head;
    ablate_tensor logits, logit_grad; /* [batch_size][classes] */
} airbench;

static const char *const groups[] = {"filters", "head", "biases", "stem_bias", NULL};
static const char *const activations[] = {[ABLATE_GELU] = "gelu", [ABLATE_SILU] = "silu", NULL};
static const char *const head_inits[] = {"unit", "uniform", NULL};
static const char *const bias_inits[] = {"uniform", "zero", NULL};

static const ablate_option options[] = {
    {ABLATE_OPTION(airbench, widths, INTS), .preset = "64 256 256", .min = 1, .max = 8192,
     .help = "The channels of each group of two convolutions; each group halves the image"},
    {ABLATE_OPTION(airbench, activation, CHOICE), .preset = "gelu", .choices = activations,
     .help = "In the groups; the stem has GELU"},
    {ABLATE_OPTION(airbench, norm_keep, REAL), .preset = "0.6", .min = 0, .max = 1,
     .help = "The share that batch norm's running statistics keep in each step"},
    {ABLATE_OPTION(airbench, norm_epsilon, REAL), .preset = "1e-12", .min = 1e-30, .max = 1,
     .help = "Added to batch norm's variance"},
    {ABLATE_OPTION(airbench, head_init, CHOICE), .preset = "unit", .choices = head_inits,
     .help = "The head starts with deviation 1; or uniform in +-1/sqrt(inputs), like the filters"},
    {ABLATE_OPTION(airbench, stem_bias_init, CHOICE), .preset = "uniform", .choices = bias_inits,
     .help = "How the stem's bias starts"},
    {ABLATE_OPTION(airbench, logit_divisor, REAL), .preset = "0", .min = 0, .max = 1e9,
     .help = "Divides the logits; 0: the last width"},
    {ABLATE_OPTION(airbench, fp8, BOOL), .preset = "false",
     .help = "Train all but the first layer on 8-bit operands, which is faster on Hopper only"},
    {ABLATE_OPTION(airbench, fp8_until, DURATION), .preset = "never",
     .help = "When to go back to 16 bits; evaluations always have those"},
    {0},
};

static ablate_status check(const void *state, ablate_error *error) {
    const airbench *self = state;
    if (self->widths.count < 1 || self->widths.count > MAX_GROUPS) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "widths takes 1 to %d numbers, not %d",
                           MAX_GROUPS, (int)self->widths.count);
    }
    return ABLATE_OK;
}

static ablate_conv_layer *last_layer(airbench *self) {
    return &self->layers[self->layer_count - 1];
}

/* Gives each layer its shape for such a batch. Returns false if a layer is left without pixels. */
static bool shape_layers(airbench *self, int32_t count, int32_t height, int32_t width) {
    ablate_map_shape shape = {count, height - STEM_SIDE + 1, width - STEM_SIDE + 1,
                              self->stem.channels};
    for (int i = 0; i < self->layer_count; i++) {
        self->layers[i].in = shape;
        shape = ablate_layer_output_shape(&self->layers[i]);
    }
    return shape.height > 0 && shape.width > 0;
}

static void describe(airbench *self, const ablate_data_shape *data) {
    self->stem = (ablate_conv_stem){.size = sizeof self->stem,
                                    .channels = 2 * STEM_SIDE * STEM_SIDE * data->channels,
                                    .activation = ABLATE_GELU};
    self->layer_count = 2 * (int)self->widths.count;
    for (int i = 0; i < self->layer_count; i++) {
        self->layers[i] = (ablate_conv_layer){.size = sizeof self->layers[i],
                                              .channels = (int32_t)self->widths.values[i / 2],
                                              .pool = i % 2 == 0,
                                              .activation = (ablate_activation)self->activation,
                                              .epsilon = (float)self->norm_epsilon,
                                              .keep = (float)self->norm_keep};
    }
    const double divisor =
        self->logit_divisor > 0 ? self->logit_divisor : last_layer(self)->channels;
    self->head = (ablate_conv_head){
        .size = sizeof self->head, .classes = data->classes, .scale = (float)(1 / divisor)};
}

typedef struct label {
    char text[32];
} label;

/* "layer1.filters" */
static label layer_label(int index, const char *part) {
    label result;
    (void)snprintf(result.text, sizeof result.text, "layer%d.%s", index + 1, part);
    return result;
}

static void declare_params(airbench *self, ablate_trial *trial) {
    const ablate_host *host = trial->host;
    self->stem_filters =
        host->param(trial, "stem.filters", ABLATE_ROLE_STEM, NULL,
                    ABLATE_SHAPE(self->stem.channels, STEM_SIDE, STEM_SIDE, trial->data->channels));
    self->stem_bias = host->param(trial, "stem.bias", ABLATE_ROLE_BIAS, "stem_bias",
                                  ABLATE_SHAPE(self->stem.channels));
    for (int i = 0; i < self->layer_count; i++) {
        const int32_t out = self->layers[i].channels;
        const int32_t in = self->layers[i].in.channels;
        layer_params *params = &self->params[i];
        params->filters = host->param(trial, layer_label(i, "filters").text, ABLATE_ROLE_FILTERS,
                                      "filters", ABLATE_SHAPE(out, FILTER_SIDE, FILTER_SIDE, in));
        params->bias = host->param(trial, layer_label(i, "bias").text, ABLATE_ROLE_BIAS, "biases",
                                   ABLATE_SHAPE(out));
        params->running = host->param(trial, layer_label(i, "running").text, ABLATE_ROLE_STATISTIC,
                                      NULL, ABLATE_SHAPE(2, out));
    }
    self->head_weights = host->param(trial, "head.weights", ABLATE_ROLE_HEAD, "head",
                                     ABLATE_SHAPE(self->head.classes, last_layer(self)->channels));
}

static void *new_buffer(ablate_trial *trial, const char *name, size_t bytes) {
    const ablate_tensor shape = {.dtype = ABLATE_U8, .rank = 1, .shape = {(int64_t)bytes}};
    return trial->host->scratch(trial, name, shape).data;
}

static void allocate_layer(airbench *self, ablate_trial *trial, int i) {
    ablate_conv_layer *layer = &self->layers[i];
    const ablate_convnet_ops *ops = self->ops;
    const ablate_map_shape shape = ablate_layer_output_shape(layer);
    const size_t map_bytes = ops->map_bytes(trial->device, shape);
    const size_t pair_bytes = 2 * sizeof(float) * (size_t)layer->channels;

    layer->input = i == 0 ? self->stem.output : self->layers[i - 1].output;
    layer->packed =
        new_buffer(trial, layer_label(i, "packed").text,
                   ops->packed_bytes(trial->device, layer->in.channels, layer->channels));
    layer->raw = new_buffer(trial, layer_label(i, "raw").text, map_bytes);
    layer->output = new_buffer(trial, layer_label(i, "output").text, map_bytes);
    layer->moments = new_buffer(trial, layer_label(i, "moments").text, pair_bytes);
    layer->grad_means = new_buffer(trial, layer_label(i, "grad_means").text, pair_bytes);
    /* Each layer has its own, since deferred ops read it until the pass ends. */
    layer->conv_grad = new_buffer(trial, layer_label(i, "conv_grad").text,
                                  ops->map_bytes(trial->device, ablate_layer_conv_shape(layer)));
    if (layer->pool) {
        layer->choices = new_buffer(trial, layer_label(i, "choices").text,
                                    ops->choices_bytes(trial->device, shape));
    }
}

/* One buffer serves all layers: each layer's is used up before the next one's is written. */
static void allocate_normed_grad(airbench *self, ablate_trial *trial) {
    size_t most = 0;
    for (int i = 0; i < self->layer_count; i++) {
        const size_t bytes =
            self->ops->map_bytes(trial->device, ablate_layer_output_shape(&self->layers[i]));
        most = bytes > most ? bytes : most;
    }
    void *buffer = new_buffer(trial, "normed_grad", most);
    for (int i = 0; i < self->layer_count; i++) {
        self->layers[i].normed_grad = buffer;
    }
}

static void allocate(airbench *self, ablate_trial *trial) {
    const size_t stem_bytes = self->ops->map_bytes(trial->device, self->layers[0].in);
    self->stem.output = new_buffer(trial, "stem.output", stem_bytes);
    self->stem.scratch = new_buffer(trial, "stem.scratch", stem_bytes);
    for (int i = 0; i < self->layer_count; i++) {
        allocate_layer(self, trial, i);
    }
    allocate_normed_grad(self, trial);

    const size_t features = (size_t)trial->batch_size * (size_t)last_layer(self)->channels;
    const ablate_tensor logits = ABLATE_SHAPE(trial->batch_size, self->head.classes);
    self->head.features = new_buffer(trial, "head.features", features * sizeof(float));
    self->head.positions = new_buffer(trial, "head.positions", features * sizeof(int32_t));
    self->logits = trial->host->scratch(trial, "head.logits", logits);
    self->logit_grad = trial->host->scratch(trial, "head.logit_grad", logits);
    self->head.logit_grad = self->logit_grad.data;
}

static ablate_status setup(void *state, ablate_trial *trial, ablate_error *error) {
    airbench *self = state;
    trial->host->transient(trial, self, sizeof *self); /* each pass describes its ops anew */
    const ablate_data_shape *data = trial->data;
    self->ops =
        trial->backend->family(trial->device, ABLATE_CONVNET_OPS, ABLATE_CONVNET_OPS_REVISION);
    if (!self->ops || data->kind != ABLATE_DATA_IMAGES || trial->replicas != 1) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "it needs images, one replica, and a back end with convolutions");
    }
    describe(self, data);
    if (!shape_layers(self, trial->batch_size, data->height, data->width)) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "%d widths need images of at least %d pixels a side, but these have "
                           "%d x %d; give fewer widths",
                           (int)self->widths.count, (int)(1U << (unsigned)self->widths.count) + 1,
                           data->height, data->width);
    }
    const ablate_map_shape last = last_layer(self)->in;
    if (last.batch == 1 && last.height == 1 && last.width == 1) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "the last batch norm would see a single value; raise train.batch_size");
    }
    declare_params(self, trial);
    allocate(self, trial);
    return ABLATE_OK;
}

/* Parameters have no memory until setup has returned. */
static void bind_params(airbench *self) {
    self->stem.filters = self->stem_filters->value.data;
    self->stem.bias = self->stem_bias->value.data;
    for (int i = 0; i < self->layer_count; i++) {
        const layer_params *params = &self->params[i];
        self->layers[i].filters = params->filters->value.data;
        self->layers[i].filter_grad = params->filters->grad.data;
        self->layers[i].bias = params->bias->value.data;
        self->layers[i].bias_grad = params->bias->grad.data;
        self->layers[i].running = params->running->value.data;
    }
    self->head.weights = self->head_weights->value.data;
    self->head.weight_grad = self->head_weights->grad.data;
}

static void draw(ablate_trial *trial, const ablate_param *param, double bound) {
    trial->ops->fill_uniform(trial->device, param->value,
                             ablate_random_key(trial->seed, param->name), (float)-bound,
                             (float)bound);
}

/* 1 / sqrt(the inputs of each output). */
static double usual_bound(const ablate_param *weights) {
    return sqrt((double)weights->value.shape[1] / (double)ablate_tensor_count(weights->value));
}

/* The bound at which the very values that `draw` gives have a sample deviation of 1. */
static double unit_bound(const ablate_trial *trial, const ablate_param *param) {
    const ablate_key key = ablate_random_key(trial->seed, param->name);
    const int64_t count = ablate_tensor_count(param->value);
    double sum = 0;
    double squares = 0;
    for (int64_t i = 0; i < count; i++) {
        const double value = 2.0 * ablate_random_uniform(key, (uint64_t)i) - 1;
        sum += value;
        squares += value * value;
    }
    return sqrt((double)(count - 1) / (squares - sum * sum / (double)count));
}

static void init(void *state, ablate_trial *trial) {
    airbench *self = state;
    bind_params(self);
    draw(trial, self->stem_filters, usual_bound(self->stem_filters));
    if (self->stem_bias_init == BIAS_UNIFORM) {
        draw(trial, self->stem_bias, usual_bound(self->stem_filters));
    }
    for (int i = 0; i < self->layer_count; i++) {
        const layer_params *params = &self->params[i];
        const ablate_tensor running = ablate_tensor_at(params->running->value, 0);
        draw(trial, params->filters, usual_bound(params->filters));
        ABLATE_COMBINE(trial, ablate_tensor_at(running, 1), {1}); /* the variances */
    }
    draw(trial, self->head_weights,
         self->head_init == HEAD_UNIT ? unit_bound(trial, self->head_weights)
                                      : usual_bound(self->head_weights));
}

/* The filters are packed once it is known for which precision. */
static void refresh(void *state, ablate_trial *trial) {
    (void)trial;
    ((airbench *)state)->packed = false;
}

/* The layers from `first_fp8` on get 8 bits. */
static void pack(airbench *self, const ablate_trial *trial, int first_fp8) {
    const ablate_conv_layer *layers[MAX_LAYERS];
    for (int i = 0; i < self->layer_count; i++) {
        self->layers[i].fp8 = i >= first_fp8;
        self->layers[i].fp8_output = i + 1 >= first_fp8;
        layers[i] = &self->layers[i];
    }
    self->ops->pack(trial->device, layers, self->layer_count);
    self->packed = true;
}

/* The first layers, as far as nothing in or below them changes any more. They run as in evaluation,
 * and need no backward pass. The last layer is never among them, as the head does part of its work.
 */
static int count_fixed_layers(const airbench *self) {
    int count = 0;
    while (self->stem_bias->frozen && count < self->layer_count - 1 &&
           self->params[count].filters->frozen && self->params[count].bias->frozen &&
           self->params[count].running->frozen) {
        count++;
    }
    return count;
}

/* Returns false, with the trial failed, if a trick has shrunk the images too far. */
static bool forward(airbench *self, ablate_trial *trial, ablate_tensor logits,
                    const ablate_batch *batch, bool training) {
    if (!shape_layers(self, batch->count, batch->images.height, batch->images.width)) {
        trial->host->fail(trial, "the batch's images are too small for the model's widths");
        return false;
    }
    const int fixed = training ? count_fixed_layers(self) : self->layer_count;
    if (!self->packed) {
        const bool fp8 = self->fp8 && trial->step < ablate_steps(trial, self->fp8_until);
        pack(self, trial, fp8 ? fixed + 1 : MAX_LAYERS + 1);
    }
    self->ops->stem_forward(trial->device, &self->stem, &batch->images);
    for (int i = 0; i < self->layer_count; i++) {
        if (i < fixed) {
            self->ops->infer(trial->device, &self->layers[i]);
            continue;
        }
        self->ops->convolve(trial->device, &self->layers[i]);
        if (i < self->layer_count - 1) { /* the head activates the last one itself */
            self->ops->activate(trial->device, &self->layers[i]);
        }
    }
    self->head.logits = logits.data;
    self->ops->head_forward(trial->device, &self->head, last_layer(self), training);
    return true;
}

static float *wanted_grad(const ablate_param *param) {
    return param->frozen ? NULL : param->grad.data;
}

static void backward(airbench *self, ablate_trial *trial, const ablate_batch *batch) {
    self->ops->head_backward(trial->device, &self->head, last_layer(self));
    const int fixed = count_fixed_layers(self);
    for (int i = self->layer_count - 1; i > 0 && i >= fixed; i--) {
        self->ops->norm_backward(trial->device, &self->layers[i]);
        if (i > fixed) {
            self->ops->input_backward(trial->device, &self->layers[i], &self->layers[i - 1]);
        }
        if (!self->params[i].filters->frozen) {
            self->ops->filter_backward(trial->device, &self->layers[i]);
        }
    }
    if (fixed == 0) {
        self->layers[0].filter_grad = wanted_grad(self->params[0].filters);
        self->stem.bias_grad = wanted_grad(self->stem_bias);
        self->ops->first_backward(trial->device, &self->layers[0], &self->stem, &batch->images);
    }
    self->ops->join(trial->device);
}

static void backpropagate(void *state, ablate_trial *trial, ablate_tensor losses,
                          const ablate_batch *batch) {
    airbench *self = state;
    const ablate_tensor logits = ablate_tensor_slice(self->logits, 0, batch->count);
    const ablate_tensor grad = ablate_tensor_slice(self->logit_grad, 0, batch->count);
    if (forward(self, trial, logits, batch, true)) {
        trial->ops->cross_entropy(trial->device, losses, grad, logits, batch->targets, 1);
        backward(self, trial, batch);
    }
}

static void predict(void *state, ablate_trial *trial, ablate_tensor logits,
                    const ablate_batch *batch) {
    forward(state, trial, logits, batch, false);
}

static const ablate_model hooks = {
    .groups = groups,
    .setup = setup,
    .init = init,
    .refresh = refresh,
    .backpropagate = backpropagate,
    .predict = predict,
};

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_MODEL(hooks),
    .name = "airbench",
    .summary = "The small convolutional network of the CIFAR-10 speedruns",
    .options = options,
    .state_size = sizeof(airbench),
    .check = check,
};
