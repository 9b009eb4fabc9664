// The convnet family's table, and its convolutions as jobs for a kernel path.
#include "convnet/passes.cuh"
#include "families.cuh"

namespace {

int run(ablate_device *device, const Convolution &job) {
    if (job.out.elements() == 0) {
        return 0;
    }
    return device->path == KernelPath::hopper ? hopper::convolve(device, job)
                                              : mma::convolve(device, job);
}

Convolution in_fp8(Convolution job, ablate_fp8_kind input) {
    job.in = Fp8Map{job.in}.as_pairs();
    job.fp8 = true;
    job.scale = 1 / (ablate_fp8_scale(ABLATE_FP8_WEIGHTS) * ablate_fp8_scale(input));
    return job;
}

void convolve(ablate_device *device, const ablate_conv_layer *layer) {
    const bool fp8 = multiplies_fp8(device, layer);
    const Convolution job = {
        .in = Map(layer->input, layer->in),
        .filters = forward_filters(*layer, fp8),
        .out = output_map(*layer, layer->raw),
        .epilogue = Epilogue::train,
        .pool = layer->pool,
        .choices = static_cast<uint16_t *>(layer->choices),
        .sums = partial_sums(device, layer->channels),
    };
    finish_moments(device, *layer, job.sums,
                   run(device, fp8 ? in_fp8(job, ABLATE_FP8_ACTIVATIONS) : job));
}

void infer(ablate_device *device, const ablate_conv_layer *layer) {
    const Convolution job = {
        .in = Map(layer->input, layer->in),
        .filters = forward_filters(*layer, false),
        .out = output_map(*layer, layer->output),
        .epilogue = Epilogue::infer,
        .pool = layer->pool,
        .norm = BatchNorm::of(*layer, false),
    };
    run(device, job);
}

void input_backward(ablate_device *device, const ablate_conv_layer *layer,
                    const ablate_conv_layer *previous) {
    const bool fp8 = multiplies_fp8(device, layer);
    const Convolution job = {
        .in = conv_grad_map(*layer),
        .filters = backward_filters(*layer, fp8),
        .out = Map(previous->normed_grad, layer->in),
        .epilogue = Epilogue::backward,
        .norm = BatchNorm::of(*previous, true),
        .raw = static_cast<const half *>(previous->raw),
        .sums = partial_sums(device, previous->channels),
    };
    finish_grad_means(device, *previous, job.sums,
                      run(device, fp8 ? in_fp8(job, ABLATE_FP8_GRADIENTS) : job));
}

void filter_backward(ablate_device *device, const ablate_conv_layer *layer) {
    filter_gradient(device, fork(device), layer->filter_grad, Map(layer->input, layer->in),
                    conv_grad_map(*layer), nullptr, multiplies_fp8(device, layer));
}

void first_backward(ablate_device *device, const ablate_conv_layer *first,
                    const ablate_conv_stem *stem, const ablate_image_batch *batch) {
    const NormGradient parts = norm_gradient_of(*first);
    const NormGradient *source =
        device->path == KernelPath::hopper && first->pool ? &parts : nullptr;
    if (source == nullptr) {
        norm_backward(device, first);
    }
    if (first->filter_grad != nullptr) {
        filter_gradient(device, device->main, first->filter_grad, Map(first->input, first->in),
                        conv_grad_map(*first), source);
    }
    if (stem->bias_grad != nullptr) {
        stem_backward(device, *stem, *batch, *first, source);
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
    .pack = pack,
    .stem_forward = stem_forward,
    .convolve = convolve,
    .activate = activate,
    .infer = infer,
    .head_forward = head_forward,
    .head_backward = head_backward,
    .norm_backward = norm_backward,
    .input_backward = input_backward,
    .filter_backward = filter_backward,
    .first_backward = first_backward,
    .join = join,
    .fp8_import = fp8_import,
    .fp8_export = fp8_export,
};
