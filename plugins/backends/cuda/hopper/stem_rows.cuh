// A warpgroup that works out a stem's values in shared memory, two rows of 16 images at a time.
//
// Each warp has `span` adjacent pixels. A product takes one from each warp, and its depth is four
// taps of four channels. It is a wgmma, since mma.sync would wait until the other warpgroups had
// none under way. The activation's arithmetic bounds it.
#pragma once

#include "convnet/fused_stem.cuh"
#include "hopper/ptx.cuh"
#include "hopper/wgmma.cuh"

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

// An operand without a swizzle, in pieces of 8 x 8 halves: `along` bytes lead to the next piece
// along the depth, and `across` bytes to the next one across it.
__device__ inline uint64_t describe_pieces(uint32_t address, uint32_t along, uint32_t across) {
    return uint64_t{across / 16} << 32 | ((along / 16 << 16) + (address & 0x3ffff) / 16);
}

// An operand `bytes` further on. Only the descriptor's lower word changes.
__device__ inline uint64_t moved(uint64_t operand, uint32_t bytes) {
    return operand >> 32 << 32 | (static_cast<uint32_t>(operand) + bytes / 16);
}

// The stem's filters as a right operand: [octets of filters][dy][8 filters][4 channels][dx].
struct alignas(128) StemFilters {
    uint32_t words[stem_octets][2][8][4];
};

template <int span, bool slope>
class StemRows {
  public:
    static constexpr int pixels = span * warpgroup_threads / 32;

    // `barrier` is a named one for this warpgroup alone.
    __device__ StemRows(const FusedStem &stem, StemFilters &room, int barrier, StemCorner first)
        : stem(stem), filters(describe_pieces(shared_address(&room), 128, 256)), barrier(barrier) {
        load(first);
        const int thread = threadIdx.x % warpgroup_threads;
        const int filter = thread / 4, channel = thread % 4;
        for (int dy = 0; dy < 2 && filter < FusedStem::channels; dy++) {
            room.words[filter / 8][dy][filter % 8][channel] = as_bits(saturated(
                stem.weight(filter, 2 * dy, channel), stem.weight(filter, 2 * dy + 1, channel)));
        }
        publish();
    }

    // Of this warp's first pixel, from the corner.
    __device__ static int offset() {
        return threadIdx.x % warpgroup_threads / 32 * span;
    }

    // Calls `store(row, x, octet, values)` for the rows at the corner that was last named, after
    // `await_room()` and while the images at `next` load. x counts from `offset`.
    template <typename AwaitRoom, typename Store>
    __device__ void compute(StemCorner next, AwaitRoom await_room, Store store) {
        const StemCorner at = corner;
        const Words in = words;
        load(next);
        float sums[2][2][4 * stem_octets];
        multiply(sums[0], in, at, 0);
        await_room(); // a loop, which also keeps ptxas from putting the loads off
#pragma unroll
        for (int x = 0; x < span; x++) {
            if (x + 1 < span) {
                multiply(sums[(x + 1) % 2], in, at, x + 1);
                wait_for_products<1>();
            } else {
                wait_for_products<0>();
            }
#pragma unroll
            for (int row = 0; row < 2; row++) {
                auto &own = sums[x % 2][row];
                pin(own);
#pragma unroll
                for (int octet = 0; octet < stem_octets; octet++) {
                    uint32_t values[2];
#pragma unroll
                    for (int k = 0; k < 2; k++) {
                        const bool counts = is_inside(at, row, x) && is_image(at, k);
                        values[k] = as_bits(saturated(finish(own[4 * octet + 2 * k], counts),
                                                      finish(own[4 * octet + 2 * k + 1], counts)));
                    }
                    store(row, x, octet, values);
                }
            }
        }
    }

    // Once the whole warpgroup's values can be multiplied, returns true in one thread.
    __device__ bool publish() const {
        publish_to_copy_engine();
        sync_threads(barrier, warpgroup_threads);
        return threadIdx.x % warpgroup_threads == 0;
    }

  private:
    struct Words {
        uint32_t at[3][span + 1];
    };

    __device__ void load(StemCorner from) {
        corner = from;
        const uint32_t *first =
            stem.pixel(from.image / FusedStem::block_images, from.y, from.x + offset()) +
            threadIdx.x % 32;
#pragma unroll
        for (auto &row : words.at) {
#pragma unroll
            for (int x = 0; x <= span; x++) {
                row[x] = __ldcg(first + x * FusedStem::pixel_words);
            }
            first += (stem.layer.out.width + 1) * FusedStem::pixel_words;
        }
    }

    __device__ bool is_inside(StemCorner at, int row, int x) const {
        return static_cast<unsigned>(at.y + row) < stem.layer.out.height &&
               static_cast<unsigned>(at.x + offset() + x) < stem.layer.out.width;
    }
    __device__ bool is_image(StemCorner at, int k) const {
        return at.image + threadIdx.x % 32 / 4 + 8 * k < stem.layer.out.batch;
    }

    // Padding gets a patch of zeros, as the images past the batch have, and so no bias.
    __device__ void multiply(float (&sums)[2][4 * stem_octets], const Words &in, StemCorner at,
                             int x) const {
        uint32_t patches[2][4];
#pragma unroll
        for (int row = 0; row < 2; row++) {
#pragma unroll
            for (int i = 0; i < 4; i++) {
                const uint32_t *left = &in.at[row + i / 2][x];
                const uint32_t pair = __byte_perm(left[0], left[1], i % 2 == 0 ? 0x5410 : 0x7632);
                patches[row][i] = is_inside(at, row, x) ? pair : 0;
                asm volatile("" : "+r"(patches[row][i]));
            }
        }
        begin_products();
#pragma unroll
        for (int row = 0; row < 2; row++) {
            float(&d)[12] = sums[row];
            const uint32_t(&a)[4] = patches[row];
            asm volatile("wgmma.mma_async.sync.aligned.m64n24k16.f32.f16.f16 "
                         "{%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11}, "
                         "{%12, %13, %14, %15}, %16, 0, 1, 1, 0;"
                         : "=f"(d[0]), "=f"(d[1]), "=f"(d[2]), "=f"(d[3]), "=f"(d[4]), "=f"(d[5]),
                           "=f"(d[6]), "=f"(d[7]), "=f"(d[8]), "=f"(d[9]), "=f"(d[10]), "=f"(d[11])
                         : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(filters));
        }
        commit_products();
    }

    // The activation of zero is zero, but its slope is not.
    __device__ float finish(float sum, bool counts) const {
        const Activation activation = stem.layer.activation.known<false>();
        return slope ? activation.slope(sum, counts) : activation.value(sum);
    }

    const FusedStem &stem;
    uint64_t filters;
    int barrier;
    StemCorner corner;
    Words words;
};

} // namespace hopper
