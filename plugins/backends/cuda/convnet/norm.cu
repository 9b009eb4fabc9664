// The two passes that batch statistics force on a layer, and the sums that they start from.
// Memory bounds both passes.
#include "convnet/share.cuh"
#include "reduce.cuh"

namespace {

constexpr int finish_channels = 8;
constexpr int finish_threads = 512;

struct Totals {
    double plain, weighted;
};

// Of the values in a channel.
struct Count {
    double inverse;
    float unbiasing; // n / (n - 1)
};

// A block adds up the slots of 8 channels. Its first 8 threads get the totals.
__device__ Totals add_slots(const PartialSums &sums, int slots) {
    constexpr int columns = 2 * finish_channels;
    __shared__ double warp_totals[finish_threads / 32][columns];
    const int column = threadIdx.x % columns;
    const int channel = blockIdx.x * finish_channels + column % finish_channels;
    double total = 0;
    constexpr int stride = finish_threads / columns;
    constexpr int depth = 9; // loads in flight: all of those that a persistent grid leaves
    for (int first = threadIdx.x / columns; first < slots; first += depth * stride) {
        float terms[depth];
        for (int k = 0; k < depth; k++) {
            const int slot = first + k * stride;
            terms[k] = slot < slots ? *sums.at(slot, column / finish_channels, channel) : 0;
        }
        for (const float term : terms) {
            total += term;
        }
    }
    warp_totals[threadIdx.x / 32][column] = total + __shfl_xor_sync(whole_warp, total, columns);
    __syncthreads();
    Totals totals = {};
    for (int warp = 0; warp < finish_threads / 32 && threadIdx.x < finish_channels; warp++) {
        totals.plain += warp_totals[warp][column];
        totals.weighted += warp_totals[warp][finish_channels + column];
    }
    return totals;
}

__global__ void sums_to_moments(ablate_conv_layer layer, PartialSums sums, int slots, Count count) {
    await_inputs();
    const int c = blockIdx.x * finish_channels + threadIdx.x;
    const bool has_channel = threadIdx.x < finish_channels && c < layer.channels;
    float *running_mean = layer.running + c;
    float *running_variance = running_mean + layer.channels;
    const float2 kept = has_channel ? float2{*running_mean, *running_variance} : float2{};
    const Totals totals = add_slots(sums, slots);
    if (!has_channel) {
        return;
    }
    const double mean = totals.plain * count.inverse;
    const double difference = totals.weighted * count.inverse - mean * mean;
    const float variance = difference < 0 ? 0 : difference;
    layer.moments[c] = mean;
    layer.moments[layer.channels + c] = rsqrtf(variance + layer.epsilon);
    *running_mean = layer.keep * kept.x + (1 - layer.keep) * static_cast<float>(mean);
    *running_variance = layer.keep * kept.y + (1 - layer.keep) * variance * count.unbiasing;
}

__global__ void sums_to_grad_means(ablate_conv_layer layer, PartialSums sums, int slots,
                                   Count count) {
    await_inputs();
    const Totals totals = add_slots(sums, slots);
    const int c = blockIdx.x * finish_channels + threadIdx.x;
    if (threadIdx.x < finish_channels && c < layer.channels) {
        layer.bias_grad[c] = totals.plain;
        layer.grad_means[c] = totals.plain * count.inverse;
        layer.grad_means[layer.channels + c] = totals.weighted * count.inverse;
    }
}

void finish(ablate_device *device, void (*kernel)(ablate_conv_layer, PartialSums, int, Count),
            const ablate_conv_layer &layer, const PartialSums &sums, int slots) {
    const Map map = output_map(layer, nullptr);
    const double count = static_cast<double>(map.pixels()) * map.batch;
    launch(device, device->main, kernel, {dim3(map.pitch / finish_channels), finish_threads},
           ablate_layer_in_full(&layer), sums, slots,
           {1 / count, static_cast<float>(count / fmax(count - 1, 1.0))});
}

__device__ uint2 packed(const float (&values)[4]) {
    return {as_bits(__floats2half2_rn(values[0], values[1])),
            as_bits(__floats2half2_rn(values[2], values[3]))};
}

__global__ void __launch_bounds__(pass_threads)
    normalise_and_activate(Map out, Map raw, BatchNorm norm) {
    await_inputs();
    const Share share(raw, 1);
    half *to = out.at(share.pixel, 8 * share.octet, share.channel);
    share.activate(raw, norm, [&](int k, const float(&values)[4]) {
        if (k < share.images) {
            *reinterpret_cast<uint2 *>(to + k * out.pitch) = packed(values);
        }
    });
}

// Of two values, those whose choice for image k is `position`; zero for the others.
__device__ uint32_t if_chosen(uint32_t pair, uint32_t choices, int k, uint32_t position) {
    const uint32_t differs = (choices >> 2 * k) ^ (position * 0x00010001U);
    return pair & (~(differs | differs >> 1) & 0x00010001U) * 0xffffU;
}

// At most 64 registers, so that two blocks fit beside a block of the filter gradient.
template <bool pool>
__global__ void __launch_bounds__(pass_threads, 8) norm_gradient(Map out, NormGradient source) {
    await_inputs();
    const Share share(source.raw, 1);
    if (share.images <= 0) {
        return;
    }
    const uint2 chosen = pool ? share.choices(source) : uint2{};
    uint2 grads[8];
    share.differentiate(source, [&](int k, const float(&values)[4]) { grads[k] = packed(values); });
#pragma unroll
    for (int position = 0; position < (pool ? 4 : 1); position++) {
        half *to = out.at(pool ? share.unpooled(source.raw.width, position) : share.pixel,
                          8 * share.octet, share.channel);
#pragma unroll
        for (int k = 0; k < 8; k++) {
            const uint2 quad = pool ? uint2{if_chosen(grads[k].x, chosen.x, k, position),
                                            if_chosen(grads[k].y, chosen.y, k, position)}
                                    : grads[k];
            if (k < share.images) {
                *reinterpret_cast<uint2 *>(to + k * out.pitch) = quad;
            }
        }
    }
}

} // namespace

PartialSums partial_sums(ablate_device *device, int channels) {
    const int pitch = Map(nullptr, {.channels = channels}).pitch;
    const size_t bytes = sizeof(float) * PartialSums::most_slots * 2 * pitch;
    return {static_cast<float *>(scratch(device, device->main, bytes)), pitch};
}

void finish_moments(ablate_device *device, const ablate_conv_layer &layer, const PartialSums &sums,
                    int slots) {
    finish(device, sums_to_moments, layer, sums, slots);
}

void finish_grad_means(ablate_device *device, const ablate_conv_layer &layer,
                       const PartialSums &sums, int slots) {
    finish(device, sums_to_grad_means, layer, sums, slots);
}

void activate(ablate_device *device, const ablate_conv_layer *layer) {
    const Map raw = output_map(*layer, layer->raw);
    const Map out = output_map(*layer, layer->output);
    const BatchNorm norm = BatchNorm::of(*layer, true);
    const bool fp8 = ablate_layer_in_full(layer).fp8_output;
    if (fp8 && has_fp8(device)) {
        activate_fp8(device, out, raw, norm);
        return;
    }
    launch(device, device->main, normalise_and_activate, over_octets(raw, raw.octets()), out, raw,
           norm);
    if (fp8) {
        round_as_fp8(device, out, ABLATE_FP8_ACTIVATIONS);
    }
}

void norm_backward(ablate_device *device, const ablate_conv_layer *layer) {
    const NormGradient source = norm_gradient_of(*layer);
    const Map out = conv_grad_map(*layer);
    if (multiplies_fp8(device, layer)) {
        norm_backward_fp8(device, out, source, layer->pool);
        return;
    }
    launch(device, device->main, layer->pool ? norm_gradient<true> : norm_gradient<false>,
           over_octets(source.raw, source.raw.octets()), out, source);
    if (ablate_layer_in_full(layer).fp8) {
        round_as_fp8(device, out, ABLATE_FP8_GRADIENTS);
    }
}
