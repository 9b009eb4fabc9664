/* The CPU's convnet ops, chained as a model chains them: forward against plain loops, and backward
 * against finite differences of those loops. */
#include "base/memory.h"
#include "ops/cpu_test.h"
#include "ops/plain_network.h"

#include <string.h>

enum { DEPTH = 3, CLASSES = 4, PROBES = 6 };

typedef struct parameter {
    plain_map plain;
    float *values, *grad;
} parameter;

/* One network, twice: for the ops and for the plain loops. */
typedef struct twin {
    fixture *on;
    ablate_image_batch batch;
    ablate_conv_stem stem;
    ablate_conv_layer layers[DEPTH];
    ablate_conv_head head;

    parameter images, stem_filters, stem_bias, filters[DEPTH], biases[DEPTH], running[DEPTH];
    parameter weights, logit_grad;
} twin;

static parameter new_parameter(fixture *on, ablate_map_shape shape, float centre) {
    const ablate_tensor values =
        fixture_random(on, tensor_of_map(shape), 0, (spread){0.5F, 100003, centre});
    return (parameter){plain_from(shape, values.data), values.data,
                       fixture_tensor(on, values, 0).data};
}

static float *new_floats(fixture *on, int count) {
    return fixture_buffer(on, (size_t)count * sizeof(float));
}

static void build_layer(twin *self, int depth, ablate_conv_layer shape) {
    fixture *on = self->on;
    const int32_t channels = shape.channels;
    self->filters[depth] =
        new_parameter(on, (ablate_map_shape){channels, 3, 3, shape.in.channels}, 0);
    self->biases[depth] = new_parameter(on, (ablate_map_shape){1, 1, 1, channels}, 0);
    self->running[depth] = new_parameter(on, (ablate_map_shape){2, 1, 1, channels}, 1);

    ablate_conv_layer *layer = &self->layers[depth];
    *layer = shape;
    const ablate_map_shape out = ablate_layer_output_shape(layer);
    layer->size = sizeof *layer;
    layer->epsilon = 0.01F;
    layer->keep = 0.6F;
    layer->filters = self->filters[depth].values;
    layer->filter_grad = self->filters[depth].grad;
    layer->bias = self->biases[depth].values;
    layer->bias_grad = self->biases[depth].grad;
    layer->running = self->running[depth].values;
    layer->packed = fixture_buffer(
        on, on->ops.convnet.packed_bytes(on->ops.handle, shape.in.channels, channels));
    layer->input = depth ? self->layers[depth - 1].output : self->stem.output;
    layer->raw = fixture_map(on, out);
    layer->choices = fixture_choices(on, out);
    layer->moments = new_floats(on, 2 * channels);
    layer->output = fixture_map(on, out);
    layer->normed_grad = fixture_map(on, out);
    layer->grad_means = new_floats(on, 2 * channels);
    layer->conv_grad = fixture_map(on, ablate_layer_conv_shape(layer));
    on->ops.convnet.pack(on->ops.handle, (const ablate_conv_layer *[]){layer}, 1);
}

/* `channels` has the stem's, then each layer's. The first and last layers pool. */
static twin build(fixture *on, ablate_map_shape images, const int32_t channels[DEPTH + 1],
                  ablate_activation activation) {
    twin self = {.on = on, .images = new_parameter(on, images, 0)};
    self.batch = (ablate_image_batch){NULL,          NULL,         images.batch,
                                      images.height, images.width, tensor_of_map(images)};
    self.batch.gathered.data = self.images.values;

    ablate_map_shape shape = {images.batch, images.height - 1, images.width - 1, channels[0]};
    self.stem_filters =
        new_parameter(on, (ablate_map_shape){channels[0], 2, 2, images.channels}, 0);
    self.stem_bias = new_parameter(on, (ablate_map_shape){1, 1, 1, channels[0]}, 0);
    self.stem = (ablate_conv_stem){.size = sizeof self.stem,
                                   .channels = channels[0],
                                   .activation = activation,
                                   .filters = self.stem_filters.values,
                                   .bias = self.stem_bias.values,
                                   .bias_grad = self.stem_bias.grad,
                                   .output = fixture_map(on, shape),
                                   .scratch = fixture_map(on, shape)};
    for (int depth = 0; depth < DEPTH; depth++) {
        build_layer(&self, depth,
                    (ablate_conv_layer){.in = shape,
                                        .channels = channels[depth + 1],
                                        .pool = depth != 1,
                                        .activation = depth == 1 ? ABLATE_GELU : activation});
        shape = ablate_layer_output_shape(&self.layers[depth]);
    }
    self.weights = new_parameter(on, (ablate_map_shape){CLASSES, 1, 1, shape.channels}, 0);
    self.logit_grad = new_parameter(on, (ablate_map_shape){shape.batch, 1, 1, CLASSES}, 0);
    self.head = (ablate_conv_head){
        .size = sizeof self.head,
        .classes = CLASSES,
        .scale = 0.75F,
        .weights = self.weights.values,
        .weight_grad = self.weights.grad,
        .features = new_floats(on, shape.batch * shape.channels),
        .positions = fixture_buffer(on, (size_t)(shape.batch * shape.channels) * sizeof(int32_t)),
        .logits = new_floats(on, shape.batch * CLASSES),
        .logit_grad = self.logit_grad.values};
    return self;
}

static void twin_free(twin *self) {
    const parameter *all[] = {&self->images, &self->stem_filters, &self->stem_bias, &self->weights,
                              &self->logit_grad};
    for (size_t i = 0; i < COUNT_OF(all); i++) {
        free(all[i]->plain.values);
    }
    for (int depth = 0; depth < DEPTH; depth++) {
        free(self->filters[depth].plain.values);
        free(self->biases[depth].plain.values);
        free(self->running[depth].plain.values);
    }
}

static void replace(plain_map *map, plain_map next) {
    free(map->values);
    *map = next;
}

/* The logits. With `statistics`, it trains, and leaves each layer's there. */
static plain_map plain_forward(const twin *self, plain_map statistics[DEPTH]) {
    plain_map map = plain_convolve(self->images.plain, self->stem_filters.plain, 0);
    plain_activate(map, self->stem_bias.plain, self->stem.activation);
    for (int depth = 0; depth < DEPTH; depth++) {
        const ablate_conv_layer *layer = &self->layers[depth];
        replace(&map, plain_convolve(map, self->filters[depth].plain, 1));
        if (layer->pool) {
            replace(&map, plain_pool(map, 2, 2));
        }
        if (statistics) {
            replace(&statistics[depth], plain_statistics(map));
        }
        plain_standardise(map, statistics ? statistics[depth] : self->running[depth].plain,
                          layer->epsilon);
        plain_activate(map, self->biases[depth].plain, layer->activation);
    }
    replace(&map, plain_pool(map, map.shape.height, map.shape.width));
    replace(&map, plain_convolve(map, self->weights.plain, 0));
    for (size_t i = 0; i < plain_count(map); i++) {
        map.values[i] *= self->head.scale;
    }
    return map;
}

/* The loss whose gradient by the logits is `logit_grad`. */
static double plain_loss(const twin *self) {
    plain_map statistics[DEPTH] = {0};
    const plain_map logits = plain_forward(self, statistics);
    double loss = 0;
    for (size_t i = 0; i < plain_count(logits); i++) {
        loss += logits.values[i] * self->logit_grad.values[i];
    }
    free(logits.values);
    for (int depth = 0; depth < DEPTH; depth++) {
        free(statistics[depth].values);
    }
    return loss;
}

static void forward(const twin *self, bool training) {
    const op_device *ops = &self->on->ops;
    ops->convnet.stem_forward(ops->handle, &self->stem, &self->batch);
    for (int depth = 0; depth < DEPTH; depth++) {
        (training ? ops->convnet.convolve : ops->convnet.infer)(ops->handle, &self->layers[depth]);
        if (training && depth < DEPTH - 1) {
            ops->convnet.activate(ops->handle, &self->layers[depth]);
        }
    }
    ops->convnet.head_forward(ops->handle, &self->head, &self->layers[DEPTH - 1], training);
}

static void backward(const twin *self) {
    const op_device *ops = &self->on->ops;
    ops->convnet.head_backward(ops->handle, &self->head, &self->layers[DEPTH - 1]);
    for (int depth = DEPTH - 1; depth > 0; depth--) {
        const ablate_conv_layer *layer = &self->layers[depth];
        ops->convnet.norm_backward(ops->handle, layer);
        ops->convnet.input_backward(ops->handle, layer, layer - 1);
        ops->convnet.filter_backward(ops->handle, layer);
    }
    ops->convnet.first_backward(ops->handle, &self->layers[0], &self->stem, &self->batch);
    ops->convnet.join(ops->handle);
}

static void check_logits(const twin *self, plain_map expected) {
    for (size_t i = 0; i < plain_count(expected); i++) {
        assert_near(self->head.logits[i], expected.values[i], 5e-5);
    }
    free(expected.values);
}

static void check_forward(const twin *self) {
    forward(self, false);
    check_logits(self, plain_forward(self, NULL));

    plain_map statistics[DEPTH] = {0};
    forward(self, true);
    check_logits(self, plain_forward(self, statistics));
    for (int depth = 0; depth < DEPTH; depth++) {
        const ablate_conv_layer *layer = &self->layers[depth];
        const ablate_map_shape shape = ablate_layer_output_shape(layer);
        const double count = shape.batch * shape.height * shape.width;
        for (int i = 0; i < 2 * shape.channels; i++) {
            const double unbiasing = i < shape.channels ? 1 : count / (count - 1);
            assert_near(layer->running[i],
                        0.6 * self->running[depth].plain.values[i] +
                            0.4 * unbiasing * statistics[depth].values[i],
                        1e-5);
        }
        free(statistics[depth].values);
    }
}

/* Along a random direction, which takes in every element; then for single elements. */
static void check_gradient(const twin *self, const parameter *probed, int probes) {
    const double step = 1e-8; /* too small to change a pooling window's winner */
    const size_t count = plain_count(probed->plain);
    for (int probe = 0; probe < probes; probe++) {
        const ablate_key key = fixture_key(self->on);
        const size_t chosen = ablate_random_below(key, count, (uint32_t)count);
        double losses[2];
        double slope = 0;
        for (int side = 0; side < 2; side++) {
            for (size_t i = 0; i < count; i++) {
                const double direction =
                    probe ? i == chosen : ablate_random_normal(key, i) / sqrt((double)count);
                probed->plain.values[i] = probed->values[i] + (side ? step : -step) * direction;
                slope += side * direction * probed->grad[i];
            }
            losses[side] = plain_loss(self);
        }
        assert_near(slope, (losses[1] - losses[0]) / (2 * step), 1e-4);
    }
    for (size_t i = 0; i < count; i++) {
        probed->plain.values[i] = probed->values[i];
    }
}

static void check_network(twin self, int probes) {
    check_forward(&self);
    backward(&self);
    check_gradient(&self, &self.weights, probes);
    for (int depth = DEPTH - 1; depth >= 0; depth--) {
        check_gradient(&self, &self.biases[depth], probes);
        check_gradient(&self, &self.filters[depth], probes);
    }
    check_gradient(&self, &self.stem_bias, probes);
    twin_free(&self);
}

static void gelu_network_with_dropped_rows(void **state) {
    check_network(
        build(*state, (ablate_map_shape){3, 12, 15, 3}, (int32_t[]){5, 4, 7, 3}, ABLATE_GELU),
        PROBES);
}

static void silu_network_down_to_one_pixel(void **state) {
    check_network(
        build(*state, (ablate_map_shape){7, 5, 5, 1}, (int32_t[]){8, 1, 19, 9}, ABLATE_SILU),
        PROBES);
}

/* Blocks of patches end within images here, and sums have several parts. */
static void network_of_many_blocks(void **state) {
    check_network(
        build(*state, (ablate_map_shape){5, 40, 36, 1}, (int32_t[]){3, 12, 2, 3}, ABLATE_GELU), 1);
}

/* With maps of ones, a tap's gradient counts the pixels at which it is not on the padding. */
static void a_sum_of_more_blocks_than_tasks_misses_none(void **state) {
    fixture *on = *state;
    ablate_conv_layer layer = {.size = sizeof layer, .in = {300, 31, 29, 1}, .channels = 1};
    layer.input = layer.conv_grad = fixture_random_map(on, layer.in, (spread){0, 1, 1});
    layer.filter_grad = new_floats(on, 9);
    on->ops.convnet.filter_backward(on->ops.handle, &layer);
    for (int tap = 0; tap < 9; tap++) {
        const int pixels = 300 * (30 + (tap / 3 == 1)) * (28 + (tap % 3 == 1));
        assert_near(layer.filter_grad[tap], pixels, 0);
    }
}

static void the_first_of_equal_maxima_wins(void **state) {
    fixture *on = *state;
    twin self = build(on, (ablate_map_shape){1, 5, 11, 1}, (int32_t[]){1, 1, 1, 1}, ABLATE_GELU);
    const ablate_conv_layer *layer = &self.layers[0];
    memcpy(self.filters[0].values, (float[9]){[4] = 1}, 9 * sizeof(float));
    on->ops.convnet.pack(on->ops.handle, &layer, 1);
    const float input[4][10] = {{1, 1, 0, 2, 0, 0, 0, 0, 2, 0}, {1, 1, 2, 2, 2, 2, 0, 1, 2, 0}};
    on->ops.convnet.map_import(on->ops.handle, self.stem.output,
                               tensor_with(on, tensor_of_map(layer->in), input[0]));
    on->ops.convnet.convolve(on->ops.handle, layer);
    fixture_expect_choices(on, layer->choices, ablate_layer_output_shape(layer));
    assert_memory_equal(on->outputs[0].values.data, ((float[]){0, 1, 2, 3, 0}), 5 * sizeof(float));

    on->ops.convnet.map_import(on->ops.handle, layer->output,
                               tensor_with(on, ABLATE_SHAPE(1, 2, 5, 1), input[1]));
    on->ops.convnet.head_forward(on->ops.handle, &self.head, layer, false);
    assert_int_equal(self.head.positions[0], 2);
    twin_free(&self);
}

/* Through a head on a single pixel, whose gradient by each feature is 1. */
static void check_activation(fixture *on, ablate_activation activation, const float *x, int count) {
    float *zeros = memory_new((size_t)count, sizeof *zeros);
    float *moments = new_floats(on, 2 * count);
    for (int i = 0; i < 2 * count; i++) {
        moments[i] = (float)(i >= count);
    }
    const ablate_conv_layer layer = {.size = sizeof layer,
                                     .in = {1, 1, 1, 1},
                                     .channels = count,
                                     .activation = activation,
                                     .bias = x,
                                     .bias_grad = new_floats(on, count),
                                     .raw = zeros,
                                     .moments = moments,
                                     .normed_grad = new_floats(on, count),
                                     .grad_means = new_floats(on, 2 * count)};
    const ablate_conv_head head = {.size = sizeof head,
                                   .classes = 1,
                                   .scale = 1,
                                   .weights = moments + count,
                                   .weight_grad = new_floats(on, count),
                                   .features = new_floats(on, count),
                                   .positions = fixture_buffer(on, (size_t)count * sizeof(int32_t)),
                                   .logits = new_floats(on, 1),
                                   .logit_grad = moments + count};
    on->ops.convnet.head_forward(on->ops.handle, &head, &layer, true);
    on->ops.convnet.head_backward(on->ops.handle, &head, &layer);
    free(zeros);
    for (int i = 0; i < count; i++) {
        if (isnan(x[i])) {
            assert_true(isnan(head.features[i]) && isnan(layer.bias_grad[i]));
            continue;
        }
        const double slope = (plain_activation(x[i] + 1e-5, activation) -
                              plain_activation(x[i] - 1e-5, activation)) /
                             2e-5;
        assert_near(head.features[i], plain_activation(x[i], activation), 1e-6);
        assert_near(layer.bias_grad[i], slope, 2e-6);
    }
}

static void activations_are_accurate_and_keep_nan(void **state) {
    float x[4001] = {NAN, -1e4F, 1e4F, -100, 100};
    for (int i = 5; i < (int)COUNT_OF(x); i++) {
        x[i] = (float)(i - 2000) / 100;
    }
    check_activation(*state, ABLATE_GELU, x, COUNT_OF(x));
    check_activation(*state, ABLATE_SILU, x, COUNT_OF(x));
}

static void a_later_activation_is_an_error(void **state) {
    fixture *on = *state;
    const ablate_conv_layer layer = {.size = sizeof layer, .activation = ABLATE_RELU};
    ablate_error error;
    on->ops.convnet.pack(on->ops.handle, (const ablate_conv_layer *[]){&layer}, 1);
    assert_int_equal(on->ops.backend->wait(on->ops.handle, &error), ABLATE_FAILED);
    assert_contains(error.message, "only GELU and SiLU");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cpu_test(gelu_network_with_dropped_rows),
        cpu_test(silu_network_down_to_one_pixel),
        cpu_test(network_of_many_blocks),
        cpu_test(a_sum_of_more_blocks_than_tasks_misses_none),
        cpu_test(the_first_of_equal_maxima_wins),
        cpu_test(activations_are_accurate_and_keep_nan),
        cpu_test(a_later_activation_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
