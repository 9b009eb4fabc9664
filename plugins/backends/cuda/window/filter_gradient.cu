// The filter gradient of any window. For each tap it is a product whose depth is the images of
// every pixel at which that tap lies inside the input. The depth is cut into splits, whose sums
// are added in order.
#include "mma/ptx.cuh"
#include "window/window.cuh"

#include <algorithm>

namespace window {
namespace {

struct GradientJob {
    Map in, grad;
    Window window;
    Bands bands;
    int splits;
    float *partials; // [split], each in the order of `bands`
};

// Walks over a split's share of one tap's depth, in blocks of `images` of one pixel.
template <int images>
class DepthWalk {
  public:
    int steps;

    __device__ DepthWalk(const GradientJob &job, int tap, int split) : job(job) {
        const Window &window = job.window;
        offset = {tap % window.side - window.padding, tap / window.side - window.padding};
        const auto first = [&](int shift) { return ceil_div(max(-shift, 0), window.stride); };
        const auto end = [&](int shift, int size, int outputs) {
            return min(ceil_div(max(size - shift, 0), window.stride), outputs);
        };
        left = first(offset.x);
        right = end(offset.x, job.in.width, job.grad.width);
        const int top = first(offset.y);
        const int across = max(right - left, 0);
        const int down = max(end(offset.y, job.in.height, job.grad.height) - top, 0);
        const int blocks = ceil_div(job.in.batch, images);
        const int64_t total = int64_t{across} * down * blocks;
        const int start = total * split / job.splits;
        steps = total * (split + 1) / job.splits - start;
        image = start % blocks * images;
        x = left + start / blocks % max(across, 1);
        y = top + start / blocks / max(across, 1);
    }

    // Of those that exist.
    __device__ int count() const {
        return job.in.batch - image;
    }
    __device__ const half *grads() const {
        return job.grad.at(y * job.grad.width + x, image, 0);
    }
    __device__ const half *inputs() const {
        const int stride = job.window.stride;
        return job.in.at((y * stride + offset.y) * job.in.width + x * stride + offset.x, image, 0);
    }
    __device__ void advance() {
        if (image += images; image >= job.in.batch) {
            image = 0;
            if (++x == right) {
                x = left;
                y++;
            }
        }
    }

  private:
    const GradientJob &job;
    int2 offset;
    int left, right;
    int x, y, image;
};

constexpr int sum_warps = 4;

// Narrow and grouped layers: a warp sums 16 or 32 filters x 16 or 32 inputs of one tap, from
// global memory. A lane loads adjacent channels of four images, and interleaves pairs of images.
// Warps: taps, fastest, x splits. Grid: those x chunks of the band x tiles of filters.
template <bool ampere, int tile, int chunk>
__global__ void __launch_bounds__(32 * sum_warps)
    sum_direct(const __grid_constant__ GradientJob job) {
    await_inputs();
    constexpr int out_span = tile / 8, in_span = chunk / 8, in_flight = 4;
    const Bands &bands = job.bands;
    const int warp = element_index() / 32;
    const int tap = warp % bands.taps, split = warp / bands.taps;
    const int first_row = blockIdx.z * tile;
    if (split >= job.splits || blockIdx.y >= bands.chunks(first_row)) {
        return;
    }
    const int line = threadIdx.x % 32 / 4, quarter = threadIdx.x % 4;
    const int out_channel = first_row + line * out_span;
    const int in_channel = bands.first_depth(first_row) + blockIdx.y * chunk + line * in_span;
    float sums[out_span / 2][in_span][4] = {};
    DepthWalk<16> walk(job, tap, split);
    for (int step = 0; step < walk.steps; step += in_flight) {
        Halves<out_span> grads[in_flight][4] = {};
        Halves<in_span> inputs[in_flight][4] = {};
#pragma unroll
        for (int s = 0; s < in_flight; s++, walk.advance()) {
            const half *grad = walk.grads() + quarter * job.grad.pitch + out_channel;
            const half *input = walk.inputs() + quarter * job.in.pitch + in_channel;
            const int count = step + s < walk.steps ? walk.count() - quarter : 0;
#pragma unroll
            for (int k = 0; k < 4; k++) {
                if (4 * k < count) {
                    grads[s][k] = Halves<out_span>::at(grad + 4 * k * job.grad.pitch);
                    inputs[s][k] = Halves<in_span>::at(input + 4 * k * job.in.pitch);
                }
            }
        }
        // Channel c of images k and k + 1.
        const auto pair = [](const auto &loaded, int k, int c) {
            return __byte_perm(loaded[k].words[c / 2], loaded[k + 1].words[c / 2],
                               c % 2 == 0 ? 0x5410 : 0x7632);
        };
#pragma unroll
        for (int s = 0; s < in_flight; s++) {
#pragma unroll
            for (int i = 0; i < out_span / 2; i++) {
                const uint32_t a[4] = {pair(grads[s], 0, 2 * i), pair(grads[s], 0, 2 * i + 1),
                                       pair(grads[s], 2, 2 * i), pair(grads[s], 2, 2 * i + 1)};
#pragma unroll
                for (int j = 0; j < in_span; j++) {
                    mma::multiply<ampere>(sums[i][j], a, pair(inputs[s], 0, j),
                                          pair(inputs[s], 2, j));
                }
            }
        }
    }
    float *first = job.partials + split * bands.elements() +
                   bands.index(tap, out_channel, blockIdx.y * chunk + 2 * quarter * in_span);
#pragma unroll
    for (int c = 0; c < out_span; c++) {
        const auto sum = [&](int k) { return sums[c / 2][k % in_span][c % 2 * 2 + k / in_span]; };
#pragma unroll
        for (int k = 0; k < 2 * in_span; k += 4) {
            *reinterpret_cast<float4 *>(first + c * bands.band + k) = {sum(k), sum(k + 1),
                                                                       sum(k + 2), sum(k + 3)};
        }
    }
}

constexpr int step_images = 32;
constexpr int slab_bytes = step_images * 128; // 64 channels
constexpr int sum_depth = 4;

// Wide layers: a block sums 64 or 128 filters x 64 inputs of one tap, through shared memory. A warp
// takes half of each side. Grid: (taps, tiles of inputs, tiles of filters) x splits.
template <bool ampere, int slabs>
__global__ void __launch_bounds__(32 * sum_warps, 3)
    sum_tiled(const __grid_constant__ GradientJob job) {
    extern __shared__ __align__(128) char buffers[];
    await_inputs();
    const Bands &bands = job.bands;
    const int in_tiles = ceil_div(bands.band, 64);
    const int tap = blockIdx.x % bands.taps;
    const int first_in = blockIdx.x / bands.taps % in_tiles * 64;
    const int first_out = blockIdx.x / bands.taps / in_tiles * 64 * slabs;
    DepthWalk<step_images> walk(job, tap, blockIdx.y);
    const auto load = [&](int, char *buffer) {
        const int piece = threadIdx.x % 8;
#pragma unroll
        for (int slab = 0; slab <= slabs; slab++) {
            const Map &map = slab < slabs ? job.grad : job.in;
            const int channel = (slab < slabs ? first_out + 64 * slab : first_in) + 8 * piece;
            const half *from = (slab < slabs ? walk.grads() : walk.inputs()) + channel;
#pragma unroll
            for (int image = threadIdx.x / 8; image < step_images; image += 4 * sum_warps) {
                const bool exists = image < walk.count() && channel < map.pitch;
                mma::copy_piece<ampere>(buffer + slab * slab_bytes + swizzled<128>(image, piece),
                                        exists ? from + image * map.pitch : map.data, exists);
            }
        }
        walk.advance();
    };
    const int lane = threadIdx.x % 32;
    const int warp_in = threadIdx.x / 32 % 2 * 32;
    const int warp_out = threadIdx.x / 64 * 32 * slabs;
    float sums[2 * slabs][4][4] = {};
    const auto compute = [&](int, const char *buffer) {
        const uint32_t base = mma::shared_address(buffer);
#pragma unroll
        for (int image = 0; image < step_images; image += 16) {
            uint32_t b[2][4];
#pragma unroll
            for (int j = 0; j < 2; j++) {
                mma::load_matrices_transposed(
                    b[j], base + slabs * slab_bytes +
                              swizzled<128>(image + lane % 16, warp_in / 8 + 2 * j + lane / 16));
            }
#pragma unroll
            for (int i = 0; i < 2 * slabs; i++) {
                uint32_t a[4];
                mma::load_matrices_transposed(
                    a, base + warp_out / 64 * slab_bytes +
                           swizzled<128>(image + lane / 16 * 8 + lane % 8,
                                         warp_out % 64 / 8 + 2 * i + lane / 8 % 2));
#pragma unroll
                for (int j = 0; j < 4; j++) {
                    mma::multiply<ampere>(sums[i][j], a, b[j / 2][j % 2 * 2],
                                          b[j / 2][j % 2 * 2 + 1]);
                }
            }
        }
    };
    mma::run_pipeline<ampere, sum_depth>(buffers, (slabs + 1) * slab_bytes, walk.steps, load,
                                         compute);

    float *partial = job.partials + blockIdx.y * bands.elements();
#pragma unroll
    for (int i = 0; i < 4 * slabs; i++) {
#pragma unroll
        for (int j = 0; j < 4; j++) {
            const int out = first_out + warp_out + 8 * i + lane / 4;
            const int in = first_in + warp_in + 8 * j + lane % 4 * 2;
            const float *pair = &sums[i / 2][j][i % 2 * 2];
            if (out < bands.row_pitch && in < bands.band) {
                *reinterpret_cast<float2 *>(partial + bands.index(tap, out, in)) = {pair[0],
                                                                                    pair[1]};
            }
        }
    }
}

constexpr int add_threads = 512;

// A column of the block takes one weight, and its rows share out the splits.
__global__ void __launch_bounds__(add_threads)
    add_bands(ParamGrad out, const __grid_constant__ GradientJob job, const Range *range) {
    await_inputs();
    __shared__ float shares[add_threads];
    const Bands &bands = job.bands;
    const unsigned group_depth = bands.depth / bands.groups;
    const unsigned i = element_index();
    const int row = i / group_depth / bands.taps;
    float total = 0;
    if (row < bands.rows) {
        const int depth = row / (bands.rows / bands.groups) * group_depth + i % group_depth;
        const float *first =
            job.partials + bands.index(i / group_depth % bands.taps, row,
                                       depth - bands.first_depth(row / bands.tile * bands.tile));
#pragma unroll 8
        for (int split = threadIdx.y; split < job.splits; split += blockDim.y) {
            total += __ldcs(first + split * bands.elements());
        }
    }
    shares[threadIdx.y * blockDim.x + threadIdx.x] = total;
    __syncthreads();
    if (threadIdx.y == 0 && row < bands.rows) {
        for (int share = 1; share < blockDim.y; share++) {
            total += shares[share * blockDim.x + threadIdx.x];
        }
        out.set(i, unscale(range) * total);
    }
}

template <bool ampere>
void sum_splits(ablate_device *device, Queue &queue, GradientJob &job) {
    const Bands &bands = job.bands;
    const int sms = device->properties.multiProcessorCount;
    const auto split = [&](int wanted, int images, int least_steps) {
        const int steps = job.grad.pixels() * ceil_div(job.grad.batch, images);
        job.splits = std::clamp(wanted, 1, ceil_div(steps, least_steps));
        job.partials = static_cast<float *>(
            scratch(device, queue, sizeof(float) * job.splits * bands.elements()));
    };
    if (bands.groups > 1 || std::min(job.in.pitch, job.grad.pitch) <= 32) {
        const int chunks = bands.band / bands.chunk, tiles = bands.row_pitch / bands.tile;
        split(12 * sms / (bands.taps * chunks * tiles), 16, 16);
        const auto kernel =
            bands.tile == 16
                ? (bands.chunk == 16 ? sum_direct<ampere, 16, 16> : sum_direct<ampere, 16, 32>)
                : (bands.chunk == 16 ? sum_direct<ampere, 32, 16> : sum_direct<ampere, 32, 32>);
        launch(device, queue, kernel,
               {dim3(ceil_div(bands.taps * job.splits, sum_warps), chunks, tiles), 32 * sum_warps},
               job);
        return;
    }
    const int slabs = round_up(bands.row_pitch, 128) == round_up(bands.row_pitch, 64) ? 2 : 1;
    const int tiles = bands.taps * ceil_div(bands.band, 64) * ceil_div(bands.row_pitch, 64 * slabs);
    split(3 * sms / tiles, step_images, 16);
    launch(device, queue, slabs == 2 ? sum_tiled<ampere, 2> : sum_tiled<ampere, 1>,
           {dim3(tiles, job.splits), 32 * sum_warps,
            size_t{mma::buffer_count<ampere, sum_depth>} * (slabs + 1) * slab_bytes},
           job);
}

} // namespace

void filter_gradient(ablate_device *device, Queue &queue, ParamGrad out, const Window &window,
                     const Map &in, const ConvGradient &grad) {
    GradientJob job = {in, grad.map, window, Bands(window, grad.map, in)};
    (device->path == KernelPath::general ? sum_splits<false> : sum_splits<true>)(device, queue,
                                                                                 job);
    const int sharers = job.splits > 64 ? 16 : job.splits > 16 ? 4 : 1;
    const dim3 block(add_threads / sharers, sharers);
    const int weights = job.bands.rows * job.bands.taps * (job.bands.depth / job.bands.groups);
    launch(device, queue, add_bands, {dim3(ceil_div(weights, block.x)), block}, out, job,
           grad.range);
}

} // namespace window
