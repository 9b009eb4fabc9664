#include "bench/network.h"

#include "base/memory.h"

#include <assert.h>

struct network {
    const op_device *ops;
    ablate_images images;
    ablate_image_batch batch;
    ablate_conv_stem stem;
    int depth;
    ablate_conv_layer layers[MAX_LAYERS];
    ablate_conv_head head;
    ablate_tensor logits, targets, losses, logit_grad;

    /* The arguments of the ops that take all layers at once. */
    const ablate_conv_layer *overrides_list[MAX_LAYERS];
    ablate_tensor filters[MAX_LAYERS], filter_grads[MAX_LAYERS];
    float filter_norms[MAX_LAYERS];

    struct {
        void *memory;
    } * buffers;
    size_t buffer_count;
    ablate_status status; /* of the first allocation that failed */
    ablate_error error;
};

/* NULL from the first failure on. */
static void *new_buffer(network *self, size_t bytes) {
    void *memory = NULL;
    if (self->status == ABLATE_OK) {
        self->status =
            self->ops->backend->allocate(self->ops->handle, &memory, bytes, &self->error);
    }
    if (self->status != ABLATE_OK) {
        return NULL;
    }
    ARRAY_PUSH(self->buffers, self->buffer_count)->memory = memory;
    return memory;
}

static ablate_tensor new_tensor(network *self, ablate_tensor shape) {
    shape.data = new_buffer(self, ablate_tensor_bytes(shape));
    return shape;
}

static ablate_tensor new_uniform(network *self, ablate_tensor shape, float low, float high) {
    const ablate_tensor tensor = new_tensor(self, shape);
    if (tensor.data) {
        self->ops->tensor.fill_uniform(self->ops->handle, tensor,
                                       ablate_random_key(self->buffer_count, "bench"), low, high);
    }
    return tensor;
}

static ablate_tensor new_weights(network *self, int64_t rows, int64_t columns) {
    const float bound = 1 / sqrtf((float)columns);
    return new_uniform(self, ABLATE_SHAPE(1, rows, columns), -bound, bound);
}

static float *new_vector(network *self, int64_t count) {
    return new_uniform(self, ABLATE_SHAPE(count), 0.25F, 0.5F).data;
}

static void *new_map(network *self, ablate_map_shape shape) {
    return new_buffer(self, self->ops->convnet.map_bytes(self->ops->handle, shape));
}

/* Frees `host`. */
static void *new_upload(network *self, void *host, size_t bytes) {
    void *memory = new_buffer(self, bytes);
    if (memory) {
        self->ops->backend->upload(self->ops->handle, memory, host, bytes);
    }
    free(host);
    return memory;
}

static void build_batch(network *self, const op_case *first) {
    const ablate_map_shape shape = first->images;
    const size_t count = (size_t)shape.batch;
    ablate_view *views = memory_new(count, sizeof *views);
    int32_t *labels = memory_new(count, sizeof *labels);
    for (int32_t i = 0; i < shape.batch; i++) {
        views[i] = (ablate_view){i, (int16_t)(i % 5 - 2), (int16_t)(i / 5 % 5 - 2), i % 2};
        labels[i] = i % first->classes;
    }
    ablate_images *images = &self->images;
    images->labels = (ablate_tensor){
        new_upload(self, labels, count * sizeof *labels), ABLATE_I32, 1, {shape.batch}};
    images->mean = new_uniform(self, ABLATE_SHAPE(shape.channels), 0.5F, 0.5F);
    images->deviation = new_uniform(self, ABLATE_SHAPE(shape.channels), 0.25F, 0.25F);

    /* The bytes of random floats serve as pixels. */
    images->pixels = ABLATE_SHAPE(shape.batch, shape.height, shape.width, shape.channels);
    images->pixels.dtype = ABLATE_U8;
    const int64_t floats = ablate_tensor_count(images->pixels) / 4 + 1;
    images->pixels.data = new_uniform(self, ABLATE_SHAPE(floats), -0.9F, 0.9F).data;

    self->batch = (ablate_image_batch){images, new_upload(self, views, count * sizeof *views),
                                       shape.batch, shape.height, shape.width};
}

static void build_stem(network *self, const op_case *first) {
    const ablate_map_shape shape = first->layer.in;
    ablate_conv_stem *stem = &self->stem;
    *stem = (ablate_conv_stem){.size = sizeof *stem, .channels = shape.channels};
    stem->filters = new_weights(self, shape.channels, 4 * first->images.channels).data;
    stem->bias = new_vector(self, shape.channels);
    stem->bias_grad = new_vector(self, shape.channels);
    stem->output = new_map(self, shape);
    stem->scratch = new_map(self, shape);
}

static void build_layer(network *self, const op_case *item) {
    const op_device *ops = self->ops;
    const int depth = item->depth;
    const int32_t channels = item->layer.channels;
    const int32_t in_channels = item->layer.in.channels;
    const ablate_map_shape shape = ablate_layer_output_shape(&item->layer);
    self->filters[depth] = new_weights(self, channels, 9 * in_channels);
    self->filter_grads[depth] = new_tensor(self, self->filters[depth]);
    self->filter_norms[depth] = sqrtf((float)channels);

    ablate_conv_layer *layer = &self->layers[depth];
    *layer = item->layer;
    layer->epsilon = 1e-12F;
    layer->keep = 0.6F;
    layer->filters = self->filters[depth].data;
    layer->filter_grad = self->filter_grads[depth].data;
    layer->packed = new_buffer(self, ops->convnet.packed_bytes(ops->handle, in_channels, channels));
    layer->bias = new_vector(self, channels);
    layer->bias_grad = new_vector(self, channels);
    layer->running = new_vector(self, 2 * channels);
    layer->moments = new_vector(self, 2 * channels);
    layer->grad_means = new_vector(self, 2 * channels);
    layer->input = depth > 0 ? self->layers[depth - 1].output : self->stem.output;
    layer->raw = new_map(self, shape);
    layer->output = new_map(self, shape);
    layer->normed_grad = new_map(self, shape);
    layer->conv_grad = new_map(self, ablate_layer_conv_shape(layer));
    if (layer->pool) {
        layer->choices = new_buffer(self, ops->convnet.choices_bytes(ops->handle, shape));
    }
    self->overrides_list[depth] = layer;
}

static void build_head(network *self, const op_case *last) {
    const int32_t batch = last->layer.in.batch;
    const int32_t channels = last->layer.channels;
    self->logits = new_tensor(self, ABLATE_SHAPE(batch, last->classes));
    self->targets = new_tensor(self, self->logits);
    self->logit_grad = new_tensor(self, self->logits);
    self->losses = new_tensor(self, ABLATE_SHAPE(batch));

    ablate_conv_head *head = &self->head;
    *head = (ablate_conv_head){.size = sizeof *head, .classes = last->classes, .scale = 0.125F};
    head->weights = new_weights(self, last->classes, channels).data;
    head->weight_grad = new_tensor(self, ABLATE_SHAPE(last->classes, channels)).data;
    head->features = new_tensor(self, ABLATE_SHAPE(batch, channels)).data;
    head->positions = new_tensor(self, ABLATE_SHAPE(batch, channels)).data;
    head->logits = self->logits.data;
    head->logit_grad = self->logit_grad.data;
}

ablate_status network_create(network **created, const op_device *ops, const network_shape *shape,
                             ablate_error *error) {
    network *self = memory_new(1, sizeof *self);
    self->ops = ops;
    self->depth = 2 * shape->groups;
    op_case item = op_case_of_layer(shape, 0);
    build_stem(self, &item);
    build_batch(self, &item);
    for (int depth = 0; depth < self->depth; depth++) {
        item = op_case_of_layer(shape, depth);
        build_layer(self, &item);
    }
    build_head(self, &item);

    const ablate_status status = self->status;
    if (status != ABLATE_OK) {
        *error = self->error;
        network_destroy(self);
        return status;
    }
    ops->convnet.pack(ops->handle, self->overrides_list, self->depth);
    *created = self;
    return ABLATE_OK;
}

void network_destroy(network *self) {
    if (!self) {
        return;
    }
    for (size_t i = 0; i < self->buffer_count; i++) {
        self->ops->backend->release(self->ops->handle, self->buffers[i].memory);
    }
    free(self->buffers);
    free(self);
}

void network_leave_fp8(network *self) {
    for (int depth = 0; depth < self->depth; depth++) {
        self->layers[depth].fp8 = self->layers[depth].fp8_output = false;
    }
    self->ops->convnet.pack(self->ops->handle, self->overrides_list, self->depth);
}

static void run_case(const network *self, const op_case *item) {
    static const float muon_coefficients[3] = {3.4445F, -4.775F, 2.0315F};
    const op_device *ops = self->ops;
    ablate_device *handle = ops->handle;
    const ablate_conv_layer *layer = &self->layers[item->depth];
    switch (item->op) {
    case OP_STEM_FORWARD:
        ops->convnet.stem_forward(handle, &self->stem, &self->batch);
        break;
    case OP_CONVOLVE:
        ops->convnet.convolve(handle, layer);
        break;
    case OP_ACTIVATE:
        ops->convnet.activate(handle, layer);
        break;
    case OP_INFER:
        ops->convnet.infer(handle, layer);
        break;
    case OP_HEAD_FORWARD:
    case OP_HEAD_INFER:
        ops->convnet.head_forward(handle, &self->head, layer, item->op == OP_HEAD_FORWARD);
        break;
    case OP_ONE_HOT:
        ops->image.one_hot(handle, self->targets, &self->batch);
        break;
    case OP_CROSS_ENTROPY:
        ops->tensor.cross_entropy(handle, self->losses, self->logit_grad, self->logits,
                                  self->targets, 1);
        break;
    case OP_HEAD_BACKWARD:
        ops->convnet.head_backward(handle, &self->head, layer);
        break;
    case OP_NORM_BACKWARD:
        ops->convnet.norm_backward(handle, layer);
        break;
    case OP_INPUT_BACKWARD:
        ops->convnet.input_backward(handle, layer, layer - 1);
        break;
    case OP_FILTER_BACKWARD:
        ops->convnet.filter_backward(handle, layer);
        break;
    case OP_FIRST_BACKWARD:
        ops->convnet.first_backward(handle, layer, &(ablate_conv_stem){.size = sizeof self->stem},
                                    &self->batch);
        break;
    case OP_FIRST_BACKWARD_AND_STEM:
        ops->convnet.first_backward(handle, layer, &self->stem, &self->batch);
        break;
    case OP_RESCALE: /* the optimizer's first op, and the first to need the gradients */
        ops->convnet.join(handle);
        ops->tensor.rescale(handle, self->filters, self->filter_norms, self->depth, 0);
        break;
    case OP_ORTHOGONALIZE:
        ops->tensor.orthogonalize(handle, self->filter_grads, self->depth, muon_coefficients, 3);
        break;
    case OP_PACK:
        ops->convnet.pack(handle, self->overrides_list, self->depth);
        break;
    default:
        assert(!"an op of the network");
    }
}

void network_run(const network *self, const op_case *cases, size_t count) {
    for (size_t i = 0; i < count; i++) {
        run_case(self, &cases[i]);
    }
    self->ops->convnet.join(self->ops->handle);
}

static double map_bytes(const network *self, ablate_map_shape shape) {
    return (double)self->ops->convnet.map_bytes(self->ops->handle, shape);
}

double network_traffic_bytes(const network *self, const op_case *item) {
    const op_device *ops = self->ops;
    const ablate_conv_layer *layer = &self->layers[item->depth];
    const ablate_map_shape shape = ablate_layer_output_shape(layer);
    const double output = map_bytes(self, shape);
    switch (item->op) {
    case OP_STEM_FORWARD:
        return (double)ablate_tensor_bytes(self->images.pixels) + map_bytes(self, layer->in);
    case OP_HEAD_FORWARD:
    case OP_HEAD_INFER:
        return output;
    case OP_ACTIVATE:
    case OP_HEAD_BACKWARD:
        return 2 * output;
    case OP_NORM_BACKWARD:
        return 2 * output + map_bytes(self, ablate_layer_conv_shape(layer)) +
               (layer->pool ? (double)ops->convnet.choices_bytes(ops->handle, shape) : 0);
    default:
        return 0;
    }
}
