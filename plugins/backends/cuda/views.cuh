// Reading a batch's pixels through its views, for every kernel that gathers.
#pragma once

#include "device.cuh"

#include <ablate/ops/image.h>

struct ImageBatch {
    const uint8_t *pixels;
    const float *mean, *deviation;
    const ablate_view *views;
    const float *gathered; // if set, read instead of all the above
    int source_height, source_width, channels;
    int count, height, width;
};

inline ImageBatch describe_batch(const ablate_image_batch &batch) {
    const ablate_images &source = *batch.source;
    return {static_cast<const uint8_t *>(source.pixels.data),
            static_cast<const float *>(source.mean.data),
            static_cast<const float *>(source.deviation.data),
            batch.views,
            static_cast<const float *>(batch.gathered.data),
            static_cast<int>(source.pixels.shape[1]),
            static_cast<int>(source.pixels.shape[2]),
            static_cast<int>(source.pixels.shape[3]),
            batch.count,
            batch.height,
            batch.width};
}

__device__ inline int reflect(int i, int size) {
    const int period = max(2 * (size - 1), 1);
    i = abs(i);
    if (__builtin_expect(i > period, false)) {
        i %= period;
    }
    return min(i, period - i);
}

// Reads `span` adjacent channels of one image of a batch. Channels past the last read as 0.
template <int span>
class ViewReader {
  public:
    struct Pixel {
        float channel[span];
    };

    __device__ ViewReader(const ImageBatch &batch, int image, int first_channel)
        : batch(batch), image(image), first_channel(first_channel) {
        if (batch.gathered != nullptr) {
            return;
        }
        view = batch.views[image];
        for (int c = 0; c < span; c++) {
            const int channel = min(first_channel + c, batch.channels - 1);
            const float inverse = __fdividef(1, batch.deviation[channel]);
            gain[c] = inverse * (1 + view.contrast) * (1.0F / 255);
            offset[c] = (view.brightness - batch.mean[channel] * inverse) * (1 + view.contrast);
        }
    }

    // Whether `at_source` gives the batch's pixels as they are.
    __device__ bool is_direct() const {
        return batch.gathered == nullptr && batch.height == batch.source_height &&
               batch.width == batch.source_width;
    }

    __device__ Pixel at(int y, int x) const {
        if (is_direct()) {
            return at_source(y, x);
        }
        return batch.gathered != nullptr ? at_gathered(y, x) : at_resized(y, x);
    }

    __device__ Pixel at_source(int y, int x) const {
        const int from_y = reflect(y + view.shift_y, batch.source_height);
        const int from_x = reflect((view.mirror ? batch.source_width - 1 - x : x) + view.shift_x,
                                   batch.source_width);
        const bool is_cut = y >= view.cut_top && y < view.cut_top + view.cut_height &&
                            x >= view.cut_left && x < view.cut_left + view.cut_width;
        const uint8_t *bytes =
            batch.pixels + first_channel +
            ((int64_t{view.index} * batch.source_height + from_y) * batch.source_width + from_x) *
                batch.channels;
        Pixel pixel;
        for (int c = 0; c < span; c++) {
            pixel.channel[c] = has(c) && !is_cut ? fmaf(__ldg(bytes + c), gain[c], offset[c]) : 0;
        }
        return pixel;
    }

  private:
    // The two source positions around a resized one, and the weight of the second.
    struct Between {
        int low, high;
        float weight;

        __device__ Between(int i, int size, int source_size) {
            const float centre = fmaxf((i + 0.5F) * source_size / size - 0.5F, 0);
            low = min(static_cast<int>(centre), source_size - 1);
            high = min(low + 1, source_size - 1);
            weight = centre - low;
        }
    };

    __device__ static Pixel blend(Pixel a, const Pixel &b, float weight) {
        for (int c = 0; c < span; c++) {
            a.channel[c] += weight * (b.channel[c] - a.channel[c]);
        }
        return a;
    }

    __device__ bool has(int c) const {
        return first_channel + c < batch.channels;
    }

    __device__ Pixel at_resized(int y, int x) const {
        const Between rows(y, batch.height, batch.source_height);
        const Between columns(x, batch.width, batch.source_width);
        const auto along = [&](int row) {
            return blend(at_source(row, columns.low), at_source(row, columns.high), columns.weight);
        };
        return blend(along(rows.low), along(rows.high), rows.weight);
    }

    __device__ Pixel at_gathered(int y, int x) const {
        const float *values =
            batch.gathered + first_channel +
            ((int64_t{image} * batch.height + y) * batch.width + x) * batch.channels;
        Pixel pixel;
        for (int c = 0; c < span; c++) {
            pixel.channel[c] = has(c) ? values[c] : 0;
        }
        return pixel;
    }

    const ImageBatch &batch;
    int image, first_channel;
    ablate_view view = {};
    float gain[span] = {}, offset[span] = {};
};
