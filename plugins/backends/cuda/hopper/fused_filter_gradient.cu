// A pooled layer's filter gradient, with batch norm's backward pass and the unpooling fused in, so
// that the gradient by the convolution's result exists only in registers.
//
// A block sums 64 filters x 32 input channels x all nine taps over its split's strips. A stage
// holds one row of a strip's pooling windows, and the two input rows that the stage above lacks.
// Each of three warpgroups has one dy. It turns a window of 16 images into the left operands of
// four products, one for each pixel, each spanning the three dx. Memory bounds it.
#include "hopper/partials.cuh"
#include "hopper/tensor_map.cuh"
#include "hopper/wgmma.cuh"
#include "mma/ptx.cuh"

namespace hopper {
namespace {

constexpr int images = FilterGradient::strip_images;
constexpr int tile_in = 32;
constexpr int stages = 6;
using Place = RingPlace<stages>;

struct Plan {
    CUtensorMap in, normed_grad, raw, choices;
    FilterGradient job;
    NormGradient source;
};

constexpr int most_windows = FilterGradient::most_strip_pixels / 2;
constexpr int input_pixel_bytes = images * tile_in * sizeof(half);
constexpr int window_bytes = images * FilterGradient::tile_out * sizeof(half);
constexpr int window_choice_bytes = window_bytes / 8;

struct alignas(1024) Stage {
    char inputs[2][(2 * most_windows + 2) * input_pixel_bytes];
    char normed_grad[most_windows * window_bytes];
    char raw[most_windows * window_bytes];
    char choices[most_windows * window_choice_bytes];
};

struct Shared {
    Stage ring[stages];
    char barriers[Place::barrier_bytes];
};
static_assert(sizeof(Shared) <= most_shared_bytes);

// A strip starts with a row -1 that has inputs only.
__device__ void load_strips(const Plan &plan, Shared &shared, Place place) {
    const FilterGradient &job = plan.job;
    const int in_channel = blockIdx.x * tile_in;
    const int out_channel = blockIdx.y * FilterGradient::tile_out;
    const int input_bytes = 2 * (job.strip_pixels + 2) * input_pixel_bytes;
    const int grad_bytes = job.strip_pixels / 2 * (2 * window_bytes + window_choice_bytes);
    for (int strip = blockIdx.z; strip < job.strips; strip += job.splits) {
        const int left = strip % job.strips_across * job.strip_pixels;
        const int image = strip / job.strips_across * images;
        for (int y = -1; y < job.grad.height / 2; y++, place.advance()) {
            const Stage &stage = shared.ring[place.stage];
            const Barrier full = place.full();
            place.wait_until_empty();
            full.arrive_expecting(input_bytes + (y >= 0 ? grad_bytes : 0));
            for (int row = 0; row < 2; row++) {
                load_box(shared_address(stage.inputs[row]), plan.in,
                         {in_channel, image, left - 1, 2 * y + 1 + row}, full);
            }
            if (y >= 0) {
                const Corner corner = {out_channel, image, left / 2, y};
                load_box(shared_address(stage.normed_grad), plan.normed_grad, corner, full);
                load_box(shared_address(stage.raw), plan.raw, corner, full);
                load_box(shared_address(stage.choices), plan.choices,
                         {out_channel, image / 8, left / 2, y}, full);
            }
        }
    }
}

// This thread's part of a window: [octet][channel], each register for two images.
class Window {
  public:
    __device__ Window(const Stage &stage, int index, const ChannelGradient (&rules)[2]) {
        const int lane = threadIdx.x % 32;
        const int piece = threadIdx.x % warpgroup_threads / 32 * 2;
        const int offset =
            index * window_bytes + swizzled<128>(lane / 16 * 8 + lane % 8, piece + lane / 8 % 2);
        uint32_t grads[4];
        uint32_t raws[4];
        mma::load_matrices_transposed(grads, shared_address(stage.normed_grad) + offset);
        mma::load_matrices_transposed(raws, shared_address(stage.raw) + offset);
#pragma unroll
        for (int i = 0; i < 4; i++) {
            const ChannelGradient &rule = rules[i % 2];
            values[i] = as_bits(rule.apply(as_pair(grads[i]), as_pair(raws[i])));
            const uint32_t choices =
                reinterpret_cast<const uint16_t *>(
                    stage.choices + swizzled<128>(2 * index + i / 2, piece + i % 2))[lane / 4] >>
                4 * (lane % 4);
            // The first image's two bits go to the top of byte 0, the second's to that of byte 1.
            const uint32_t tops = (choices & 15) * 0x1040;
            lower[i] = spread_top_bits(tops);
            right[i] = spread_top_bits(2 * tops);
        }
    }

    // The values whose choice is that pixel, and zeros for the others.
    __device__ uint4 at(int y, int x) const {
        const auto masked = [&](int i) {
            return values[i] & (y == 1 ? lower[i] : ~lower[i]) & (x == 1 ? right[i] : ~right[i]);
        };
        return {masked(0), masked(1), masked(2), masked(3)};
    }

  private:
    // Fills the low half with bit 7 and the high half with bit 15.
    __device__ static uint32_t spread_top_bits(uint32_t bits) {
        asm("prmt.b32 %0, %0, 0, 0x9988;" : "+r"(bits));
        return bits;
    }

    uint32_t values[4], lower[4], right[4];
};

__device__ void multiply_row(float (&sums)[3 * tile_in / 2], const Stage &above, const Stage &stage,
                             int windows, int dy, const ChannelGradient (&rules)[2]) {
    // Of the four input rows that a row of windows touches, two are in the stage above.
    const auto input_row = [&](int row) {
        return describe_operand<2 * tile_in>(
            shared_address((row < 2 ? above : stage).inputs[row % 2]), input_pixel_bytes);
    };
    const uint64_t inputs[2] = {input_row(dy), input_row(dy + 1)};
    Window window(stage, 0, rules);
#pragma unroll 1
    for (int index = 0; index < windows; index++) {
        wait_for_products<0>();
        uint4 operands[4];
#pragma unroll
        for (int pixel = 0; pixel < 4; pixel++) {
            uint4 &a = operands[pixel] = window.at(pixel / 2, pixel % 2);
            asm volatile("" : "+r"(a.x), "+r"(a.y), "+r"(a.z), "+r"(a.w));
        }
        begin_products();
#pragma unroll
        for (int pixel = 0; pixel < 4; pixel++) {
            multiply_transposed(sums, operands[pixel],
                                inputs[pixel / 2] +
                                    (2 * index + pixel % 2) * input_pixel_bytes / 16);
        }
        commit_products();
        if (index + 1 < windows) {
            window = Window(stage, index + 1, rules); // under the products
        }
    }
    wait_for_products<0>();
}

__global__ void __launch_bounds__(3 * warpgroup_threads + 32, 1)
    sum_windows(const __grid_constant__ Plan plan) {
    extern __shared__ __align__(1024) char memory[];
    Shared &shared = *reinterpret_cast<Shared *>(memory);
    Place place = {shared_address(shared.barriers)};
    if (threadIdx.x == 0) {
        place.init(3 * warpgroup_threads / 32);
        Barrier::publish_inits();
    }
    __syncthreads();
    await_inputs();
    const int dy = warpgroup_index();
    if (dy == 3) {
        if (threadIdx.x % 32 == 0) {
            load_strips(plan, shared, place);
        }
        return;
    }
    const FilterGradient &job = plan.job;
    const int channel = blockIdx.y * FilterGradient::tile_out + own_row();
    ChannelGradient rules[2];
    plan.source.load_rules(rules, channel, 8);
    const auto release = [](const Place &done) {
        __syncwarp();
        if (threadIdx.x % 32 == 0) {
            done.empty().arrive();
        }
    };
    float sums[3 * tile_in / 2] = {};
    pin(sums);
    for (int strip = blockIdx.z; strip < job.strips; strip += job.splits) {
        const int left = strip % job.strips_across * job.strip_pixels;
        place.wait_until_full();
        for (int y = 0; y < job.grad.height / 2; y++) {
            const Place above = place;
            place.advance();
            place.wait_until_full();
            multiply_row(sums, shared.ring[above.stage], shared.ring[place.stage],
                         min(job.strip_pixels, job.grad.width - left) / 2, dy, rules);
            release(above);
        }
        release(place);
        place.advance();
    }
    pin(sums);
    store_partials<tile_in>(job, sums, dy);
}

} // namespace

void fused_filter_gradient(ablate_device *device, const Queue &queue, const FilterGradient &job,
                           const NormGradient &source) {
    const Box windows = {FilterGradient::tile_out, images, job.strip_pixels / 2};
    const Map &raw = source.raw;
    const Map choices(source.choices, {raw.octets(), raw.height, raw.width, raw.channels});
    const Plan plan = {
        describe_map(device, job.in, {tile_in, images, job.strip_pixels + 2}),
        describe_map(device, source.grad, windows),
        describe_map(device, raw, windows),
        describe_map(device, choices, {windows.channels, images / 8, windows.pixels}),
        job,
        source,
    };
    launch(device, queue, sum_windows,
           {filter_grid(job), 3 * warpgroup_threads + 32, sizeof(Shared)}, plan);
}

} // namespace hopper
