// The 3x3 convolution on mma.sync, for every GPU but Hopper.
//
// A block takes "lines": up to 8 pixels of a row x 32 images x 64 channels, and each of its four
// warps half of the images and half of the channels. A step brings 32 channels of one input row,
// with a pixel more on each side. A pixel's fragment is loaded once for its three dx, so there is
// one ldmatrix for six products. Taps in the padding and outputs that pooling drops are never
// computed. The epilogue works in registers, while the next line's steps load. The issue rate of
// mma.sync bounds it.
#include "divisor.cuh"
#include "mma/epilogue.cuh"
#include "mma/pipeline.cuh"

namespace mma {
namespace {

using Shape = ConvolutionShape;
constexpr int threads = 128;
static_assert(Shape::filter_bytes == PackedFilters::block_bytes &&
              Shape::pixel_bytes == 16 * threads &&
              Shape::static_bytes == PackedFilters::tile_rows * sizeof(ChannelNorm));

struct Plan {
    Convolution job;
    int pixels, stages, stage_bytes;
    Divisor down, across;
    int tiles; // for each tile of channels; a tile is a line or, when pooling, two
};

// The block's nth line.
template <bool pool>
struct Line {
    static constexpr int unit = pool ? 2 : 1;
    bool exists;
    int left, pixels, y, first_image;
    int first_dy, steps;

    __device__ Line(const Plan &plan, int n) {
        const Convolution &job = plan.job;
        uint32_t tile = blockIdx.y + n / unit * gridDim.y;
        exists = tile < plan.tiles;
        y = plan.down.split(tile) * unit + n % unit;
        left = plan.across.split(tile) * plan.pixels;
        pixels = min(plan.pixels, unit * job.out.width - left);
        first_image = tile * Shape::images;
        first_dy = y == 0 ? 1 : 0;
        steps = (min(3, job.in.height + 1 - y) - first_dy) * job.filters.depth_chunks;
    }
};

// Runs ahead of the products, from line to line. A thread copies one piece of each pixel.
template <bool ampere, bool pool>
class Loader {
  public:
    __device__ Loader(const Plan &plan, uint32_t buffers) : plan(plan), buffers(buffers) {}

    __device__ void operator()(int stage) {
        if (steps == 0 && !begin_line()) {
            return;
        }
        const Map &in = plan.job.in;
        const uint32_t buffer = buffers + stage * plan.stage_bytes;
        // The filters' rows are dealt out so that a lane's results are 8 adjacent channels.
        const int row = threadIdx.x / 4, piece = threadIdx.x % 4;
        uint32_t to =
            buffer + swizzled<64>(row / 2 % 4 * 8 + row / 8 * 2 + row % 2, piece ^ row / 2 % 4);
#pragma unroll
        for (int offset = 0; offset < Shape::filter_bytes; offset += 16 * threads) {
            copy_piece<ampere>(to + offset, filters + offset, true);
        }
        to = buffer + Shape::filter_bytes + swizzled<64>(row, piece);
        const int64_t pixel_elements = int64_t{in.batch} * in.pitch;
        copy_pixels<ampere, most_strip_pixels + 2>(to, Shape::pixel_bytes, inputs, pixel_elements,
                                                   wanted, existing);
        steps--;
        filters += Shape::filter_bytes;
        inputs += PackedFilters::chunk_depth;
        if (++chunk == plan.job.filters.depth_chunks) {
            inputs += in.width * pixel_elements - chunk * PackedFilters::chunk_depth;
            chunk = 0;
        }
    }

  private:
    __device__ bool begin_line() {
        const Line<pool> line(plan, lines);
        if (!line.exists) {
            return false;
        }
        const Map &in = plan.job.in;
        const int image = line.first_image + threadIdx.x / 4;
        lines++;
        steps = line.steps;
        const bool has_image = image < in.batch;
        const uint32_t inside = pixels_inside(line.left - 1, line.pixels + 2, in.width);
        // The gradient by a pooled layer's input may be a pixel wider than what it is made from.
        wanted = inside | 1U << line.pixels;
        existing = has_image ? inside : 0;
        filters = plan.job.filters.block(blockIdx.x, line.first_dy, 0) + 16 * threadIdx.x;
        inputs = in.at((line.y + line.first_dy - 1) * in.width + line.left - 1,
                       has_image ? image : 0, threadIdx.x % 4 * 8);
        return true;
    }

    const Plan &plan;
    uint32_t buffers;
    const char *filters = nullptr;
    const half *inputs = nullptr;
    int lines = 0, steps = 0, chunk = 0;
    uint32_t wanted = 0, existing = 0;
};

// The warp's operands in 16 channels of a stage.
template <bool ampere>
class Slice {
  public:
    struct Tap {
        uint32_t of[2][4];
    };

    __device__ Slice(uint32_t buffer, int index) {
        const int lane = threadIdx.x % 32;
        filters = buffer +
                  swizzled<64>(warp_channel() + lane / 16 * 8 + lane % 8, 2 * index + lane / 8 % 2);
        inputs = buffer + Shape::filter_bytes +
                 swizzled<64>(warp_image() + lane % 16, 2 * index + lane / 16);
    }
    __device__ Tap tap(int dx) const {
        Tap tap;
        load_matrices(tap.of[0], filters + dx * PackedFilters::tap_bytes);
        load_matrices(tap.of[1], filters + dx * PackedFilters::tap_bytes + 16 * 64);
        return tap;
    }
    // From -1 on.
    __device__ void load_pixel(uint32_t (&pixel)[4], int x) const {
        load_matrices(pixel, inputs + (x + 1) * Shape::pixel_bytes);
    }
    __device__ static void add(float (&sums)[4][4], const uint32_t (&pixel)[4], const Tap &tap) {
#pragma unroll
        for (int j = 0; j < 4; j++) {
            multiply<ampere>(sums[j], pixel, tap.of[j / 2][j % 2 * 2],
                             tap.of[j / 2][j % 2 * 2 + 1]);
        }
    }

  private:
    uint32_t filters, inputs;
};

// One step of a line of so many pixels. The two beside it count only if they are in the map. They
// come last and load their taps again, so that one branch skips each.
template <bool ampere, int pixels>
__device__ void multiply_step(LineSums &sums, uint32_t buffer, bool has_left, bool has_right) {
    const Slice<ampere> slices[] = {{buffer, 0}, {buffer, 1}};
    uint32_t pixel[4];
#pragma unroll
    for (const Slice<ampere> &slice : slices) {
        const typename Slice<ampere>::Tap taps[] = {slice.tap(0), slice.tap(1), slice.tap(2)};
#pragma unroll
        for (int x = 0; x < pixels; x++) {
            slice.load_pixel(pixel, x);
#pragma unroll
            for (int dx = 0; dx < 3; dx++) {
                if (x + 1 - dx >= 0 && x + 1 - dx < pixels) {
                    slice.add(sums[x + 1 - dx], pixel, taps[dx]);
                }
            }
        }
    }
    const auto add_neighbour = [&](int x, int dx) {
#pragma unroll
        for (const Slice<ampere> &slice : slices) {
            slice.load_pixel(pixel, x);
            slice.add(sums[x + 1 - dx], pixel, slice.tap(dx));
        }
    };
    if (has_left) {
        add_neighbour(-1, 0);
    }
    if (has_right) {
        add_neighbour(pixels, 2);
    }
}

enum class Kind { forward, pooled, backward };

// Grid: tiles of channels x blocks that stride over the tiles of pixels.
template <bool ampere, Kind kind>
__global__ void __launch_bounds__(threads, 2) convolve_lines(const __grid_constant__ Plan plan) {
    if constexpr (is_ampere_build || !ampere) {
        const uint32_t buffers = dynamic_memory();
        __shared__ ChannelNorm norms[PackedFilters::tile_rows];
        constexpr bool pool = kind == Kind::pooled;
        const Convolution &job = plan.job;
        await_inputs();
        Loader<ampere, pool> load(plan, buffers);
        Pipeline<ampere> pipeline(plan.stages, load);
        LineEpilogue epilogue(job, norms);
        Windows windows;
        for (int n = 0;; n++) {
            const Line<pool> line(plan, n);
            if (!line.exists) {
                break;
            }
            const bool has_left = line.left > 0, has_right = line.left + line.pixels < job.in.width;
            const Stretch stretch = {line.y / line.unit * job.out.width + line.left / line.unit,
                                     line.pixels / line.unit, line.first_image + warp_image()};
            LineSums sums = {};
#pragma unroll 1
            for (int steps = line.steps; steps > 0; steps--) {
                const uint32_t buffer = buffers + pipeline.advance(load) * plan.stage_bytes;
                if (kind == Kind::backward && steps == 2) {
                    epilogue.prefetch(stretch);
                }
                with_constant<most_strip_pixels / line.unit>(stretch.pixels - 1, [&](auto last) {
                    multiply_step<ampere, (last.value + 1) * Line<pool>::unit>(sums, buffer,
                                                                               has_left, has_right);
                });
            }
            if (kind == Kind::backward) {
                epilogue.finish_gradient(stretch, sums);
            } else if (kind == Kind::forward) {
                epilogue.finish_line(stretch, sums);
            } else if (n % 2 == 0) {
                windows.begin(sums);
            } else {
                windows.end(sums);
                epilogue.finish_windows(stretch, windows);
            }
        }
        epilogue.end(2 * blockIdx.y + warp_image() / 16);
    }
}

template <bool ampere>
auto kernel_for(const Convolution &job) {
    return job.epilogue == Epilogue::backward ? convolve_lines<ampere, Kind::backward>
           : job.pool                         ? convolve_lines<ampere, Kind::pooled>
                                              : convolve_lines<ampere, Kind::forward>;
}

} // namespace

int convolve(ablate_device *device, const Convolution &job) {
    const Card card = card_of(device);
    const int unit = job.pool ? 2 : 1, channel_tiles = job.filters.row_tiles;
    const int lines = job.out.height * ceil_div(job.out.batch, Shape::images);
    const Strips strips =
        plan_convolution(card, {unit * job.out.width, unit, lines, channel_tiles});
    const Residency &room = strips.residency;
    const Plan plan = {job,
                       strips.pixels,
                       room.stages,
                       Shape::stage_bytes(strips.pixels),
                       {static_cast<uint32_t>(job.out.height)},
                       {static_cast<uint32_t>(strips.across)},
                       lines * strips.across};
    const int blocks = std::clamp(card.sms * room.blocks / channel_tiles, 1,
                                  std::min(plan.tiles, PartialSums::most_slots / 2));
    launch(device, device->main, card.copies_ahead ? kernel_for<true>(job) : kernel_for<false>(job),
           {dim3(channel_tiles, blocks), threads, room.bytes}, plan);
    return 2 * blocks;
}

} // namespace mma
