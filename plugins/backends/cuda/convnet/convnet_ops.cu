// The convnet family, on the passes that the graph's layers use. Its gradients have no scale.
#include "convnet/passes.cuh"
#include "families.cuh"

#include <vector>

namespace {

Activation activation_of(ablate_device *device, ablate_activation kind) {
    if (kind != ABLATE_GELU && kind != ABLATE_SILU) {
        fail(device, "running the convnet ops", "their activation must be GELU or SiLU");
    }
    return Activation::of(kind);
}

bool is_fp8(const ablate_conv_layer *layer) {
    return ablate_layer_in_full(layer).fp8;
}

Filters filters_of(const ablate_device *device, const ablate_conv_layer *layer, bool fp8) {
    return {layer->filters,     layer->packed, layer->channels,
            layer->in.channels, fp8,           fp8 && has_fp8(device)};
}

Map output_map(const ablate_conv_layer *layer, const void *memory) {
    return {memory, ablate_layer_output_shape(layer)};
}

LayerOutput output_of(ablate_device *device, const ablate_conv_layer *layer, bool training = true) {
    return {output_map(layer, layer->raw),
            {.channels = layer->channels,
             .statistics = training ? layer->moments : layer->running,
             .holds_variance = !training,
             .epsilon = layer->epsilon,
             .bias = layer->bias,
             .activation = activation_of(device, layer->activation)}};
}

NormGradient norm_gradient_of(const ablate_conv_layer *layer) {
    return {output_map(layer, layer->normed_grad),
            output_map(layer, layer->raw),
            static_cast<const uint16_t *>(layer->pool ? layer->choices : nullptr),
            nullptr,
            {},
            layer->moments,
            layer->grad_means};
}

ConvGradient conv_gradient_of(const ablate_conv_layer *layer) {
    return {{layer->conv_grad, ablate_layer_conv_shape(layer)}, nullptr, is_fp8(layer)};
}

void finish_gradient(ablate_device *device, const ablate_conv_layer *layer, const PartialSums &sums,
                     int slots) {
    finish_grad_means(device, {.means = layer->grad_means, .bias_grad = {layer->bias_grad}},
                      output_map(layer, nullptr), sums, slots);
}

StemLayer stem_of(ablate_device *device, const ablate_conv_stem *stem, void *memory,
                  const ablate_image_batch *batch) {
    return {stem->filters, stem->bias, activation_of(device, stem->activation),
            Map(memory, {batch->count, batch->height - 1, batch->width - 1, stem->channels})};
}

HeadLayer head_of(const ablate_conv_head *head) {
    return {head->classes, head->classes,  head->scale,    head->weights,
            nullptr,       head->features, head->positions};
}

void pack_layers(ablate_device *device, const ablate_conv_layer *const *layers, int count) {
    std::vector<Filters> filters;
    for (int i = 0; i < count; i++) {
        filters.push_back(filters_of(device, layers[i], is_fp8(layers[i])));
    }
    pack_filters(device, filters);
}

void forward_stem(ablate_device *device, const ablate_conv_stem *stem,
                  const ablate_image_batch *batch) {
    stem_forward(device, stem_of(device, stem, stem->output, batch), *batch);
}

void convolve(ablate_device *device, const ablate_conv_layer *layer) {
    const Map raw = output_map(layer, layer->raw);
    const Convolution job = {
        .in = Map(layer->input, layer->in),
        .filters = filters_of(device, layer, is_fp8(layer)).forward(),
        .out = raw,
        .epilogue = Epilogue::train,
        .pool = layer->pool,
        .choices = static_cast<uint16_t *>(layer->choices),
        .sums = partial_sums(device, raw),
        .fp8 = is_fp8(layer),
    };
    finish_moments(device, {layer->moments, layer->running, layer->epsilon, layer->keep}, raw,
                   job.sums, convolve_3x3(device, job));
}

void activate_layer(ablate_device *device, const ablate_conv_layer *layer) {
    activate(device, output_map(layer, layer->output), output_of(device, layer),
             ablate_layer_in_full(layer).fp8_output);
}

void infer(ablate_device *device, const ablate_conv_layer *layer) {
    convolve_3x3(device, {.in = Map(layer->input, layer->in),
                          .filters = filters_of(device, layer, false).forward(),
                          .out = output_map(layer, layer->output),
                          .epilogue = Epilogue::infer,
                          .pool = layer->pool,
                          .norm = output_of(device, layer, false).norm});
}

void forward_head(ablate_device *device, const ablate_conv_head *head,
                  const ablate_conv_layer *last, bool training) {
    head_forward(device, head->logits, head_of(head),
                 training ? output_of(device, last)
                          : LayerOutput{output_map(last, last->output), {last->channels}});
}

void backward_head(ablate_device *device, const ablate_conv_head *head,
                   const ablate_conv_layer *last) {
    const Map grad = output_map(last, last->normed_grad);
    head_weight_gradient(device, {head->weight_grad}, {}, head_of(head), head->logit_grad, grad);
    const PartialSums sums = partial_sums(device, grad);
    finish_gradient(device, last, sums,
                    head_input_gradient(device, sums, grad, {}, head_of(head), head->logit_grad,
                                        output_of(device, last)));
}

void backward_norm(ablate_device *device, const ablate_conv_layer *layer) {
    norm_backward(device, conv_gradient_of(layer).map, norm_gradient_of(layer), is_fp8(layer));
}

void input_backward(ablate_device *device, const ablate_conv_layer *layer,
                    const ablate_conv_layer *previous) {
    const Map out(previous->normed_grad, layer->in);
    const Convolution job = {
        .in = conv_gradient_of(layer).map,
        .filters = filters_of(device, layer, is_fp8(layer)).backward(),
        .out = out,
        .epilogue = Epilogue::backward,
        .norm = output_of(device, previous).norm,
        .sums = partial_sums(device, out),
        .fp8 = is_fp8(layer),
        .raw = static_cast<const half *>(previous->raw),
    };
    finish_gradient(device, previous, job.sums, convolve_3x3(device, job));
}

void filter_backward(ablate_device *device, const ablate_conv_layer *layer) {
    filter_gradient(device, fork(device), {layer->filter_grad}, Map(layer->input, layer->in),
                    conv_gradient_of(layer));
}

void first_backward(ablate_device *device, const ablate_conv_layer *first,
                    const ablate_conv_stem *stem, const ablate_image_batch *batch) {
    const NormGradient parts = norm_gradient_of(first);
    ConvGradient grad = conv_gradient_of(first);
    if (first->pool && fuses_norm_backward(device)) {
        grad.source = &parts;
    } else {
        backward_norm(device, first);
    }
    if (first->filter_grad != nullptr) {
        filter_gradient(device, device->main, {first->filter_grad}, Map(first->input, first->in),
                        grad);
    }
    if (stem->bias_grad != nullptr) {
        stem_backward(device, {stem->bias_grad}, stem_of(device, stem, stem->scratch, batch),
                      *batch, grad, first->filters);
    }
}

} // namespace

const ablate_convnet_ops convnet_ops = {
    .map_bytes = map_bytes,
    .choices_bytes = choices_bytes,
    .packed_bytes = packed_bytes,
    .map_import = map_import,
    .map_export = map_export,
    .choices_import = choices_import,
    .choices_export = choices_export,
    .pack = pack_layers,
    .stem_forward = forward_stem,
    .convolve = convolve,
    .activate = activate_layer,
    .infer = infer,
    .head_forward = forward_head,
    .head_backward = backward_head,
    .norm_backward = backward_norm,
    .input_backward = input_backward,
    .filter_backward = filter_backward,
    .first_backward = first_backward,
    .join = join,
    .fp8_import = fp8_import,
    .fp8_export = fp8_export,
};
