// What a warpgroup does with a tile's sums, in registers, on their way to shared memory.
//
// A thread holds two channels, 8 apart, and two adjacent images of each octet of columns. So
// pooling windows and a channel's sums stay within the thread, and stmatrix turns the tile into the
// map's layout.
#pragma once

#include "convnet/passes.cuh"
#include "hopper/ptx.cuh"
#include "reduce.cuh"

namespace hopper {

// `window` is 2 when pooling: the tile then takes two rows, one after the other.
template <int pixels_, int images_, int window_ = 1>
struct TileShape {
    static constexpr int pixels = pixels_, images = images_, window = window_;
    static constexpr int columns = pixels * images;
    static constexpr int results = columns / window;
    static_assert(images % 8 == 0 && pixels % window == 0);
};

struct Tile {
    bool exists;
    Corner out;
};

// The thread that clears a sum is the one that adds to it.
__device__ inline void clear_sums(const PartialSums &sums, int slot) {
    for (int c = own_row() + threadIdx.x % 4 * 8; threadIdx.x % 4 < 2 && c < sums.pitch;
         c += PackedFilters::tile_rows) {
        sums.set(slot, c, {});
    }
}

// In each half of the word, swaps nibble i of lane j with nibble j of lane i, among four lanes.
__device__ inline uint32_t transpose_nibbles(uint32_t word) {
    word = __byte_perm(word, __shfl_xor_sync(whole_warp, word, 2),
                       threadIdx.x % 4 < 2 ? 0x6240 : 0x3715);
    const uint32_t other = __shfl_xor_sync(whole_warp, word, 1);
    const bool is_odd = threadIdx.x % 2 == 1;
    return ((is_odd ? other >> 4 : word) & 0x0f0f0f0fU) |
           ((is_odd ? word : other << 4) & 0xf0f0f0f0U);
}

// What a warpgroup keeps of a gradient's range from tile to tile.
struct GradientScale {
    float2 factors; // of the products, and of the addend
    half2 peak = {};
};

// The epilogue's code is written out for each of these, and chosen once for each tile.
enum class Form { smooth, straight, plain };

template <typename Shape, Epilogue epilogue>
class TileResults {
    static constexpr int octets_per_pixel = Shape::images / 8;
    static constexpr int octets = Shape::results / 8;
    static constexpr int quartets = ceil_div(octets, 4);
    static constexpr bool pools = Shape::window == 2;
    using Sums = float[Shape::columns / 2];

  public:
    __device__ TileResults(const Convolution &job, const Tile &tile, GradientScale &scale)
        : job(job), scale(scale), corner(tile.out), channel(tile.out.channel + own_row()) {}

    __device__ void load_norms() {
        for (int c = 0; c < 2 && epilogue != Epilogue::train; c++) {
            norms[c] = job.norm.channel(channel + 8 * c);
        }
    }

    __device__ void keep_upper_row(const Sums &sums) {
#pragma unroll
        for (int octet = 0; octet < octets; octet++) {
            for (int c = 0; c < 2; c++) {
                upper[octet][c] = across_window(sums, octet, c);
            }
        }
    }

    // In the backward pass `results` holds the raw values or the addend, which are replaced.
    __device__ void write(uint32_t results, const Sums &sums) {
        if (epilogue == Epilogue::train || (epilogue == Epilogue::backward && job.raw == nullptr)) {
            write<Form::plain>(results, sums);
        } else if (job.norm.activation.is_straight) {
            write<Form::straight>(results, sums);
        } else {
            write<Form::smooth>(results, sums);
        }
    }

    template <Form form>
    __device__ void write(uint32_t results, const Sums &sums) {
        const int lane = threadIdx.x % 32;
        const uint32_t row =
            results +
            swizzled<128>(lane % 8, threadIdx.x % warpgroup_threads / 32 * 2 + lane / 8 % 2);
        uint32_t raws[octets][2] = {};
        constexpr int lead = 4; // octets by which the loads run ahead
#pragma unroll
        for (int octet = 0; octet < lead && epilogue == Epilogue::backward; octet++) {
            load_transposed(raws[octet], row + 1024 * octet);
        }
#pragma unroll
        for (int octet = 0; octet < octets; octet++) {
            if (epilogue == Epilogue::backward && octet + lead < octets) {
                load_transposed(raws[octet + lead], row + 1024 * (octet + lead));
            }
            uint32_t fragment[2];
            uint32_t choices[2];
            for (int c = 0; c < 2; c++) {
                const Winner winner = result<form>(sums, octet, c, as_pair(raws[octet][c]));
                fragment[c] = as_bits(winner.value);
                choices[c] = winner.position;
            }
            store_transposed(row + 1024 * octet, fragment);
            choice_nibbles[octet / 4] += (__byte_perm(choices[0], choices[1], 0x5410) +
                                          4 * __byte_perm(choices[0], choices[1], 0x7632))
                                         << 4 * (octet % 4);
        }
    }

    // Of four octets, each lane of a quartet gathers and stores one.
    __device__ void store_choices() const {
        if (!pools || epilogue != Epilogue::train) {
            return;
        }
        const Map &out = job.out;
        uint16_t *first = job.choices + out.choice_index(corner.y * out.width + corner.x,
                                                         corner.image / 8, channel);
        uint32_t words[quartets];
#pragma unroll
        for (int i = 0; i < quartets; i++) {
            words[i] = transpose_nibbles(choice_nibbles[i]);
        }
#pragma unroll
        for (int i = 0; i < quartets; i++) {
            const int octet = 4 * i + threadIdx.x % 4;
            const int within = octet % octets_per_pixel;
            if (octet < octets && is_inside(octet) && corner.image + 8 * within < out.batch &&
                channel < out.pitch) {
                uint16_t *to =
                    first + (octet / octets_per_pixel * out.octets() + within) * out.pitch;
                to[0] = words[i];
                to[8] = words[i] >> 16;
            }
        }
    }

    __device__ void add_sums(int slot) {
        if (epilogue == Epilogue::infer || job.sums.pitch == 0) {
            return;
        }
        // Even lanes gather the first channel, odd lanes the second.
        const bool is_odd = threadIdx.x % 2 == 1;
        const auto gather = [&](float first, float second) {
            const float pair =
                (is_odd ? second : first) + __shfl_xor_sync(whole_warp, is_odd ? first : second, 1);
            return pair + __shfl_xor_sync(whole_warp, pair, 2);
        };
        const ChannelSums total = {gather(totals[0].plain, totals[1].plain),
                                   gather(totals[0].weighted, totals[1].weighted)};
        if (threadIdx.x % 4 < 2) {
            job.sums.add(slot, channel + 8 * is_odd, total);
        }
    }

  private:
    // Of two images: the maxima so far, and in each half their position in the window.
    struct Winner {
        half2 value;
        uint32_t position;
    };

    __device__ static half2 rounded(const Sums &sums, int octet, int c) {
        return __floats2half2_rn(sums[4 * octet + 2 * c], sums[4 * octet + 2 * c + 1]);
    }

    __device__ static Winner better(const Winner &first, const Winner &second) {
        const uint32_t second_wins = __hgt2_mask(second.value, first.value);
        return {__hmax2(first.value, second.value),
                (first.position & ~second_wins) | (second.position & second_wins)};
    }

    __device__ static Winner across_window(const Sums &sums, int octet, int c) {
        const int left = octet / octets_per_pixel * 2 * octets_per_pixel + octet % octets_per_pixel;
        return better({rounded(sums, left, c), 0},
                      {rounded(sums, left + octets_per_pixel, c), 0x00010001U});
    }

    // Pixels past the end of the row must not count. Images past the batch are zeros anyway.
    __device__ bool is_inside(int octet) const {
        return octet / octets_per_pixel < job.out.width - corner.x;
    }

    template <Form form>
    __device__ Winner result(const Sums &sums, int octet, int c, half2 raw) {
        const Activation activation = job.norm.activation.known<form == Form::straight>();
        float2 value;
        Winner winner = {};
        if constexpr (pools) {
            winner = across_window(sums, octet, c);
            winner.position |= 0x00020002U;
            winner = better(upper[octet][c], winner);
            value = __half22float2(winner.value);
        } else {
            winner.value = rounded(sums, octet, c);
            value = {sums[4 * octet + 2 * c], sums[4 * octet + 2 * c + 1]};
        }
        ChannelSums grown = totals[c];
        if (epilogue == Epilogue::train) {
            winner.value = __hmul2(winner.value, __float2half2_rn(job.scale));
            value = __half22float2(winner.value);
            grown.add(value.x, value.x);
            grown.add(value.y, value.y);
        } else if (epilogue == Epilogue::infer) {
            winner.value = __floats2half2_rn(activation.value(norms[c].biased(value.x)),
                                             activation.value(norms[c].biased(value.y)));
        } else {
            const float2 factors = scale.factors;
            if (form == Form::plain) {
                const float2 addend = job.addend != nullptr ? __half22float2(raw) : float2{};
                value = {fmaf(factors.x, value.x, factors.y * addend.x),
                         fmaf(factors.x, value.y, factors.y * addend.y)};
            } else {
                value = {
                    through_activation(value.x, raw.x, norms[c], activation, grown, factors.x),
                    through_activation(value.y, raw.y, norms[c], activation, grown, factors.x)};
            }
            winner.value = saturated(value.x, value.y);
            scale.peak = __hmax2(scale.peak, __habs2(winner.value));
        }
        if (is_inside(octet)) {
            totals[c] = grown;
        }
        return winner;
    }

    const Convolution &job;
    GradientScale &scale;
    Corner corner;
    int channel;
    ChannelNorm norms[2] = {};
    ChannelSums totals[2];
    Winner upper[pools ? octets : 1][2];
    uint32_t choice_nibbles[quartets] = {}; // a half for each channel, a nibble for each octet
};

} // namespace hopper
