/* The convnet family: its buffers, and its fused ops as chains of their parts. */
#include "convnet.h"

#include "device.h"
#include "families.h"

#include <string.h>

static size_t choices_bytes(ablate_device *device, ablate_map_shape shape) {
    (void)device;
    return (size_t)(cpu_map_pixels(shape) * shape.channels);
}

static size_t map_bytes(ablate_device *device, ablate_map_shape shape) {
    return choices_bytes(device, shape) * sizeof(float);
}

static size_t packed_bytes(ablate_device *device, int32_t in_channels, int32_t channels) {
    (void)device;
    return 9 * (size_t)in_channels * (size_t)channels * sizeof(float);
}

static void map_import(ablate_device *device, void *map, ablate_tensor values) {
    (void)device;
    memcpy(map, values.data, ablate_tensor_bytes(values));
}

static void map_export(ablate_device *device, ablate_tensor values, const void *map) {
    (void)device;
    memcpy(values.data, map, ablate_tensor_bytes(values));
}

static void choices_import(ablate_device *device, void *choices, ablate_tensor values) {
    (void)device;
    const int64_t count = ablate_tensor_count(values);
    for (int64_t i = 0; i < count; i++) {
        ((uint8_t *)choices)[i] = (uint8_t)((const float *)values.data)[i];
    }
}

static void choices_export(ablate_device *device, ablate_tensor values, const void *choices) {
    (void)device;
    const int64_t count = ablate_tensor_count(values);
    for (int64_t i = 0; i < count; i++) {
        ((float *)values.data)[i] = ((const uint8_t *)choices)[i];
    }
}

CPU_VECTORISED static void round_as_fp8(float *values, int64_t count, ablate_fp8_kind kind) {
    for (int64_t i = 0; i < count; i++) {
        values[i] = ablate_fp8_round(values[i], kind);
    }
}

static void fp8_import(ablate_device *device, void *map, ablate_tensor values,
                       ablate_fp8_kind kind) {
    map_import(device, map, values);
    round_as_fp8(map, ablate_tensor_count(values), kind);
}

static void fp8_export(ablate_device *device, ablate_tensor values, const void *map,
                       ablate_fp8_kind kind) {
    (void)kind;
    map_export(device, values, map);
}

/* Each pass packs its layers and runs its stem, so those two ops refuse for all. */
static void check_activation(ablate_device *device, ablate_activation activation) {
    if (activation != ABLATE_GELU && activation != ABLATE_SILU && device->status == ABLATE_OK) {
        device->status = ablate_fail(&device->error, ABLATE_FAILED,
                                     "the convnet ops have only GELU and SiLU, not activation %d",
                                     (int)activation);
    }
}

static void stem_forward(ablate_device *device, const ablate_conv_stem *stem,
                         const ablate_image_batch *batch) {
    check_activation(device, stem->activation);
    cpu_stem_forward(device, stem, batch);
}

static void pack(ablate_device *device, const ablate_conv_layer *const *layers, int count) {
    for (int i = 0; i < count; i++) {
        const ablate_conv_layer *layer = layers[i];
        check_activation(device, layer->activation);
        const int64_t depth = 9 * (int64_t)layer->in.channels;
        float *packed = layer->packed;
        for (int64_t k = 0; k < depth; k++) {
            for (int64_t c = 0; c < layer->channels; c++) {
                *packed++ = layer->filters[c * depth + k];
            }
        }
        if (ablate_layer_in_full(layer).fp8) {
            round_as_fp8(layer->packed, depth * layer->channels, ABLATE_FP8_WEIGHTS);
        }
    }
}

static void convolve(ablate_device *device, const ablate_conv_layer *layer) {
    cpu_convolve_and_pool(device, layer);
    cpu_measure_batch(device, layer);
}

static void activate(ablate_device *device, const ablate_conv_layer *layer) {
    cpu_activate(device, layer);
    if (ablate_layer_in_full(layer).fp8_output) {
        round_as_fp8(layer->output,
                     cpu_map_pixels(ablate_layer_output_shape(layer)) * layer->channels,
                     ABLATE_FP8_ACTIVATIONS);
    }
}

static void norm_backward(ablate_device *device, const ablate_conv_layer *layer) {
    cpu_norm_backward(device, layer);
    if (ablate_layer_in_full(layer).fp8) {
        round_as_fp8(layer->conv_grad,
                     cpu_map_pixels(ablate_layer_conv_shape(layer)) * layer->channels,
                     ABLATE_FP8_GRADIENTS);
    }
}

static void infer(ablate_device *device, const ablate_conv_layer *layer) {
    cpu_convolve_and_pool(device, layer);
    cpu_activate_running(device, layer);
}

static void input_backward(ablate_device *device, const ablate_conv_layer *layer,
                           const ablate_conv_layer *previous) {
    cpu_input_grad(device, previous->normed_grad, layer);
    cpu_activate_backward(device, previous);
}

/* The CPU defers nothing. */
static void join(ablate_device *device) {
    (void)device;
}

static void first_backward(ablate_device *device, const ablate_conv_layer *first,
                           const ablate_conv_stem *stem, const ablate_image_batch *batch) {
    cpu_norm_backward(device, first);
    if (first->filter_grad) {
        cpu_filter_backward(device, first);
    }
    if (stem->bias_grad) {
        cpu_stem_backward(device, stem, batch, first);
    }
}

const ablate_convnet_ops cpu_convnet_ops = {
    .map_bytes = map_bytes,
    .choices_bytes = choices_bytes,
    .packed_bytes = packed_bytes,
    .map_import = map_import,
    .map_export = map_export,
    .choices_import = choices_import,
    .choices_export = choices_export,
    .pack = pack,
    .stem_forward = stem_forward,
    .convolve = convolve,
    .activate = activate,
    .infer = infer,
    .head_forward = cpu_head_forward,
    .head_backward = cpu_head_backward,
    .norm_backward = norm_backward,
    .input_backward = input_backward,
    .filter_backward = cpu_filter_backward,
    .first_backward = first_backward,
    .join = join,
    .fp8_import = fp8_import,
    .fp8_export = fp8_export,
};
