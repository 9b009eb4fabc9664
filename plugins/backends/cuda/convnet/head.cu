// The network's tail. The last map is small, so latency bounds these kernels, and each does all
// that it can in one launch.
#include "convnet/passes.cuh"
#include "reduce.cuh"

#include <algorithm>
#include <bit>

namespace {

constexpr int forward_threads = 128;
constexpr int pixels_in_flight = 9;
constexpr int classes_in_flight = 4;

// The pooled values of two channels, over some of the pixels.
struct Pooled {
    float values[2];
    int positions[2];

    // `other` has later pixels.
    __device__ void take(const Pooled &other, bool takes_mean) {
        for (int c = 0; c < 2; c++) {
            if (takes_mean) {
                values[c] += other.values[c];
            } else if (other.values[c] > values[c] || isnan(other.values[c])) {
                values[c] = other.values[c];
                positions[c] = other.positions[c];
            }
        }
    }
};

template <bool straight, bool adds>
__device__ Pooled pool_pixels(const LayerOutput &input, bool takes_mean, int channel, int first,
                              int end) {
    const Map &map = input.raw;
    const Activation activation = input.norm.activation.known<straight>();
    const ChannelNorm norms[2] = {input.norm.channel(channel), input.norm.channel(channel + 1)};
    const float nothing = takes_mean ? 0 : -INFINITY;
    Pooled pooled = {{nothing, nothing}};
    for (int start = first; start < end; start += pixels_in_flight) {
        Halves<2> raws[pixels_in_flight] = {}, residuals[pixels_in_flight] = {};
#pragma unroll
        for (int k = 0; k < pixels_in_flight; k++) {
            const int64_t i = map.at(min(start + k, end - 1), blockIdx.x, channel) - map.data;
            raws[k] = Halves<2>::at(map.data + i);
            if (adds) {
                residuals[k] = Halves<2>::at(input.residual + i);
            }
        }
#pragma unroll
        for (int k = 0; k < pixels_in_flight; k++) {
            const auto value = [&](int c) {
                return activation.value(norms[c].biased(raws[k][c]) +
                                        (adds ? residuals[k][c] : -0.0F));
            };
            if (start + k < end) {
                pooled.take({{value(0), value(1)}, {start + k, start + k}}, takes_mean);
            }
        }
    }
    return pooled;
}

// A block for each image: norm, activation and pooling with a thread on two channels and one of
// `slices` runs of pixels, then the logits with a warp on a few classes. The activation is not
// monotonic, so it precedes the maximum.
template <bool takes_mean, bool adds>
__global__ void __launch_bounds__(forward_threads)
    classify(float *logits, HeadLayer head, LayerOutput input, int slice_bits) {
    await_inputs();
    __shared__ Pooled shares[forward_threads];
    const Map &map = input.raw;
    const int image = blockIdx.x;
    const int64_t row = int64_t{image} * map.channels;
    const int slices = 1 << slice_bits, across = forward_threads >> slice_bits;
    const int slice = (threadIdx.x << slice_bits) / forward_threads;
    for (int start = 0; start < map.channels; start += 2 * across) {
        const int channel = start + (threadIdx.x & (across - 1)) * 2;
        const int first = map.pixels() * slice >> slice_bits;
        const int end = channel < map.channels ? map.pixels() * (slice + 1) >> slice_bits : first;
        Pooled pooled = input.norm.activation.is_straight
                            ? pool_pixels<true, adds>(input, takes_mean, channel, first, end)
                            : pool_pixels<false, adds>(input, takes_mean, channel, first, end);
        if (slices > 1) { // and so one round has all channels
            shares[threadIdx.x] = pooled;
            __syncthreads();
        }
        for (int other = 1; other < slices && slice == 0; other++) {
            pooled.take(shares[other * across + threadIdx.x], takes_mean);
        }
        for (int c = 0; c < 2 && slice == 0 && channel + c < map.channels; c++) {
            head.features[row + channel + c] = pooled.values[c] / (takes_mean ? map.pixels() : 1);
            if (!takes_mean) {
                head.positions[row + channel + c] = pooled.positions[c];
            }
        }
    }
    __syncthreads();
    for (int first = threadIdx.x / 32 * classes_in_flight; first < head.pitch;
         first += forward_threads / 32 * classes_in_flight) {
        float totals[classes_in_flight] = {};
#pragma unroll 4
        for (int c = threadIdx.x % 32; c < map.channels && first < head.classes; c += 32) {
            for (int k = 0; k < classes_in_flight; k++) {
                const int64_t weights = int64_t{min(first + k, head.classes - 1)} * map.channels;
                totals[k] = fmaf(head.features[row + c], head.weights[weights + c], totals[k]);
            }
        }
        float own = 0;
        for (int k = 0; k < classes_in_flight; k++) {
            const float total = warp_sum(totals[k]);
            own = threadIdx.x % 32 == k ? total : own;
        }
        const int k = first + threadIdx.x % 32;
        if (threadIdx.x % 32 < classes_in_flight && k < head.pitch) {
            logits[int64_t{image} * head.pitch + k] =
                k < head.classes ? head.scale * (own + (head.bias != nullptr ? head.bias[k] : 0))
                                 : 0;
        }
    }
}

constexpr int backward_warps = 8;
// A maximum leaves one pixel of each image to load.
__host__ __device__ constexpr int images_in_flight(bool takes_mean) {
    return takes_mean ? 1 : 4;
}

// The sum over a block's warps, lane by lane, for the first warp.
template <int warps>
__device__ float across_warps(float value) {
    __shared__ float values[warps][32];
    __syncthreads();
    values[threadIdx.y][threadIdx.x] = value;
    __syncthreads();
    float total = 0;
    for (int warp = 0; warp < warps && threadIdx.y == 0; warp++) {
        total += values[warp][threadIdx.x];
    }
    return total;
}

// A lane for each channel, a warp for a few images. Grid: channels / 32 x images x runs of pixels;
// the last two make the slots of the sums.
template <bool takes_mean>
__global__ void __launch_bounds__(32 * backward_warps, 4)
    spread_logit_grad(Map grad, PartialSums partials, RangeChoice choice, HeadLayer head,
                      const float *logit_grad, LayerOutput input) {
    await_inputs();
    const Map &raw = input.raw;
    const int c = blockIdx.x * 32 + threadIdx.x;
    const ChannelNorm channel = input.norm.channel(c);
    const float scale = choice.begin();
    const float factor = scale * head.scale / (takes_mean ? raw.pixels() : 1);
    ChannelSums sums;
    float peak = 0;
    const auto load = [&](int pixel, int image) {
        const int64_t i = raw.at(pixel, image, c) - raw.data;
        return float2{raw.data[i], input.residual != nullptr ? __half2float(input.residual[i]) : 0};
    };
    const auto gradient_at = [&](float feature_grad, float2 loaded) {
        const float value = through_activation(factor * feature_grad, loaded.x, channel,
                                               input.norm.activation, sums, 1, loaded.y);
        peak = fmaxf(peak, fabsf(value));
        return saturated(value);
    };
    constexpr int count = images_in_flight(takes_mean);
    for (int first = (blockIdx.y * backward_warps + threadIdx.y) * count;
         first < raw.batch && c < raw.pitch; first += gridDim.y * backward_warps * count) {
        const auto image = [&](int i) { return int64_t{min(first + i, raw.batch - 1)}; };
        int positions[count] = {};
        float feature_grads[count] = {};
        if (c < raw.channels) {
            for (int i = 0; i < count && !takes_mean; i++) {
                positions[i] = head.positions[image(i) * raw.channels + c];
            }
#pragma unroll 5
            for (int k = 0; k < head.classes; k++) {
                for (int i = 0; i < count; i++) {
                    feature_grads[i] =
                        fmaf(logit_grad[image(i) * head.pitch + k],
                             head.weights[int64_t{k} * raw.channels + c], feature_grads[i]);
                }
            }
        }
        if (!takes_mean) {
            float2 loaded[count];
            for (int i = 0; i < count; i++) {
                loaded[i] = load(positions[i], image(i));
            }
#pragma unroll
            for (int i = 0; i < count && first + i < raw.batch; i++) {
                const half value = gradient_at(feature_grads[i], loaded[i]);
                for (int pixel = 0; pixel < raw.pixels(); pixel++) {
                    *grad.at(pixel, first + i, c) = pixel == positions[i] ? value : half{};
                }
            }
        }
        for (int start = blockIdx.z * pixels_in_flight; takes_mean && start < raw.pixels();
             start += gridDim.z * pixels_in_flight) {
            float2 loaded[pixels_in_flight];
#pragma unroll
            for (int k = 0; k < pixels_in_flight; k++) {
                loaded[k] = load(min(start + k, raw.pixels() - 1), first);
            }
#pragma unroll
            for (int k = 0; k < pixels_in_flight; k++) {
                if (start + k < raw.pixels()) {
                    *grad.at(start + k, first, c) = gradient_at(feature_grads[0], loaded[k]);
                }
            }
        }
    }
    raise_peak(choice.range, peak / scale);
    sums.plain = across_warps<backward_warps>(sums.plain);
    sums.weighted = across_warps<backward_warps>(sums.weighted);
    if (threadIdx.y == 0) {
        partials.set(blockIdx.z * gridDim.y + blockIdx.y, c, sums);
    }
}

constexpr int weight_warps = 32;

// A lane for each channel, the warps sharing out the images. The bias is a channel of ones after
// the last. Grid: classes x channels / 32.
__global__ void __maxnreg__(32)
    head_weight_grad(ParamGrad weight_grad, ParamGrad bias_grad, HeadLayer head,
                     const float *logit_grad, int batch, int channels) {
    await_inputs();
    const int k = blockIdx.x;
    const int c = blockIdx.y * 32 + threadIdx.x;
    float total = 0;
    if (c < channels) {
#pragma unroll 16
        for (int64_t image = threadIdx.y; image < batch; image += weight_warps) {
            total = fmaf(logit_grad[image * head.pitch + k], head.features[image * channels + c],
                         total);
        }
    } else if (c == channels) {
#pragma unroll 8
        for (int64_t image = threadIdx.y; image < batch; image += weight_warps) {
            total += logit_grad[image * head.pitch + k];
        }
    }
    total = across_warps<weight_warps>(total);
    if (threadIdx.y == 0 && c < channels) {
        weight_grad.set(int64_t{k} * channels + c, head.scale * total);
    } else if (threadIdx.y == 0 && c == channels) {
        bias_grad.set(k, head.scale * total);
    }
}

} // namespace

void head_forward(ablate_device *device, float *logits, const HeadLayer &head,
                  const LayerOutput &input) {
    const unsigned slices =
        std::max(2 * forward_threads / std::bit_ceil(unsigned(input.raw.pitch)), 1U);
    const bool adds = input.residual != nullptr;
    const auto kernel = head.positions == nullptr
                            ? (adds ? classify<true, true> : classify<true, false>)
                            : (adds ? classify<false, true> : classify<false, false>);
    launch(device, device->main, kernel, {dim3(input.raw.batch), forward_threads}, logits, head,
           input, std::countr_zero(slices));
}

void head_weight_gradient(ablate_device *device, ParamGrad weight_grad, ParamGrad bias_grad,
                          const HeadLayer &head, const float *logit_grad, const Map &input) {
    const int columns = input.channels + (bias_grad.data != nullptr ? 1 : 0);
    launch(device, fork(device), head_weight_grad,
           {dim3(head.classes, ceil_div(columns, 32)), {32, weight_warps}}, weight_grad, bias_grad,
           head, logit_grad, input.batch, input.channels);
}

int head_input_gradient(ablate_device *device, const PartialSums &sums, const Map &grad,
                        const RangeChoice &choice, const HeadLayer &head, const float *logit_grad,
                        const LayerOutput &input) {
    const int images = backward_warps * images_in_flight(head.positions == nullptr);
    const int down = std::min(ceil_div(grad.batch, images), 256);
    const int runs = head.positions != nullptr
                         ? 1
                         : std::min(ceil_div(grad.pixels(), pixels_in_flight), 256 / down);
    launch(device, device->main,
           head.positions == nullptr ? spread_logit_grad<true> : spread_logit_grad<false>,
           {dim3(ceil_div(grad.pitch, 32), down, runs), {32, backward_warps}}, grad, sums, choice,
           head, logit_grad, input);
    return down * runs;
}
