#include "graph/passes.h"

#include "base/memory.h"
#include "net/gradient_check.h"
#include "net/program.h"

#include <string.h>

enum { GUARD_FLOATS = 256, ALIGNMENT_FLOATS = 64 };
enum { WEIGHTS, GRADS, MEMORY, SOURCE, MOMENTS, VIEWS, INPUTS, TARGETS, LOSSES, LOGITS, BUFFERS };

static const char *const buffer_names[] = {"weights", "gradients", "memory",  "source", "moments",
                                           "views",   "inputs",    "targets", "losses", "logits"};

typedef struct bench {
    ablate_trial trial; /* first, so that `run_scaled` finds the rest */
    test_network *net;
    pass_setting setting;
    pass_results results;

    network_program program;
    const ablate_graph_ops *device_ops;
    ablate_graph_ops scaled_ops;
    ablate_param *params;
    float *weights; /* as uploaded */
    int64_t weight_count;

    ablate_tensor buffers[BUFFERS]; /* flat */
    void *allocations[BUFFERS];
    ablate_images source;
    ablate_batch batch;
} bench;

static _Thread_local const bench *running;

/* What the engine never asks for: any loss scale, and the logits of a training pass. */
static void run_scaled(ablate_device *target, ablate_program *program, const ablate_pass *pass) {
    ablate_pass scaled = *pass;
    scaled.loss_scale *= (float)running->net->loss_factor;
    scaled.logits = pass->tokens ? NULL : running->buffers[LOGITS].data;
    running->device_ops->run(target, program, &scaled);
}

static void poison(const bench *self, ablate_tensor values) {
    ABLATE_COMBINE(&self->trial, values, {NAN});
}

static float *fetch(const bench *self, ablate_tensor values) {
    float *host = memory_new((size_t)ablate_tensor_count(values), sizeof *host);
    ablate_download(&self->trial, host, values);
    return host;
}

static bool all_nan(const float *values, int64_t count) {
    int64_t i = 0;
    while (i < count && isnan(values[i])) {
        i++;
    }
    return i == count;
}

static int64_t aligned(int64_t floats) {
    return (floats + ALIGNMENT_FLOATS - 1) / ALIGNMENT_FLOATS * ALIGNMENT_FLOATS;
}

/* Setup */

static void declare_params(bench *self) {
    network *built = &self->net->built;
    self->params = memory_new((size_t)built->param_count, sizeof *self->params);
    for (int32_t i = 0; i < built->param_count; i++) {
        network_param *source = built->params[i];
        ablate_tensor value = {.rank = source->shape.rank + 1, .shape = {self->trial.replicas}};
        memcpy(value.shape + 1, source->shape.shape, (size_t)source->shape.rank * sizeof(int64_t));
        self->params[i] = (ablate_param){source->name, source->role, source->group,
                                         value,        value,        self->weight_count};
        source->bound = &self->params[i];
        self->weight_count += aligned(ablate_tensor_count(value));
    }
    self->weights = memory_new((size_t)self->weight_count, sizeof *self->weights);
    network_bind(built, &self->trial);
}

static int64_t input_floats(const test_network *net) {
    const ablate_shape shape = net->built.layers[0]->shape;
    return (int64_t)net->examples * shape.height * shape.width * shape.channels;
}

/* Everything starts as NaN, the guards around each buffer too. */
static ablate_status allocate(bench *self, ablate_error *error) {
    const test_network *net = self->net;
    const int64_t logits = (int64_t)net->examples * net->data.classes;
    const int64_t sizes[BUFFERS] = {
        [WEIGHTS] = self->weight_count,
        [GRADS] = self->weight_count,
        [MEMORY] = (int64_t)self->program.memory_bytes / 4 + 1,
        [SOURCE] = (input_floats(net) + 3) / 4,
        [MOMENTS] = 2 * aligned(net->data.channels),
        [VIEWS] = net->examples * (int64_t)(sizeof(ablate_view) / sizeof(float)),
        [INPUTS] = input_floats(net) + net->examples,
        [TARGETS] = logits,
        [LOSSES] = net->examples,
        [LOGITS] = logits,
    };
    const bool bare = self->setting.bare;
    int64_t total = GUARD_FLOATS;
    for (int i = 0; i < BUFFERS; i++) {
        total += aligned(sizes[i]) + GUARD_FLOATS;
    }
    float *next = NULL;
    for (int i = 0; i < BUFFERS; i++) {
        if (bare || i == 0) {
            ablate_tensor all = ABLATE_SHAPE(bare ? sizes[i] : total);
            if (self->trial.backend->allocate(self->trial.device, &all.data,
                                              ablate_tensor_bytes(all), error) != ABLATE_OK) {
                return ABLATE_BAD_INPUT;
            }
            poison(self, all);
            self->allocations[i] = all.data;
            next = (float *)all.data + (bare ? 0 : GUARD_FLOATS);
        }
        self->buffers[i] = ABLATE_SHAPE(sizes[i]);
        self->buffers[i].data = next;
        next += bare ? 0 : aligned(sizes[i]) + GUARD_FLOATS;
    }
    for (int32_t i = 0; i < net->built.param_count; i++) {
        ablate_param *param = &self->params[i];
        param->value.data = (float *)self->buffers[WEIGHTS].data + param->offset;
        param->grad.data = param->group ? (float *)self->buffers[GRADS].data + param->offset : NULL;
    }
    self->program.memory = self->buffers[MEMORY].data;
    return ABLATE_OK;
}

static void list_kernels(bench *self) {
    const size_t count = (size_t)self->net->built.layer_count;
    ablate_segment *segments = memory_new(count, sizeof *segments);
    int32_t *owners = memory_new(count, sizeof *owners);
    const int32_t found = self->device_ops->segments(self->trial.device, segments, owners,
                                                     self->program.compiled, NULL);
    for (int32_t i = 0; i < found; i++) {
        text_printf(&self->results.kernels, "%s%s", i ? " | " : "", segments[i].kernel);
    }
    free(owners);
    free(segments);
}

static bool open_bench(bench *self, test_network *net, pass_setting setting) {
    const device *target = setting.target;
    *self = (bench){
        .trial = {.backend = target->backend,
                  .device = target->handle,
                  .ops = target->backend->family(target->handle, ABLATE_TENSOR_OPS, 1),
                  .data = &net->data,
                  .batch_size = net->examples,
                  .replicas = net->replicas,
                  .steps = 100,
                  .steps_per_epoch = 10,
                  .seed = setting.seed},
        .net = net,
        .setting = setting,
    };
    running = self;
    declare_params(self);
    ablate_error error;
    if (program_compile(&self->program, &net->built, &self->trial, setting.unfused, &error) ||
        allocate(self, &error)) {
        text_printf(&self->results.faults, " refused: %s;", error.message);
        return false;
    }
    self->device_ops = self->program.ops;
    self->scaled_ops = *self->device_ops;
    self->scaled_ops.run = run_scaled;
    self->program.ops = &self->scaled_ops;
    list_kernels(self);
    return true;
}

static void check_guards(bench *self) {
    for (int i = 0; i < BUFFERS && !self->setting.bare && self->buffers[i].data; i++) {
        const ablate_tensor buffer = self->buffers[i];
        float *before =
            fetch(self, ablate_tensor_reshape((ablate_tensor){(float *)buffer.data - 64},
                                              ABLATE_SHAPE(64)));
        float *after = fetch(self, ablate_tensor_slice(buffer, buffer.shape[0], GUARD_FLOATS));
        if (!all_nan(before, 64) || !all_nan(after, GUARD_FLOATS)) {
            text_printf(&self->results.faults, " a write beside the %s;", buffer_names[i]);
        }
        free(before);
        free(after);
    }
}

static pass_results close_bench(bench *self) {
    const ablate_trial *trial = &self->trial;
    check_guards(self);
    program_free(&self->program);
    ablate_error error;
    if (trial->backend->wait(trial->device, &error) != ABLATE_OK) {
        text_clear(&self->results.faults);
        text_printf(&self->results.faults, " %s;", error.message);
        self->results.lost_device = true;
    }
    for (int i = 0; i < BUFFERS; i++) {
        if (self->allocations[i]) {
            trial->backend->release(trial->device, self->allocations[i]);
        }
    }
    free(self->params);
    free(self->weights);
    running = NULL;
    return self->results;
}

/* Weights and data */

static ablate_key key_of(const bench *self, const char *purpose) {
    return ablate_random_bits(ablate_random_key(self->trial.seed, purpose),
                              (uint64_t)self->trial.step);
}

/* Of mean 0 and deviation 1. */
static float noise(ablate_key key, int64_t i) {
    return 3.4641F * (ablate_random_uniform(key, (uint64_t)i) - 0.5F);
}

/* Values keep about their size from layer to layer, and no gain is 1, nor any bias 0. */
static void draw_weights(bench *self) {
    for (int32_t p = 0; p < self->net->built.param_count; p++) {
        const ablate_param *param = &self->params[p];
        const int64_t count = ablate_tensor_count(param->value);
        const int64_t row = count / param->value.shape[0] / param->value.shape[1];
        const ablate_key key = key_of(self, param->name);
        float *values = self->weights + param->offset;
        for (int64_t i = 0; i < count; i++) {
            const bool is_variance = param->role == ABLATE_ROLE_STATISTIC && i / row % 2;
            if (param->role <= ABLATE_ROLE_EMBEDDING) {
                values[i] = noise(key, i) / sqrtf((float)row);
            } else {
                values[i] =
                    (float)(is_variance || param->role == ABLATE_ROLE_GAIN) + 0.25F * noise(key, i);
            }
            values[i] *= 1 + (float)self->setting.jitter * noise(~key, i);
        }
    }
}

static void upload_weights(bench *self) {
    ablate_upload(&self->trial, self->buffers[WEIGHTS], self->weights);
    self->program.weights_changed = true;
}

static void upload(const bench *self, int buffer, void *host, size_t bytes) {
    self->trial.backend->upload(self->trial.device, self->buffers[buffer].data, host, bytes);
    free(host);
}

static void draw_source(bench *self) {
    const ablate_data_shape *data = &self->net->data;
    const ablate_key key = key_of(self, "pixels");
    const int64_t count = input_floats(self->net);
    uint8_t *pixels = memory_new((size_t)count, 1);
    for (int64_t i = 0; i < count; i++) {
        pixels[i] = (uint8_t)ablate_random_below(key, (uint64_t)i, 256);
    }
    upload(self, SOURCE, pixels, (size_t)count);
    const int64_t half = aligned(data->channels);
    float *moments = memory_new(2 * (size_t)half, sizeof *moments);
    for (int64_t c = 0; c < data->channels; c++) {
        moments[c] = 0.5F + 0.03F * noise(key, c);
        moments[half + c] = 0.3F + 0.03F * noise(~key, c);
    }
    upload(self, MOMENTS, moments, 2 * (size_t)half * sizeof *moments);
    self->source = (ablate_images){
        .pixels = {self->buffers[SOURCE].data,
                   ABLATE_U8,
                   4,
                   {self->net->examples, data->height, data->width, data->channels}},
        .mean = ablate_tensor_slice(self->buffers[MOMENTS], 0, data->channels),
        .deviation = ablate_tensor_slice(self->buffers[MOMENTS], half, data->channels),
    };
}

/* No view repeats a patch or blanks a window, since equal maxima would be settled by rounding. */
static void draw_images(bench *self) {
    const int32_t count = self->net->examples;
    const ablate_key key = key_of(self, "views");
    ablate_view *views = memory_new((size_t)count, sizeof *views);
    for (int32_t i = 0; i < count; i++) {
        views[i] = (ablate_view){.index = count - 1 - i,
                                 .shift_y = (int16_t)(i % 3 - 1),
                                 .shift_x = (int16_t)((i + 1) % 3 - 1),
                                 .mirror = i % 2,
                                 .zero_border = i % 4 == 2,
                                 .brightness = 0.3F * noise(key, i),
                                 .contrast = 0.2F * noise(~key, i),
                                 .cut_top = 1,
                                 .cut_height = (int16_t)(i % 5 == 1),
                                 .cut_width = 2};
    }
    upload(self, VIEWS, views, (size_t)count * sizeof *views);
    draw_source(self);
    self->batch.images = (ablate_image_batch){&self->source, self->buffers[VIEWS].data, count,
                                              self->net->data.height, self->net->data.width};
}

static void draw_tokens(bench *self) {
    const test_network *net = self->net;
    const int64_t count = input_floats(net) + net->examples;
    const ablate_key key = key_of(self, "tokens");
    uint16_t *tokens = memory_new((size_t)count, sizeof *tokens);
    for (int64_t i = 0; i < count; i++) {
        tokens[i] = (uint16_t)ablate_random_below(key, (uint64_t)i, (uint32_t)net->data.classes);
    }
    upload(self, INPUTS, tokens, (size_t)count * sizeof *tokens);
    self->batch.tokens = (ablate_tensor){
        self->buffers[INPUTS].data, ABLATE_U16, 2, {net->examples, net->data.context + 1}};
}

static void draw_batch(bench *self) {
    const test_network *net = self->net;
    const int32_t classes = net->data.classes;
    self->batch = (ablate_batch){.count = net->examples};
    if (net->data.kind == ABLATE_DATA_TOKENS) {
        draw_tokens(self);
        return;
    }
    const ablate_key key = key_of(self, "labels");
    const size_t count = (size_t)net->examples * (size_t)classes;
    float *targets = memory_new(count, sizeof *targets);
    for (int32_t i = 0; i < net->examples; i++) {
        targets[i * classes + (int32_t)ablate_random_below(key, (uint64_t)i, classes)] += 0.8F;
        targets[i * classes + (int32_t)ablate_random_below(~key, (uint64_t)i, classes)] += 0.2F;
    }
    upload(self, TARGETS, targets, count * sizeof *targets);
    self->batch.targets = self->buffers[TARGETS];
    if (net->data.kind == ABLATE_DATA_IMAGES) {
        draw_images(self);
    } else {
        self->batch.inputs = self->buffers[INPUTS];
        self->trial.ops->fill_uniform(self->trial.device, self->batch.inputs, ~key + 1, -2, 2);
    }
}

static void gather_images(bench *self) {
    ablate_image_batch *images = &self->batch.images;
    if (images->source) {
        const ablate_image_ops *ops =
            self->trial.backend->family(self->trial.device, ABLATE_IMAGE_OPS, 1);
        const ablate_tensor inputs = ablate_tensor_reshape(
            self->buffers[INPUTS],
            ABLATE_SHAPE(images->count, images->height, images->width, self->net->data.channels));
        ops->gather(self->trial.device, inputs, images);
        images->gathered = inputs;
    }
}

/* Passes */

static void keep(bench *self, const char *pass, const char *name, const float *values,
                 int64_t count, bool is_gradient) {
    float *copy = memory_new((size_t)count, sizeof *copy);
    *ARRAY_PUSH(self->results.outputs, self->results.count) =
        (pass_output){string_printf("%s: %s", pass, name),
                      memcpy(copy, values, (size_t)count * sizeof *copy), count, is_gradient};
}

/* The first `count` values, of which the buffer must have got no more. */
static void keep_buffer(bench *self, const char *pass, int buffer, int64_t count) {
    float *values = fetch(self, self->buffers[buffer]);
    if (count > 0) {
        keep(self, pass, buffer_names[buffer], values, count, false);
    }
    if (!all_nan(values + count, self->buffers[buffer].shape[0] - count)) {
        text_printf(&self->results.faults, " %s: too many %s;", pass, buffer_names[buffer]);
    }
    free(values);
}

/* The gradients, and how the running statistics have changed. All else must be untouched. */
static void keep_params(bench *self, const char *pass, bool training) {
    float *weights = fetch(self, self->buffers[WEIGHTS]);
    float *grads = fetch(self, self->buffers[GRADS]);
    for (int32_t p = 0; p < self->net->built.param_count; p++) {
        const ablate_param *param = &self->params[p];
        const int64_t count = ablate_tensor_count(param->value);
        const int64_t written = training && param->group && !param->frozen ? count : 0;
        float *value = weights + param->offset;
        const float *before = self->weights + param->offset;
        if (written) {
            keep(self, pass, param->name, grads + param->offset, count, true);
        }
        if (!all_nan(grads + param->offset + written, aligned(count) - written)) {
            text_printf(&self->results.faults, " %s: a stray gradient at %s;", pass, param->name);
        }
        if (training && param->role == ABLATE_ROLE_STATISTIC) {
            for (int64_t i = 0; i < count; i++) {
                value[i] -= before[i];
            }
            keep(self, pass, param->name, value, count, false);
        } else if (memcmp(value, before, (size_t)aligned(count) * sizeof *value) != 0) {
            text_printf(&self->results.faults, " %s: %s has changed;", pass, param->name);
        }
    }
    free(weights);
    free(grads);
}

static bool run_pass(bench *self, const char *name, bool training) {
    const ablate_batch *batch = &self->batch;
    const bool on_tokens = batch->tokens.data;
    upload_weights(self);
    poison(self, self->buffers[GRADS]);
    poison(self, self->buffers[LOSSES]);
    poison(self, self->buffers[LOGITS]);
    ablate_error error;
    if (training ? program_train(&self->program, self->buffers[LOSSES], batch, &error)
                 : program_evaluate(&self->program, self->buffers[on_tokens ? LOSSES : LOGITS],
                                    batch, &error)) {
        return false;
    }
    keep_buffer(self, name, LOGITS,
                on_tokens ? 0 : (int64_t)batch->count * self->net->data.classes);
    keep_buffer(self, name, LOSSES, training || on_tokens ? batch->count : 0);
    keep_params(self, name, training);
    return true;
}

static void drop_outputs(pass_results *results, size_t first) {
    for (; results->count > first; results->count--) {
        free(results->outputs[results->count - 1].name);
        free(results->outputs[results->count - 1].values);
    }
}

static void repeat_pass(bench *self, const char *name) {
    pass_results *results = &self->results;
    const size_t count = results->count;
    run_pass(self, name, true);
    for (size_t i = 0; i < count; i++) {
        const pass_output *again = &results->outputs[count + i];
        if (memcmp(again->values, results->outputs[i].values, (size_t)again->count * 4) != 0) {
            text_printf(&results->faults, " %s has other bits;", again->name);
            break;
        }
    }
    drop_outputs(results, count);
}

static void shrink_batch(bench *self, int32_t count) {
    self->batch.count = self->batch.images.count = count;
}

static void run_smaller_pass(bench *self) {
    const int32_t share = self->net->examples / self->net->replicas;
    ablate_image_batch *images = &self->batch.images;
    const ablate_image_batch whole = *images;
    shrink_batch(self, (share - share / 3) * self->net->replicas);
    images->height -= images->height / 4;
    images->width -= images->width / 4;
    if (!run_pass(self, "smaller", true)) {
        images->height = whole.height;
        images->width = whole.width;
        run_pass(self, "smaller", true);
    }
    *images = whole;
    shrink_batch(self, self->net->examples);
}

/* All parameters of the first third of the layers, and the weights of a later one. */
static void freeze(const bench *self, bool frozen) {
    const network *built = &self->net->built;
    bool seeks_one = true;
    for (int32_t i = 0; i < built->layer_count - 3; i++) {
        network_param *const *params = built->layers[i]->params;
        const bool is_late = i >= built->layer_count / 2 && seeks_one && params[LAYER_WEIGHTS];
        for (int k = 0; k < LAYER_PARAMS; k++) {
            if (params[k] && (i <= built->layer_count / 3 || (is_late && k == LAYER_WEIGHTS))) {
                ((ablate_param *)params[k]->bound)->frozen = frozen;
            }
        }
        seeks_one = seeks_one && !is_late;
    }
}

pass_results passes_run(test_network *net, pass_setting setting) {
    bench self;
    if (open_bench(&self, net, setting)) {
        draw_weights(&self);
        draw_batch(&self);
        run_pass(&self, "first", true);
        if (!string_equal(setting.target->backend_name, "cpu") || setting.unfused) {
            repeat_pass(&self, "second");
            repeat_pass(&self, "third");
        }
        self.trial.step++;
        draw_weights(&self);
        draw_batch(&self);
        run_pass(&self, "next", true);
        run_smaller_pass(&self);
        shrink_batch(&self, net->examples - net->examples / 4);
        run_pass(&self, "evaluation", false);
        shrink_batch(&self, net->examples);
        freeze(&self, true);
        if (setting.seed % 2) {
            gather_images(&self);
        }
        run_pass(&self, "frozen", true);
    }
    return close_bench(&self);
}

void pass_results_free(pass_results *self) {
    drop_outputs(self, 0);
    free(self->outputs);
    text_free(&self->faults);
    text_free(&self->kernels);
}

/* Finite differences */

static double scaled_loss(void *context) {
    bench *self = context;
    const test_network *net = self->net;
    ablate_error error;
    self->program.weights_changed = true;
    (void)program_train(&self->program, self->buffers[LOSSES], &self->batch, &error);
    float *losses = fetch(self, self->buffers[LOSSES]);
    double sum = 0;
    for (int32_t i = 0; i < net->examples; i++) {
        sum += losses[i];
    }
    free(losses);
    return sum * net->loss_factor *
           (net->built.summed_loss ? 1 : 1.0 * net->replicas / net->examples);
}

pass_results passes_differentiate(test_network *net, pass_setting setting, double allowed) {
    bench self;
    net->built.fp8_until = (ablate_duration){0}; /* rounding has no slope */
    if (open_bench(&self, net, setting)) {
        draw_weights(&self);
        draw_batch(&self);
        upload_weights(&self);
        scaled_loss(&self);
        float *grads = fetch(&self, self.buffers[GRADS]);
        for (int32_t p = 0; p < net->built.param_count; p++) {
            const ablate_param *param = &self.params[p];
            const gradient_verdict verdict =
                param->group ? gradient_check(&self.trial, param, grads + param->offset,
                                              (objective){scaled_loss, &self}, allowed)
                             : (gradient_verdict){0};
            if (!(verdict.error <= allowed)) {
                text_printf(&self.results.faults, " %s is off by %.3g, slope %.3f;", param->name,
                            verdict.error, verdict.slope);
            }
        }
        free(grads);
    }
    return close_bench(&self);
}

/* Export */

static json_t *list_floats(const float *values, int64_t count) {
    json_t *list = json_array();
    for (int64_t i = 0; i < count; i++) {
        (void)json_array_append_new(list, isfinite(values[i]) ? json_real(values[i]) : json_null());
    }
    return list;
}

static json_t *list_buffer(const bench *self, int buffer, int64_t count) {
    float *values = fetch(self, self->buffers[buffer]);
    if (buffer == INPUTS && self->batch.tokens.data) {
        count += self->net->examples;
        uint16_t *tokens = memory_new((size_t)count, sizeof *tokens);
        ablate_download(&self->trial, tokens, self->batch.tokens);
        for (int64_t i = 0; i < count; i++) {
            values[i] = tokens[i];
        }
        free(tokens);
    }
    json_t *list = list_floats(values, count);
    free(values);
    return list;
}

static const char *name_of(const ablate_param *param) {
    return param ? param->name : NULL;
}

static json_t *export_layer(const bench *self, const network_layer *layer) {
    const ablate_node *node = &layer->node;
    const ablate_key step_key =
        ablate_random_bits(ablate_random_key(self->trial.seed, "network"), 0);
    return json_pack(
        "{s:s, s:[iii], s:[iii], s:i, s:i, s:i, s:i, s:b, s:f, s:f, s:f, s:f, s:f, s:f, s:I, s:s?, "
        "s:s?, s:s?}",
        "kind", layer_kind(node), "inputs", node->inputs[0], node->inputs[1], node->inputs[2],
        "shape", layer->shape.height, layer->shape.width, layer->shape.channels, "side", node->side,
        "stride", node->stride, "padding", node->padding, "groups", node->groups, "per_example",
        node->per_example, "epsilon", node->epsilon, "keep", node->keep, "factor", node->factor,
        "offset", node->offset, "rate", node->rate, "base", node->base, "key",
        (json_int_t)ablate_random_bits(step_key, ablate_node_salt(node)), "weights",
        name_of(node->weights), "bias", name_of(node->bias), "running", name_of(node->running));
}

static json_t *export_bench(const bench *self) {
    const test_network *net = self->net;
    json_t *layers = json_array();
    json_t *params = json_object();
    json_t *outputs = json_object();
    for (int32_t i = 0; i < net->built.layer_count; i++) {
        (void)json_array_append_new(layers, export_layer(self, net->built.layers[i]));
    }
    for (int32_t i = 0; i < net->built.param_count; i++) {
        const ablate_param *param = &self->params[i];
        (void)json_object_set_new(
            params, param->name,
            list_floats(self->weights + param->offset, ablate_tensor_count(param->value)));
    }
    for (size_t i = 0; i < self->results.count; i++) {
        const pass_output *output = &self->results.outputs[i];
        (void)json_object_set_new(outputs, output->name,
                                  list_floats(output->values, output->count));
    }
    const bool on_tokens = net->data.kind == ABLATE_DATA_TOKENS;
    return json_pack("{s:b, s:i, s:i, s:f, s:o, s:o, s:o, s:o, s:o}", "on_tokens", on_tokens,
                     "examples", net->examples, "replicas", net->replicas, "loss_scale",
                     net->loss_factor *
                         (net->built.summed_loss ? 1 : 1.0 * net->replicas / net->examples),
                     "layers", layers, "params", params, "outputs", outputs, "inputs",
                     list_buffer(self, INPUTS, input_floats(net)), "targets",
                     list_buffer(self, TARGETS, on_tokens ? 0 : self->buffers[TARGETS].shape[0]));
}

json_t *passes_export(test_network *net, pass_setting setting) {
    bench self;
    json_t *exported = NULL;
    net->built.fp8_until = (ablate_duration){0};
    if (open_bench(&self, net, setting)) {
        draw_weights(&self);
        draw_batch(&self);
        run_pass(&self, "training", true);
        run_pass(&self, "evaluation", false);
        gather_images(&self);
        exported = export_bench(&self);
    }
    pass_results results = close_bench(&self);
    pass_results_free(&results);
    return exported;
}
