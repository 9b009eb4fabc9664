// Convolutions of any side, stride, padding and groups, on mma.sync, for every kernel path.
//
// In a map each pixel is a matrix of images x channels. So a tap is a plain product, a stride is a
// choice of pixels, and taps that fall into the padding are left out.
#pragma once

#include "convnet/passes.cuh"

namespace window {

struct Window {
    int side, stride, padding, groups;
};

// The taps of one output coordinate along one axis. Number k is tap `first + k step`, and reads
// the input at `source + k direction`.
struct Taps {
    int count, first, step, source, direction;

    // `transposed` is for the gradient by the input.
    __device__ Taps(const Window &window, bool transposed, int at) {
        if (transposed) {
            first = (at + window.padding) % window.stride;
            step = window.stride;
            count = (window.side - first + step - 1) / step;
            source = (at + window.padding) / step;
            direction = -1;
        } else {
            first = 0;
            step = direction = 1;
            count = window.side;
            source = at * window.stride - window.padding;
        }
    }

    // Drops the taps that fall outside an input of that size.
    __device__ void clip(int size) {
        const int skipped = max(direction > 0 ? -source : source - size + 1, 0);
        count = max(min(count, direction > 0 ? size - source : source + 1) - skipped, 0);
        first += skipped * step;
        source += skipped * direction;
    }
};

// Filters, or their gradient, as [tap][row][band]. Rows are the channels that a product yields. A
// tile of rows keeps only the band of depths, the channels summed over, that its groups reach.
struct Bands {
    int taps, groups;
    int rows, depth;            // without padding
    int row_pitch, tile, chunk; // a tile has 16 or 32 rows, and bands are whole chunks of 16 or 32
    int band;

    Bands() = default;
    Bands(const Window &window, const Map &yielded, const Map &summed);

    __host__ __device__ int first_depth(int first_row) const {
        return first_row / (rows / groups) * (depth / groups) / chunk * chunk;
    }
    __host__ __device__ int chunks(int first_row) const {
        const int last_row = (first_row + tile < rows ? first_row + tile : rows) - 1;
        const int end = (last_row / (rows / groups) + 1) * (depth / groups);
        return ceil_div(end - first_depth(first_row), chunk);
    }
    __host__ __device__ int64_t elements() const {
        return int64_t{taps} * row_pitch * band;
    }
    __device__ int64_t index(int tap, int row, int in_band) const {
        return (int64_t{tap} * row_pitch + row) * band + in_band;
    }
};

// The fp16 copy of a convolution's weights for one direction.
struct TapFilters {
    const float *weights; // [out][side][side][in / groups]
    half *data;
    Bands bands;
    bool transposed; // the rows are the input's channels
};

struct Job {
    Convolution conv; // without pooling or fp8
    Window window;
    TapFilters filters;

    // Output pixels of a row that are this far apart have the same taps, and inputs `advance`
    // apart.
    __host__ __device__ int spacing() const {
        return filters.transposed ? window.stride : 1;
    }
    __device__ int advance() const {
        return filters.transposed ? 1 : window.stride;
    }
    // A row is cut into runs of so many such pixels.
    __host__ __device__ int runs(int pixels) const {
        return spacing() * ceil_div(ceil_div(conv.out.width, spacing()), pixels);
    }
    __device__ int run_start(int run, int pixels) const {
        return run % spacing() + run / spacing() * pixels * spacing();
    }
};

// filters.cu
void pack(ablate_device *device, std::span<const TapFilters> layers);

// These return how many slots of the sums they fill.
int convolve_direct(ablate_device *device, const Job &job); // direct.cu: narrow or grouped
int convolve_tiled(ablate_device *device, const Job &job);  // tiled.cu: wide

inline bool is_direct(const Window &window, const Map &in, const Map &out) {
    const bool has_little_work = window.side == 1 || window.stride > 1;
    return window.groups > 1 || out.pitch <= 32 || in.pitch < 32 ||
           (in.pitch == 32 && has_little_work);
}

inline int convolve(ablate_device *device, const Job &job) {
    return is_direct(job.window, job.conv.in, job.conv.out) ? convolve_direct(device, job)
                                                            : convolve_tiled(device, job);
}

// filter_gradient.cu
void filter_gradient(ablate_device *device, Queue &queue, ParamGrad out, const Window &window,
                     const Map &in, const ConvGradient &grad);

} // namespace window
