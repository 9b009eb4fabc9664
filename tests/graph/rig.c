#include "graph/rig.h"

#include "base/memory.h"

#include <string.h>

enum { GUARD_FLOATS = 256, ALIGNMENT_FLOATS = 64 };

static const char *const buffer_names[] = {"weights", "gradients", "memory",  "source", "moments",
                                           "views",   "inputs",    "targets", "losses", "logits"};

static _Thread_local const rig *running;

/* What the engine never asks for: any loss scale, and the logits of a training pass. */
static void run_scaled(ablate_device *target, ablate_program *program, const ablate_pass *pass) {
    ablate_pass scaled = *pass;
    scaled.loss_scale *= (float)running->net->loss_factor;
    scaled.logits = pass->tokens ? NULL : running->buffers[LOGITS].data;
    running->device_ops->run(target, program, &scaled);
}

static void poison(const rig *self, ablate_tensor values) {
    ABLATE_COMBINE(&self->trial, values, {NAN});
}

float *rig_fetch(const rig *self, ablate_tensor values) {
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

static void declare_params(rig *self) {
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

int64_t rig_input_floats(const test_network *net) {
    const ablate_shape shape = net->built.layers[0]->shape;
    return (int64_t)net->examples * shape.height * shape.width * shape.channels;
}

/* Everything starts as NaN, the guards around each buffer too. */
static ablate_status allocate(rig *self, ablate_error *error) {
    const test_network *net = self->net;
    const int64_t logits = (int64_t)net->examples * net->data.classes;
    const int64_t sizes[BUFFERS] = {
        [WEIGHTS] = self->weight_count,
        [GRADS] = self->weight_count,
        [MEMORY] = (int64_t)self->program.memory_bytes / 4 + 1,
        [SOURCE] = (rig_input_floats(net) + 3) / 4,
        [MOMENTS] = 2 * aligned(net->data.channels),
        [VIEWS] = net->examples * (int64_t)(sizeof(ablate_view) / sizeof(float)),
        [INPUTS] = rig_input_floats(net) + net->examples,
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

static void list_kernels(rig *self) {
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

bool rig_open(rig *self, test_network *net, pass_setting setting) {
    const device *target = setting.target;
    *self = (rig){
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

static void check_guards(rig *self) {
    for (int i = 0; i < BUFFERS && !self->setting.bare && self->buffers[i].data; i++) {
        const ablate_tensor buffer = self->buffers[i];
        float *before =
            rig_fetch(self, ablate_tensor_reshape((ablate_tensor){(float *)buffer.data - 64},
                                                  ABLATE_SHAPE(64)));
        float *after = rig_fetch(self, ablate_tensor_slice(buffer, buffer.shape[0], GUARD_FLOATS));
        if (!all_nan(before, 64) || !all_nan(after, GUARD_FLOATS)) {
            text_printf(&self->results.faults, " a write beside the %s;", buffer_names[i]);
        }
        free(before);
        free(after);
    }
}

pass_results rig_close(rig *self) {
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

static ablate_key key_of(const rig *self, const char *purpose) {
    return ablate_random_bits(ablate_random_key(self->trial.seed, purpose),
                              (uint64_t)self->trial.step);
}

/* Of mean 0 and deviation 1. */
static float noise(ablate_key key, int64_t i) {
    return 3.4641F * (ablate_random_uniform(key, (uint64_t)i) - 0.5F);
}

/* Values keep about their size from layer to layer, and no gain is 1, nor any bias 0. */
void rig_draw_weights(rig *self) {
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
            values[i] *=
                1 + (float)self->setting.jitter * noise(~key + self->setting.jitter_draw, i);
        }
    }
}

void rig_upload_weights(rig *self) {
    ablate_upload(&self->trial, self->buffers[WEIGHTS], self->weights);
    self->program.weights_changed = true;
}

static void upload(const rig *self, int buffer, void *host, size_t bytes) {
    self->trial.backend->upload(self->trial.device, self->buffers[buffer].data, host, bytes);
    free(host);
}

static void draw_source(rig *self) {
    const ablate_data_shape *data = &self->net->data;
    const ablate_key key = key_of(self, "pixels");
    const int64_t count = rig_input_floats(self->net);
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
static void draw_images(rig *self) {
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

static void draw_tokens(rig *self) {
    const test_network *net = self->net;
    const int64_t count = rig_input_floats(net) + net->examples;
    const ablate_key key = key_of(self, "tokens");
    uint16_t *tokens = memory_new((size_t)count, sizeof *tokens);
    for (int64_t i = 0; i < count; i++) {
        tokens[i] = (uint16_t)ablate_random_below(key, (uint64_t)i, (uint32_t)net->data.classes);
    }
    upload(self, INPUTS, tokens, (size_t)count * sizeof *tokens);
    self->batch.tokens = (ablate_tensor){
        self->buffers[INPUTS].data, ABLATE_U16, 2, {net->examples, net->data.context + 1}};
}

void rig_draw_batch(rig *self) {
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

void rig_gather_images(rig *self) {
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

static void keep(rig *self, const char *pass, const char *name, const float *values, int64_t count,
                 bool is_gradient) {
    float *copy = memory_new((size_t)count, sizeof *copy);
    *ARRAY_PUSH(self->results.outputs, self->results.count) =
        (pass_output){string_printf("%s: %s", pass, name),
                      memcpy(copy, values, (size_t)count * sizeof *copy), count, is_gradient};
}

/* The first `count` values, of which the buffer must have got no more. */
static void keep_buffer(rig *self, const char *pass, int buffer, int64_t count) {
    float *values = rig_fetch(self, self->buffers[buffer]);
    if (count > 0) {
        keep(self, pass, buffer_names[buffer], values, count, false);
    }
    if (!all_nan(values + count, self->buffers[buffer].shape[0] - count)) {
        text_printf(&self->results.faults, " %s: too many %s;", pass, buffer_names[buffer]);
    }
    free(values);
}

/* The gradients, and how the running statistics have changed. All else must be untouched. */
static void keep_params(rig *self, const char *pass, bool training) {
    float *weights = rig_fetch(self, self->buffers[WEIGHTS]);
    float *grads = rig_fetch(self, self->buffers[GRADS]);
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

bool rig_run_pass(rig *self, const char *name, bool training) {
    const ablate_batch *batch = &self->batch;
    const bool on_tokens = batch->tokens.data;
    rig_upload_weights(self);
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
