// The passes that the convnet ops are made of, and what the kernel paths have to provide.
#pragma once

#include "convnet/activation.cuh"
#include "convnet/fp8.cuh"

// Per-channel sums in pieces, [slot][2][pitch]. A slot has one writer for each channel, and the
// slots are added in order, so no result depends on timing.
struct PartialSums {
    static constexpr int most_slots = 2048;
    float *data;
    int pitch;

    __device__ float *at(int slot, int which, int channel) const {
        return data + (int64_t{slot} * 2 + which) * pitch + channel;
    }
    __device__ void set(int slot, int channel, const ChannelSums &sums) const {
        if (channel < pitch) {
            *at(slot, 0, channel) = sums.plain;
            *at(slot, 1, channel) = sums.weighted;
        }
    }
    // Atomic only so as not to wait for the old value.
    __device__ void add(int slot, int channel, const ChannelSums &sums) const {
        if (channel < pitch) {
            atomicAdd(at(slot, 0, channel), sums.plain);
            atomicAdd(at(slot, 1, channel), sums.weighted);
        }
    }
};

// What a convolution does with its results before it stores them.
enum class Epilogue {
    train,    // pools, keeps the choices, and sums raw and raw^2
    infer,    // pools, normalises and activates
    backward, // multiplies by the activation's slope at `raw`, and sums for the batch norm
};

// A padded 3x3 convolution of `in`, over as many pixels as `out` covers. The gradient by a layer's
// input is one too.
struct Convolution {
    Map in;
    PackedFilters filters;
    Map out;
    Epilogue epilogue;
    bool pool;
    uint16_t *choices; // train
    BatchNorm norm;    // infer, backward
    const half *raw;   // backward: shaped like `out`
    PartialSums sums;  // train, backward
    bool fp8;          // train, backward; on Hopper: `in` and `filters` hold pairs of bytes
    float scale = 1;   // of the products, to undo fp8's
};

// All that a layer's conv_grad is made from.
struct NormGradient {
    Map normed_grad, raw;
    const uint16_t *choices;
    const float *moments, *means;

    __device__ ChannelGradient channel(int c) const {
        if (c >= raw.channels) {
            return {};
        }
        const float gain = moments[raw.channels + c];
        const float by_raw = -gain * gain * means[raw.channels + c];
        return {gain, by_raw, -gain * means[c] - by_raw * moments[c]};
    }
};

// The gradient by a layer's filters: `grad` times `in` at each tap, summed over pixels and images.
// That sum is cut into splits, each of which leaves fp32 [out_pitch][9][in_pitch].
struct FilterGradient {
    static constexpr int tile_out = 64;
    static constexpr int strip_images = 16; // twice as many in fp8
    static constexpr int most_strip_pixels = 8;

    Map in, grad;
    bool fp8;
    int tile_in; // 32 or 64
    int out_tiles, in_tiles;
    // A strip is `strip_images` images x `strip_pixels` columns, from the top row to the bottom.
    int strip_pixels, strips_across, strips;
    int splits;
    float *partials;

    __host__ __device__ int in_pitch() const {
        return in_tiles * tile_in;
    }
    __host__ __device__ int64_t split_elements() const {
        return int64_t{out_tiles} * tile_out * 9 * in_pitch();
    }
    __device__ float *partial(int split, int out, int tap, int in_channel) const {
        return partials + split * split_elements() + (int64_t{out} * 9 + tap) * in_pitch() +
               in_channel;
    }
    __device__ int first_strip(int split) const {
        return int64_t{strips} * split / splits;
    }
};

// Each path's convolution returns how many slots of the sums it fills.
namespace mma {
int convolve(ablate_device *device, const Convolution &job);
constexpr int filter_blocks_per_tile = 3;
constexpr int filter_blocks_per_sm = 3;
void filter_gradient(ablate_device *device, const Queue &queue, const FilterGradient &job);
} // namespace mma

namespace hopper {
int convolve(ablate_device *device, const Convolution &job);
void filter_gradient(ablate_device *device, const Queue &queue, const FilterGradient &job);
// For a pooled layer and tiles of 32 inputs. Reads `source` in place of the data of `job.grad`.
void fused_filter_gradient(ablate_device *device, const Queue &queue, const FilterGradient &job,
                           const NormGradient &source);
} // namespace hopper

// norm.cu
PartialSums partial_sums(ablate_device *device, int channels);
void finish_moments(ablate_device *device, const ablate_conv_layer &layer, const PartialSums &sums,
                    int slots);
void finish_grad_means(ablate_device *device, const ablate_conv_layer &layer,
                       const PartialSums &sums, int slots);
void activate(ablate_device *device, const ablate_conv_layer *layer);
void norm_backward(ablate_device *device, const ablate_conv_layer *layer);

// fp8.cu
void activate_fp8(ablate_device *device, const Map &out, const Map &raw, const BatchNorm &norm);
void norm_backward_fp8(ablate_device *device, const Map &out, const NormGradient &source,
                       bool pool);
void round_as_fp8(ablate_device *device, const Map &map, ablate_fp8_kind kind);

// filter_gradient.cu. Writes fp32 [grad.channels][9][in.channels] to `out` or, if that is null, to
// the queue's scratch; returns where. With a `source`, on Hopper's fused kernel.
float *filter_gradient(ablate_device *device, Queue &queue, float *out, const Map &in,
                       const Map &grad, const NormGradient *source, bool fp8 = false);

// stem.cu
void stem_forward(ablate_device *device, const ablate_conv_stem *stem,
                  const ablate_image_batch *batch);
void stem_backward(ablate_device *device, const ablate_conv_stem &stem,
                   const ablate_image_batch &batch, const ablate_conv_layer &first,
                   const NormGradient *source);

// head.cu
void head_forward(ablate_device *device, const ablate_conv_head *head,
                  const ablate_conv_layer *last, bool training);
void head_backward(ablate_device *device, const ablate_conv_head *head,
                   const ablate_conv_layer *last);

inline Map output_map(const ablate_conv_layer &layer, const void *memory) {
    return {memory, ablate_layer_output_shape(&layer)};
}

inline Map conv_grad_map(const ablate_conv_layer &layer) {
    return {layer.conv_grad, ablate_layer_conv_shape(&layer)};
}

inline NormGradient norm_gradient_of(const ablate_conv_layer &layer) {
    return {output_map(layer, layer.normed_grad), output_map(layer, layer.raw),
            static_cast<const uint16_t *>(layer.choices), layer.moments, layer.grad_means};
}
