// A warpgroup that works out a stem's values in shared memory, two rows of 16 images at a time.
//
// Each warp has `span` adjacent pixels. A pixel is one mma.sync for each 8 channels, of depth 16:
// four taps of four channels. The activation's arithmetic bounds it.
#pragma once

#include "convnet/fused_stem.cuh"
#include "hopper/ptx.cuh"

namespace hopper {

constexpr int stem_octets = FusedStem::channels / 8;

// The first image, row and column of two rows. Values outside the map are zero.
struct StemCorner {
    int image, y, x;
};

// An octet of channels of one pixel: lane l < 16 gives the address for image l.
__device__ inline void store_octet(uint32_t address, const uint32_t (&values)[2]) {
    asm volatile("stmatrix.sync.aligned.m8n8.x2.shared.b16 [%0], {%1, %2};" ::"r"(address),
                 "r"(values[0]), "r"(values[1]));
}

template <int span, bool slope>
class StemRows {
  public:
    static constexpr int pixels = span * warpgroup_threads / 32;

    __device__ StemRows(const FusedStem &stem, StemCorner first) : stem(stem) {
        load(first);
        const int quarter = threadIdx.x % 4;
#pragma unroll
        for (int octet = 0; octet < stem_octets; octet++) {
            const int filter = 8 * octet + threadIdx.x % 32 / 4;
#pragma unroll
            for (int k = 0; k < 2; k++) {
                filters[octet][k] = as_bits(saturated(stem.weight(filter, 2 * k, quarter),
                                                      stem.weight(filter, 2 * k + 1, quarter)));
                const int channel = 8 * octet + 2 * quarter + k;
                bias[octet][k] = channel < stem.layer.out.channels ? stem.layer.bias[channel] : 0;
            }
        }
    }

    // Of this warp's first pixel, from the corner.
    __device__ static int offset() {
        return threadIdx.x % warpgroup_threads / 32 * span;
    }

    // Calls `store(row, x, octet, values)` for the rows at the corner that was last named, while
    // the images at `next` load. x counts from `offset`.
    template <typename Store>
    __device__ void compute(StemCorner next, Store store) {
        const Map &map = stem.layer.out;
        const StemCorner at = corner;
        Words in = words;
        load(next);
        const int image = at.image + threadIdx.x % 32 / 4;
#pragma unroll 1 // or ptxas moves the loads to the end, where the fence waits for them
        for (int x = 0; x < span; x++, in.shift()) {
            float sums[2][stem_octets][4];
#pragma unroll
            for (int row = 0; row < 2; row++) {
                multiply(sums[row], in, row);
            }
#pragma unroll
            for (int row = 0; row < 2; row++) {
                const bool is_inside = static_cast<unsigned>(at.y + row) < map.height &&
                                       static_cast<unsigned>(at.x + offset() + x) < map.width;
#pragma unroll
                for (int octet = 0; octet < stem_octets; octet++) {
                    uint32_t values[2];
#pragma unroll
                    for (int k = 0; k < 2; k++) {
                        const float *pair = sums[row][octet] + 2 * k;
                        values[k] = as_bits(saturated(finish(pair[0]), finish(pair[1])));
                        asm("" : "+r"(values[k])); // so that the next line does not branch
                        values[k] = is_inside && image + 8 * k < map.batch ? values[k] : 0;
                    }
                    store(row, x, octet, values);
                }
            }
        }
    }

    // Once the whole warpgroup's values can be multiplied, returns true in one thread.
    __device__ static bool publish(int barrier) {
        publish_to_copy_engine();
        sync_threads(barrier, warpgroup_threads);
        return threadIdx.x % warpgroup_threads == 0;
    }

  private:
    struct Words {
        uint32_t at[3][span + 1];

        __device__ void shift() {
#pragma unroll
            for (int i = 0; i < 3 * span; i++) {
                at[i % 3][i / 3] = at[i % 3][i / 3 + 1];
            }
        }
    };

    __device__ void load(StemCorner from) {
        corner = from;
#pragma unroll
        for (int row = 0; row < 3; row++) {
            const uint32_t *first =
                stem.pixel(from.image / FusedStem::block_images, from.y + row, from.x + offset());
#pragma unroll
            for (int x = 0; x <= span; x++) {
                words.at[row][x] = __ldcg(first + x * FusedStem::pixel_words + threadIdx.x % 32);
            }
        }
    }

    __device__ void multiply(float (&sums)[stem_octets][4], const Words &in, int row) const {
        uint32_t patches[4];
#pragma unroll
        for (int i = 0; i < 4; i++) {
            const uint32_t *left = in.at[row + i / 2];
            patches[i] = __byte_perm(left[0], left[1], i % 2 == 0 ? 0x5410 : 0x7632);
        }
#pragma unroll
        for (int octet = 0; octet < stem_octets; octet++) {
#pragma unroll
            for (int i = 0; i < 4; i++) {
                sums[octet][i] = bias[octet][i % 2];
            }
            mma::multiply<true>(sums[octet], patches, filters[octet][0], filters[octet][1]);
        }
    }

    __device__ float finish(float sum) const {
        const Activation activation = stem.layer.activation.known<false>();
        return slope ? activation.slope(sum) : activation.value(sum);
    }

    const FusedStem &stem;
    uint32_t filters[stem_octets][2];
    float bias[stem_octets][2];
    StemCorner corner;
    Words words;
};

// An operand without a swizzle, in pieces of 8 x 8 halves: `along` bytes lead to the next piece
// along the depth, and `across` bytes to the next one across it.
__device__ inline uint64_t describe_pieces(uint32_t address, uint32_t along, uint32_t across) {
    return uint64_t{across / 16} << 32 | ((along / 16 << 16) + (address & 0x3ffff) / 16);
}

} // namespace hopper
