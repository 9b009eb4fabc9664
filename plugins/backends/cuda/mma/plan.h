// How the mma.sync kernels share out an SM's shared memory, which is 64 KiB on sm_75, 100 on sm_86,
// 89 and 120, 164 on sm_80 and 228 on sm_90. Plain arithmetic, so that it is tested without a GPU.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>

namespace mma {

struct Card {
    int sms;
    int sm_bytes;       // of shared memory
    int reserved_bytes; // of that, which the driver takes for each block
    bool copies_ahead;  // it has asynchronous copies, without which a second stage is of no use
};

// What a kernel's block asks for.
struct Need {
    int static_bytes, fixed_bytes;
    int64_t stage_bytes;
    int most_blocks; // that an SM's registers hold
    int most_stages;
};

struct Residency {
    int blocks; // on an SM; 0 if not even one fits
    int stages;
    size_t bytes; // of a block's dynamic shared memory
};

constexpr int most_stages = 4;

// Blocks come before stages. Both hide the wait for memory, but a second block also keeps the
// tensor cores busy during the first one's epilogue.
inline Residency fit(const Card &card, const Need &need) {
    const int fixed = card.reserved_bytes + need.static_bytes + need.fixed_bytes;
    const int blocks = std::min<int>(card.sm_bytes / (fixed + need.stage_bytes), need.most_blocks);
    if (blocks == 0) {
        return {};
    }
    const int stages = std::min<int>((card.sm_bytes / blocks - fixed) / need.stage_bytes,
                                     card.copies_ahead ? need.most_stages : 1);
    return {blocks, stages, static_cast<size_t>(need.fixed_bytes + stages * need.stage_bytes)};
}

// The 3x3 kernels cut a map's rows into strips of up to 8 pixels.
constexpr int most_strip_pixels = 8;

struct Strips {
    int pixels, across;
    Residency residency;
};

// Of a convolution. A stage holds 32 channels of three taps' filters and of 32 images' pixels.
struct ConvolutionShape {
    static constexpr int images = 32;
    static constexpr int filter_bytes = 3 * 64 * 64, pixel_bytes = images * 64;
    static constexpr int static_bytes = 1024;

    int width;
    int unit;  // a strip's width is a multiple of this
    int lines; // rows of tiles x groups of images
    int channel_tiles;

    static constexpr int stage_bytes(int pixels) {
        return filter_bytes + (pixels + 2) * pixel_bytes;
    }
};

// The strips with the least time: waves of tiles, times a tile's pixels plus what it costs to load
// its filters. A block that has its SM to itself is taken to leave it idle a quarter of the time.
inline Strips plan_convolution(const Card &card, const ConvolutionShape &shape) {
    Strips best = {};
    double least_cost = INFINITY;
    for (int pixels = shape.unit; pixels <= most_strip_pixels; pixels += shape.unit) {
        const int across = (shape.width + pixels - 1) / pixels;
        const int stage_bytes = ConvolutionShape::stage_bytes(pixels);
        const Residency residency =
            fit(card, {ConvolutionShape::static_bytes, 0, stage_bytes, 2, 3});
        const int64_t tiles = int64_t{across} * shape.lines * shape.channel_tiles;
        const int64_t waves = (tiles + card.sms - 1) / card.sms;
        const double cost =
            waves * (1.0 * shape.width / across + 2) / (residency.blocks > 1 ? 1 : 0.75);
        if (residency.blocks > 0 && cost < least_cost) {
            least_cost = cost;
            best = {pixels, across, residency};
        }
    }
    return best;
}

// Of a filter gradient. A step brings a row of 16 images: 64 channels of the gradient and 32 of the
// input. Pooled, that is a row of windows, with the gradient's three parts and two input rows.
struct GradientShape {
    static constexpr int images = 16;
    static constexpr int grad_pixel_bytes = images * 128, input_pixel_bytes = images * 64;
    static constexpr int window_bytes = 2 * grad_pixel_bytes + grad_pixel_bytes / 8;

    int width;
    bool pooled;

    constexpr int grad_bytes(int pixels) const {
        return pooled ? pixels / 2 * window_bytes : pixels * grad_pixel_bytes;
    }
    static constexpr int input_row_bytes(int pixels) {
        return (pixels + 2) * input_pixel_bytes;
    }
};

// The widest even cut of a row that leaves room for two blocks. Two input rows stay from the steps
// before.
inline Strips plan_filter_gradient(const Card &card, const GradientShape &shape) {
    const int unit = shape.pooled ? 2 : 1;
    for (int most = most_strip_pixels;; most -= unit) {
        const int across = (shape.width + most - 1) / most;
        const int pixels = (shape.width / unit + across - 1) / across * unit;
        const int row_bytes = GradientShape::input_row_bytes(pixels);
        const Residency residency = fit(
            card, {0, 2 * row_bytes, shape.grad_bytes(pixels) + unit * row_bytes, 2, most_stages});
        if (residency.blocks == 2 || most == unit) {
            return {pixels, across, residency};
        }
    }
}

} // namespace mma
