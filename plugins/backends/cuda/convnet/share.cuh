// A thread's share of a pass over a map: 4 channels of an octet of images, with all its loads in
// flight at once. The grid walks the images from the last to the first: the convolution before has
// left its last images in L2, and the one after starts with the first.
#pragma once

#include "convnet/passes.cuh"

constexpr int pass_threads = 128;

inline Launch over_octets(const Map &map, int octets) {
    return {dim3(map.pixels(), ceil_div(octets * (map.pitch / 4), pass_threads)), pass_threads};
}

struct Share {
    int pixel, octet, channel;
    int images; // of the octet; none for a thread past the end

    // Neighbouring threads take neighbouring channels. With `run` 2, each 8 of them are followed by
    // 8 with the same channels of the next octet.
    __device__ Share(const Map &map, unsigned run) : pixel(blockIdx.x) {
        const unsigned item = (gridDim.y - 1 - blockIdx.y) * pass_threads + threadIdx.x;
        if (run == 1) {
            octet = item / (map.pitch / 4U);
            channel = item % (map.pitch / 4U) * 4;
        } else {
            const unsigned group = item / (8 * run);
            octet = group / (map.pitch / 32U) * run + item / 8 % run;
            channel = group % (map.pitch / 32U) * 32 + item % 8 * 4;
        }
        images = map.batch - 8 * octet;
    }

    // The map is not read again soon, so it need not stay in L2.
    __device__ void load(uint2 (&quads)[8], const Map &map, const half *data) const {
        const half *from = data + (map.at(pixel, 8 * octet, channel) - map.data);
#pragma unroll
        for (int k = 0; k < 8; k++) {
            quads[k] = k < images ? __ldcs(reinterpret_cast<const uint2 *>(from + k * map.pitch))
                                  : uint2{};
        }
    }

    // Calls `take(k, values)` with each image's activations.
    template <bool adds, typename Take>
    __device__ void activate(const LayerOutput &layer, Take take) const {
        uint2 quads[8];
        uint2 residuals[8];
        load(quads, layer.raw, layer.raw.data);
        if (adds) {
            load(residuals, layer.raw, layer.residual);
        }
        ChannelNorm norms[4];
        for (int c = 0; c < 4; c++) {
            norms[c] = layer.norm.channel(channel + c);
        }
        const auto run = [&](const Activation &activation) {
#pragma unroll
            for (int k = 0; k < 8; k++) {
                float values[4];
                for (int c = 0; c < 4; c++) {
                    values[c] = activation.value(norms[c].biased(element(quads[k], c)) +
                                                 (adds ? element(residuals[k], c) : -0.0F));
                }
                take(k, values);
            }
        };
        if (layer.norm.activation.is_straight) {
            run(layer.norm.activation.known<true>());
        } else {
            run(layer.norm.activation.known<false>());
        }
    }

    // The same with the gradients by `raw`.
    template <typename Take>
    __device__ void differentiate(const NormGradient &source, Take take) const {
        uint2 grads[8];
        uint2 raws[8];
        load(grads, source.grad, source.grad.data);
        load(raws, source.raw, source.raw.data);
        ChannelGradient rules[4];
        source.load_rules(rules, channel, 1);
#pragma unroll
        for (int k = 0; k < 8; k++) {
            float values[4];
            for (int c = 0; c < 4; c++) {
                values[c] = rules[c].apply(element(grads[k], c), element(raws[k], c));
            }
            take(k, values);
        }
    }

    // Sixteen bits for each channel.
    __device__ uint2 choices(const NormGradient &source) const {
        return images > 0 ? *reinterpret_cast<const uint2 *>(
                                source.choices + source.raw.choice_index(pixel, octet, channel))
                          : uint2{};
    }

    // The pixel at a position of this one's pooling window. `width` is the pooled map's.
    __device__ int unpooled(int width, int position) const {
        return 2 * (pixel / width * 2 * width + pixel % width) + position / 2 * 2 * width +
               position % 2;
    }

  private:
    __device__ static float element(uint2 quad, int c) {
        const half2 pair = as_pair(c < 2 ? quad.x : quad.y);
        return c % 2 == 0 ? __low2float(pair) : __high2float(pair);
    }
};
