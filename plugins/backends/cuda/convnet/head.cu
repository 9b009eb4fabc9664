// The network's tail. The last map is small, so latency bounds these kernels, and each does all
// that it can in one launch.
#include "convnet/passes.cuh"
#include "reduce.cuh"

#include <algorithm>

namespace {

constexpr int forward_threads = 128;

// A block for each image: norm, activation and maximum with a thread on two channels, then the
// logits with a warp on each class. The activation is not monotonic, so it precedes the maximum.
__global__ void __launch_bounds__(forward_threads)
    classify(ablate_conv_head head, Map map, BatchNorm norm, bool is_raw) {
    await_inputs();
    const int image = blockIdx.x;
    const int64_t row = int64_t{image} * map.channels;
    for (int first = 2 * threadIdx.x; first < map.channels; first += 2 * forward_threads) {
        const ChannelNorm norms[2] = {is_raw ? norm.channel(first) : ChannelNorm{},
                                      is_raw ? norm.channel(first + 1) : ChannelNorm{}};
        float best[2] = {};
        int position[2] = {};
#pragma unroll 9
        for (int pixel = 0; pixel < map.pixels(); pixel++) {
            const half2 pair = *reinterpret_cast<const half2 *>(map.at(pixel, image, first));
            for (int c = 0; c < 2; c++) {
                const float stored = c == 0 ? pair.x : pair.y;
                const float value =
                    is_raw ? norm.activation.value(norms[c].biased(stored)) : stored;
                if (pixel == 0 || value > best[c]) {
                    best[c] = value;
                    position[c] = pixel;
                }
            }
        }
        for (int c = 0; c < 2 && first + c < map.channels; c++) {
            head.features[row + first + c] = best[c];
            head.positions[row + first + c] = position[c];
        }
    }
    __syncthreads();
    for (int k = threadIdx.x / 32; k < head.classes; k += forward_threads / 32) {
        float total = 0;
#pragma unroll 8
        for (int c = threadIdx.x % 32; c < map.channels; c += 32) {
            total =
                fmaf(head.features[row + c], head.weights[int64_t{k} * map.channels + c], total);
        }
        total = warp_sum(total);
        if (threadIdx.x % 32 == 0) {
            head.logits[int64_t{image} * head.classes + k] = head.scale * total;
        }
    }
}

constexpr int backward_warps = 8;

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

// A lane for each channel, a warp for each image. Grid: channels / 32 x slots of the sums.
__global__ void spread_logit_grad(Map grad, PartialSums partials, ablate_conv_head head, Map raw,
                                  BatchNorm norm) {
    await_inputs();
    const int c = blockIdx.x * 32 + threadIdx.x;
    const ChannelNorm channel = norm.channel(c);
    ChannelSums sums;
    for (int image = blockIdx.y * backward_warps + threadIdx.y; image < raw.batch && c < raw.pitch;
         image += gridDim.y * backward_warps) {
        int position = 0;
        float value = 0;
        if (c < raw.channels) {
            position = head.positions[int64_t{image} * raw.channels + c];
            const float input = *raw.at(position, image, c);
#pragma unroll 10
            for (int k = 0; k < head.classes; k++) {
                value = fmaf(head.logit_grad[int64_t{image} * head.classes + k],
                             head.weights[int64_t{k} * raw.channels + c], value);
            }
            value = through_activation(head.scale * value, input, channel, norm.activation, sums);
        }
        for (int pixel = 0; pixel < raw.pixels(); pixel++) {
            *grad.at(pixel, image, c) = pixel == position ? value : 0;
        }
    }
    sums.plain = across_warps<backward_warps>(sums.plain);
    sums.weighted = across_warps<backward_warps>(sums.weighted);
    if (threadIdx.y == 0) {
        partials.set(blockIdx.y, c, sums);
    }
}

constexpr int weight_warps = 32;

// A lane for each channel, the warps sharing out the images. Grid: classes x channels / 32.
__global__ void head_weight_grad(ablate_conv_head head, int batch, int channels) {
    await_inputs();
    const int k = blockIdx.x;
    const int c = blockIdx.y * 32 + threadIdx.x;
    float total = 0;
    if (c < channels) {
#pragma unroll 16
        for (int64_t image = threadIdx.y; image < batch; image += weight_warps) {
            total = fmaf(head.logit_grad[image * head.classes + k],
                         head.features[image * channels + c], total);
        }
    }
    total = across_warps<weight_warps>(total);
    if (threadIdx.y == 0 && c < channels) {
        head.weight_grad[int64_t{k} * channels + c] = head.scale * total;
    }
}

} // namespace

void head_forward(ablate_device *device, const ablate_conv_head *head,
                  const ablate_conv_layer *last, bool training) {
    const Map map = output_map(*last, training ? last->raw : last->output);
    launch(device, device->main, classify, {dim3(map.batch), forward_threads}, *head, map,
           BatchNorm::of(*last, true), training);
}

void head_backward(ablate_device *device, const ablate_conv_head *head,
                   const ablate_conv_layer *last) {
    const Map raw = output_map(*last, last->raw);
    launch(device, fork(device), head_weight_grad,
           {dim3(head->classes, ceil_div(raw.channels, 32)), {32, weight_warps}}, *head, raw.batch,
           raw.channels);
    const PartialSums sums = partial_sums(device, raw.channels);
    const int slots = std::min(ceil_div(raw.batch, backward_warps), 256);
    launch(device, device->main, spread_logit_grad,
           {dim3(ceil_div(raw.pitch, 32), slots), {32, backward_warps}},
           output_map(*last, last->normed_grad), sums, *head, raw, BatchNorm::of(*last, true));
    finish_grad_means(device, *last, sums, slots);
}
