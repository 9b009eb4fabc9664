/* A multilayer perceptron on a vector or a flattened image: linear maps with biases, and ReLU
 * between them. It needs only the tensor ops. The loss is the cross-entropy, averaged over the
 * batch. */
#include <ablate/model.h>

enum { MAX_LAYERS = sizeof(((ablate_ints *)0)->values) / sizeof(int64_t) + 1 };

typedef struct layer {
    int64_t in, out;
    const ablate_param *weights, *bias;
    ablate_tensor output, output_grad; /* [batch_size][out]; the last layer's are the logits' */
} layer;

typedef struct mlp {
    ablate_ints widths;
    int precision;

    int last;
    layer layers[MAX_LAYERS];
    ablate_tensor ones; /* [batch_size][1]: products with it spread a bias, and sum its gradient */
    ablate_tensor zero;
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

static void declare_layer(mlp *self, ablate_trial *trial, int i, int64_t in) {
    const ablate_host *host = trial->host;
    const bool head = i == self->last;
    layer *part = &self->layers[i];
    part->in = in;
    part->out = head ? trial->data->classes : self->widths.values[i];

    char name[32];
    (void)snprintf(name, sizeof name, "layer%d.weights", i + 1);
    part->weights = host->param(trial, name, head ? ABLATE_ROLE_HEAD : ABLATE_ROLE_MATRIX,
                                head ? "head" : "hidden", ABLATE_SHAPE(part->out, in));
    (void)snprintf(name, sizeof name, "layer%d.bias", i + 1);
    part->bias = host->param(trial, name, ABLATE_ROLE_BIAS, "biases", ABLATE_SHAPE(part->out));
    (void)snprintf(name, sizeof name, "layer%d.output", i + 1);
    part->output = host->scratch(trial, name, ABLATE_SHAPE(trial->batch_size, part->out));
    (void)snprintf(name, sizeof name, "layer%d.output_grad", i + 1);
    part->output_grad = host->scratch(trial, name, part->output);
}

static ablate_status setup(void *state, ablate_trial *trial, ablate_error *error) {
    mlp *self = state;
    const ablate_data_shape *data = trial->data;
    (void)error;
    self->last = (int)self->widths.count;
    int64_t in = data->kind == ABLATE_DATA_VECTORS
                     ? data->features
                     : (int64_t)data->height * data->width * data->channels;
    for (int i = 0; i <= self->last; i++) {
        declare_layer(self, trial, i, in);
        in = self->layers[i].out;
    }
    self->ones = trial->host->state(trial, "ones", ABLATE_SHAPE(trial->batch_size, 1));
    self->zero = trial->host->state(trial, "zero", ABLATE_SHAPE(1));
    return ABLATE_OK;
}

/* The weights are uniform in +-1/sqrt(inputs), and the biases zero. */
static void init(void *state, ablate_trial *trial) {
    const mlp *self = state;
    ABLATE_COMBINE(trial, self->ones, {1});
    for (int i = 0; i <= self->last; i++) {
        const ablate_param *weights = self->layers[i].weights;
        const float bound = 1 / sqrtf((float)self->layers[i].in);
        trial->ops->fill_uniform(trial->device, weights->value,
                                 ablate_random_key(trial->seed, weights->name), -bound, bound);
    }
}

/* The batch's rows of a buffer. */
static ablate_tensor rows(ablate_tensor buffer, const ablate_batch *batch) {
    return ablate_tensor_slice(buffer, 0, batch->count);
}

static ablate_tensor input_of(const mlp *self, int i, const ablate_batch *batch) {
    return ablate_tensor_reshape(i == 0 ? batch->inputs : self->layers[i - 1].output,
                                 ABLATE_SHAPE(batch->count, self->layers[i].in));
}

static void multiply(const mlp *self, ablate_trial *trial, ablate_tensor out, ablate_tensor a,
                     ablate_tensor b, unsigned transpose) {
    trial->ops->matmul(trial->device, out, a, b, transpose, 1, 0,
                       (ablate_precision)self->precision);
}

/* Returns false, with the trial failed, if a trick has shrunk the images. */
static bool forward(const mlp *self, ablate_trial *trial, ablate_tensor logits,
                    const ablate_batch *batch) {
    if (ablate_tensor_count(batch->inputs) != batch->count * self->layers[0].in) {
        trial->host->fail(trial, "it needs the images at their full size");
        return false;
    }
    for (int i = 0; i <= self->last; i++) {
        const layer *part = &self->layers[i];
        const ablate_tensor output = i == self->last ? logits : rows(part->output, batch);
        multiply(self, trial, output, input_of(self, i, batch),
                 ablate_tensor_at(part->weights->value, 0), ABLATE_TRANSPOSE_B);
        trial->ops->matmul(trial->device, output, rows(self->ones, batch), part->bias->value, 0, 1,
                           1, ABLATE_FP32);
        if (i < self->last) {
            trial->ops->map(trial->device, output, ABLATE_MAXIMUM, output, self->zero, 0);
        }
    }
    return true;
}

static void backward(const mlp *self, ablate_trial *trial, int i, const ablate_batch *batch) {
    const layer *part = &self->layers[i];
    const ablate_tensor grad = rows(part->output_grad, batch);
    const ablate_tensor input = input_of(self, i, batch);
    if (!part->weights->frozen) {
        multiply(self, trial, ablate_tensor_at(part->weights->grad, 0), grad, input,
                 ABLATE_TRANSPOSE_A);
    }
    if (!part->bias->frozen) {
        trial->ops->matmul(trial->device, part->bias->grad, rows(self->ones, batch), grad,
                           ABLATE_TRANSPOSE_A, 1, 0, ABLATE_FP32);
    }
    if (i > 0) {
        /* The input has served, and becomes the slope of its ReLU. */
        const ablate_tensor input_grad = rows(self->layers[i - 1].output_grad, batch);
        multiply(self, trial, input_grad, grad, ablate_tensor_at(part->weights->value, 0), 0);
        trial->ops->map(trial->device, input, ABLATE_GREATER, input, self->zero, 0);
        trial->ops->map(trial->device, input_grad, ABLATE_MULTIPLY, input_grad, input, 0);
    }
}

static void backpropagate(void *state, ablate_trial *trial, ablate_tensor losses,
                          const ablate_batch *batch) {
    const mlp *self = state;
    const layer *head = &self->layers[self->last];
    if (!forward(self, trial, rows(head->output, batch), batch)) {
        return;
    }
    trial->ops->cross_entropy(trial->device, losses, rows(head->output_grad, batch),
                              rows(head->output, batch), batch->targets, 1 / (float)batch->count);
    for (int i = self->last; i >= 0; i--) {
        backward(self, trial, i, batch);
    }
}

static void predict(void *state, ablate_trial *trial, ablate_tensor logits,
                    const ablate_batch *batch) {
    forward(state, trial, logits, batch);
}

static const ablate_model hooks = {
    .groups = groups,
    .needs_inputs = true,
    .setup = setup,
    .init = init,
    .backpropagate = backpropagate,
    .predict = predict,
    .data_kinds = 1U << ABLATE_DATA_IMAGES | 1U << ABLATE_DATA_VECTORS,
};

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_MODEL(hooks),
    .name = "mlp",
    .summary = "A plain multilayer perceptron with ReLU",
    .options = options,
    .state_size = sizeof(mlp),
};
