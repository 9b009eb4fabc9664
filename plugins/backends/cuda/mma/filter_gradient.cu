// The 3x3 filter gradient on mma.sync, for every GPU but Hopper.
//
// A block sums 64 filters x 32 input channels x all nine taps over its split's strips, and each of
// its four warps half of either side. A step brings one row of a strip, and the input rows that the
// steps before it lack. One pixel's 16 images are the depth of a product. Taps in the padding are
// skipped. The issue rate of mma.sync bounds it.
//
// A pooled layer's gradient has one value in each 2x2 window. From sm_80 on, batch norm's backward
// pass makes that value in registers, and a sparse product takes two pixels of the window at once.
#include "convnet/passes.cuh"
#include "mma/pipeline.cuh"

namespace mma {
namespace {

using Shape = GradientShape;
constexpr int threads = 128;
constexpr int tile_in = 32;
static_assert(Shape::images == FilterGradient::strip_images &&
              Shape::grad_pixel_bytes == 16 * threads);

struct Plan {
    FilterGradient job;
    NormGradient source; // if pooled
    int stages;
    int grad_bytes;           // in a stage
    int row_bytes, ring_rows; // of the input, which has a ring of its own after the stages
};

using Sums = float[3][3][2][2][4]; // [dy][dx][16 filters][8 inputs][fragment]

// Within the block's tile.
__device__ int warp_out() {
    return threadIdx.x / 32 % 2 * 32;
}
__device__ int warp_in() {
    return threadIdx.x / 64 * 16;
}

// Walks down each strip of a split. A strip starts with a step -1, which has inputs only.
template <bool pooled>
struct Walk {
    static constexpr int unit = pooled ? 2 : 1;
    int strips; // that are left
    int left, first_image;
    int y = -1;

    __device__ explicit Walk(const FilterGradient &job) {
        const int first = job.first_strip(blockIdx.z);
        strips = job.first_strip(blockIdx.z + 1) - first;
        left = first % job.strips_across * job.strip_pixels;
        first_image = first / job.strips_across * Shape::images;
    }
    __device__ int pixels(const FilterGradient &job) const {
        return min(job.strip_pixels, job.grad.width - left);
    }
    __device__ void advance(const FilterGradient &job) {
        if (++y == job.grad.height / unit) {
            y = -1;
            strips--;
            if (left += job.strip_pixels; left >= job.grad.width) {
                left = 0;
                first_image += Shape::images;
            }
        }
    }
};

// A sparse product's rows come from two pixels in turn, so those have different swizzles.
template <bool pooled>
__device__ int input_offset(int x, int image, int piece) {
    return x * Shape::input_pixel_bytes + swizzled<64>(image, pooled ? piece ^ x % 2 * 2 : piece);
}

template <bool ampere, bool pooled>
class Loader {
  public:
    __device__ Loader(const Plan &plan, uint32_t buffers)
        : plan(plan), buffers(buffers), walk(plan.job) {}

    __device__ void operator()(int stage) {
        if (walk.strips == 0) {
            return;
        }
        const uint32_t grads = buffers + stage * plan.grad_bytes;
        if (walk.y >= 0 && pooled) {
            load_grads(grads, plan.source.grad);
            load_grads(grads + Shape::grad_pixel_bytes, plan.source.raw);
            load_choices(grads + 2 * Shape::grad_pixel_bytes);
        } else if (walk.y >= 0) {
            load_grads(grads, plan.job.grad);
        }
#pragma unroll
        for (int k = 1; k <= walk.unit; k++) {
            load_inputs(walk.unit * walk.y + k);
        }
        walk.advance(plan.job);
    }

  private:
    __device__ void load_grads(uint32_t to, const Map &map) const {
        const int image = walk.first_image + threadIdx.x / 8;
        const int channel = blockIdx.y * FilterGradient::tile_out + threadIdx.x % 8 * 8;
        const uint32_t wanted = (1U << walk.pixels(plan.job) / walk.unit) - 1;
        copy_pixels<ampere, most_strip_pixels / Walk<pooled>::unit>(
            to + swizzled<128>(threadIdx.x / 8, threadIdx.x % 8),
            pooled ? Shape::window_bytes : Shape::grad_pixel_bytes,
            map.at(walk.y * map.width + walk.left / walk.unit, image, channel),
            int64_t{map.batch} * map.pitch, wanted,
            image < map.batch && channel < map.pitch ? wanted : 0);
    }

    __device__ void load_choices(uint32_t to) const {
        const Map &raw = plan.source.raw;
        const int x = threadIdx.x / 16, octet = walk.first_image / 8 + threadIdx.x / 8 % 2;
        const int channel = blockIdx.y * FilterGradient::tile_out + threadIdx.x % 8 * 8;
        if (2 * x < walk.pixels(plan.job)) {
            copy_piece<ampere>(
                to + x * Shape::window_bytes + threadIdx.x % 16 * 16,
                plan.source.choices +
                    raw.choice_index(walk.y * raw.width + walk.left / 2 + x, octet, channel),
                octet < raw.octets() && channel < raw.pitch);
        }
    }

    // Half of the threads take the even pixels, and half the odd.
    __device__ void load_inputs(int y) {
        const Map &in = plan.job.in;
        const int x = walk.left - 1 + threadIdx.x / 64, image = threadIdx.x / 4 % 16;
        const int count = (walk.pixels(plan.job) + 3 - threadIdx.x / 64) / 2;
        const uint32_t inside = pixels_inside(x, count, x + (in.width - x + 1) / 2);
        const bool exists = y >= 0 && y < in.height && walk.first_image + image < in.batch;
        copy_pixels<ampere, most_strip_pixels / 2 + 1>(
            buffers + plan.stages * plan.grad_bytes + ring_row * plan.row_bytes +
                input_offset<pooled>(threadIdx.x / 64, image, threadIdx.x % 4),
            2 * Shape::input_pixel_bytes,
            in.at(y * in.width + x, walk.first_image + image,
                  blockIdx.x * tile_in + threadIdx.x % 4 * 8),
            int64_t{2} * in.batch * in.pitch, pooled ? (1U << count) - 1 : inside,
            exists ? inside : 0);
        ring_row = ring_row + 1 == plan.ring_rows ? 0 : ring_row + 1;
    }

    const Plan &plan;
    uint32_t buffers;
    Walk<pooled> walk;
    int ring_row = 0;
};

// The warp's filters x a pixel's images, as left operands.
struct Grads {
    uint32_t of[2][4];

    __device__ explicit Grads(uint32_t pixel) {
        const int lane = threadIdx.x % 32;
#pragma unroll
        for (int i = 0; i < 2; i++) {
            load_matrices_transposed(of[i],
                                     pixel + swizzled<128>(lane / 16 * 8 + lane % 8,
                                                           warp_out() / 8 + 2 * i + lane / 8 % 2));
        }
    }
};

// One row of a strip, with the taps from `first_dy` to before `end_dy`.
template <bool ampere, int first_dy, int end_dy>
__device__ void multiply_row(Sums &sums, uint32_t grads, const uint32_t (&rows)[3], int pixels,
                             bool has_left, bool has_right) {
    struct Column {
        uint32_t of[3][4];
    };
    const int lane = threadIdx.x % 32;
    const auto column_at = [&](int x) {
        Column column;
#pragma unroll
        for (int dy = first_dy; dy < end_dy; dy++) {
            load_matrices_transposed(
                column.of[dy],
                rows[dy] + input_offset<false>(x + 1, lane % 16, warp_in() / 8 + lane / 16));
        }
        return column;
    };
    const auto grads_at = [&](int x) { return Grads(grads + x * Shape::grad_pixel_bytes); };
    const auto add_taps = [&](int dx, const Grads &a, const Column &b) {
#pragma unroll
        for (int dy = first_dy; dy < end_dy; dy++) {
#pragma unroll
            for (int k = 0; k < 4; k++) {
                multiply<ampere>(sums[dy][dx][k / 2][k % 2], a.of[k / 2], b.of[dy][k % 2 * 2],
                                 b.of[dy][k % 2 * 2 + 1]);
            }
        }
    };
    Grads a = grads_at(0);
    Column b = column_at(0);
    if (has_left) {
        add_taps(0, a, column_at(-1));
    }
#pragma unroll
    for (int x = 1; x < most_strip_pixels; x++) {
        if (x >= pixels) {
            break;
        }
        const Grads next_a = grads_at(x);
        const Column next_b = column_at(x);
        add_taps(1, a, b);
        add_taps(0, next_a, b);
        add_taps(2, a, next_b);
        a = next_a;
        b = next_b;
    }
    const Column right = column_at(pixels);
    add_taps(1, a, b);
    if (has_right) {
        add_taps(2, a, right);
    }
}

// The warp's filters x a window's images, as sparse left operands for its upper and its lower row.
// Their depth is [image][x].
struct Window {
    uint32_t rows[2][2][4], places[2];

    __device__ Window(uint32_t window, const ChannelGradient (&rules)[4]) {
        const int lane = threadIdx.x % 32;
        const Grads grads(window), raws(window + Shape::grad_pixel_bytes);
        // [16 filters][octet], with the choices of this lane's two filters in the two halves.
        uint32_t choices[4];
        load_matrices_transposed(choices, window + 2 * Shape::grad_pixel_bytes +
                                              lane / 8 % 2 * 128 +
                                              2 * (warp_out() + lane / 16 * 16 + lane % 2 * 8));
#pragma unroll
        for (int i = 0; i < 2; i++) {
            places[i] =
                ((lane % 2 == 0 ? choices[2 * i] : choices[2 * i + 1]) & 0x55555555U) | 0x88888888U;
#pragma unroll
            for (int k = 0; k < 4; k++) {
                const uint32_t values = as_bits(
                    rules[2 * i + k % 2].apply(as_pair(grads.of[i][k]), as_pair(raws.of[i][k])));
                // Each image's bit for y goes to the top of a byte, from which prmt spreads it.
                const uint32_t own = choices[2 * i + k / 2] >> lane % 4 * 4;
                uint32_t is_lower;
                asm("prmt.b32 %0, %1, %2, %3;"
                    : "=r"(is_lower)
                    : "r"(own << 6), "r"(own << 4), "r"(k % 2 == 0 ? 0xcc88 : 0xeeaa));
                rows[0][i][k] = values & ~is_lower;
                rows[1][i][k] = values & is_lower;
            }
        }
    }
};

// One row of a strip's windows. The pair of input pixels between two windows serves both.
[[maybe_unused]] __device__ void multiply_windows(Sums &sums, uint32_t grads,
                                                  const uint32_t (&rows)[4], int windows,
                                                  const ChannelGradient (&rules)[4]) {
    const int lane = threadIdx.x % 32;
    // Calls `use` for each input row and 8 channels, with the pixels 2 window + dx - 1 and the
    // next.
    const auto for_inputs = [&](int window, int dx, auto use) {
#pragma unroll
        for (int k = 0; k < 8; k++) {
            uint32_t b[4];
            load_matrices_transposed(
                b, rows[k / 2] + 2 * window * Shape::input_pixel_bytes +
                       input_offset<true>(dx + lane % 2, lane / 2, warp_in() / 8 + k % 2));
            use([&](const Window &a, int tap) {
#pragma unroll
                for (int y = 0; y < 2; y++) {
                    const int dy = k / 2 - y;
#pragma unroll
                    for (int i = 0; i < 2 && dy >= 0 && dy < 3; i++) {
                        multiply_sparse(sums[dy][tap][i][k % 2], a.rows[y][i], a.places[i], b);
                    }
                }
            });
        }
    };
    Window window(grads, rules);
    for_inputs(0, 0, [&](auto add) { add(window, 0); });
#pragma unroll 1
    for (int x = 1; x < windows; x++) {
        const Window next(grads + x * Shape::window_bytes, rules);
        for_inputs(x - 1, 1, [&](auto add) { add(window, 1); });
        for_inputs(x, 0, [&](auto add) {
            add(window, 2);
            add(next, 0);
        });
        window = next;
    }
    for_inputs(windows - 1, 1, [&](auto add) { add(window, 1); });
    for_inputs(windows, 0, [&](auto add) { add(window, 2); });
}

__device__ void store_partials(const FilterGradient &job, const Sums &sums) {
    const int lane = threadIdx.x % 32;
    const int out = blockIdx.y * FilterGradient::tile_out + warp_out() + lane / 4;
    const int in = blockIdx.x * tile_in + warp_in() + lane % 4 * 2;
#pragma unroll
    for (int tap = 0; tap < 9; tap++) {
#pragma unroll
        for (int k = 0; k < 8; k++) {
            const float *pair = &sums[tap / 3][tap % 3][k / 4][k % 2][k / 2 % 2 * 2];
            *reinterpret_cast<float2 *>(
                job.partial(blockIdx.z, out + k / 2 * 8, tap, in + k % 2 * 8)) = {pair[0], pair[1]};
        }
    }
}

// Grid: tiles of inputs x tiles of filters x splits.
template <bool ampere, bool pooled>
__global__ void __launch_bounds__(threads, 2) sum_strips(const __grid_constant__ Plan plan) {
    if constexpr (is_ampere_build || !ampere) {
        const uint32_t buffers = dynamic_memory();
        constexpr int unit = Walk<pooled>::unit;
        const FilterGradient &job = plan.job;
        await_inputs();
        Loader<ampere, pooled> load(plan, buffers);
        Pipeline<ampere> pipeline(plan.stages, load);
        ChannelGradient rules[4];
        if constexpr (pooled) {
            plan.source.load_rules(
                rules, blockIdx.y * FilterGradient::tile_out + warp_out() + threadIdx.x % 32 / 4,
                8);
        }
        const uint32_t ring = buffers + plan.stages * plan.grad_bytes;
        uint32_t rows[2 + unit] = {}; // of the input, from the top
        int ring_row = 0;
        Sums sums = {};
        for (Walk<pooled> walk(job); walk.strips > 0; walk.advance(job)) {
            const uint32_t grads = buffers + pipeline.advance(load) * plan.grad_bytes;
            rows[0] = rows[unit];
            rows[1] = rows[unit + 1];
#pragma unroll
            for (int k = 2; k < 2 + unit; k++) {
                rows[k] = ring + ring_row * plan.row_bytes;
                ring_row = ring_row + 1 == plan.ring_rows ? 0 : ring_row + 1;
            }
            if (walk.y < 0) {
                continue;
            }
            const int pixels = walk.pixels(job);
            const bool has_left = walk.left > 0, has_right = walk.left + pixels < job.in.width;
            if constexpr (pooled) {
                multiply_windows(sums, grads, rows, pixels / 2, rules);
            } else if (walk.y == 0) {
                multiply_row<ampere, 1, 3>(sums, grads, rows, pixels, has_left, has_right);
            } else if (walk.y + 1 == job.in.height) {
                multiply_row<ampere, 0, 2>(sums, grads, rows, pixels, has_left, has_right);
            } else {
                multiply_row<ampere, 0, 3>(sums, grads, rows, pixels, has_left, has_right);
            }
        }
        store_partials(job, sums);
    }
}

} // namespace

int cut_into_strips(const ablate_device *device, FilterGradient &job, bool pooled) {
    const Card card = card_of(device);
    const Strips strips = plan_filter_gradient(card, {job.grad.width, pooled});
    job.tile_in = tile_in;
    job.in_tiles = job.in.pitch / tile_in;
    job.out_tiles = ceil_div(job.grad.pitch, FilterGradient::tile_out);
    job.strip_pixels = strips.pixels;
    job.strips_across = strips.across;
    job.strips = strips.across * ceil_div(job.in.batch, Shape::images);
    return card.sms * strips.residency.blocks;
}

void filter_gradient(ablate_device *device, const Queue &queue, const FilterGradient &job,
                     const NormGradient *source) {
    const Card card = card_of(device);
    const Shape shape = {job.grad.width, source != nullptr};
    const Residency room = plan_filter_gradient(card, shape).residency;
    const Plan plan = {job,
                       shape.pooled ? *source : NormGradient{},
                       room.stages,
                       shape.grad_bytes(job.strip_pixels),
                       Shape::input_row_bytes(job.strip_pixels),
                       2 + (shape.pooled ? 2 : 1) * room.stages};
    const auto kernel = shape.pooled        ? sum_strips<true, true>
                        : card.copies_ahead ? sum_strips<true, false>
                                            : sum_strips<false, false>;
    launch(device, queue, kernel,
           {dim3(job.in_tiles, job.out_tiles, job.splits), threads, room.bytes}, plan);
}

} // namespace mma
