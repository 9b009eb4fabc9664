// The filter gradient on mma.sync, for every GPU but Hopper.
//
// A block sums 64 filters x 32 or 64 input channels x the three dx of one dy over its split's
// strips. A step brings one row of a strip: the gradient, and the input with a pixel more on each
// side. One pixel's 16 images are the depth of a product. Taps in the padding are skipped. The
// issue rate of mma.sync and ldmatrix bounds it.
#include "convnet/passes.cuh"
#include "mma/ptx.cuh"

namespace mma {
namespace {

constexpr int threads = 128;
constexpr int images = FilterGradient::strip_images;
constexpr int grad_bytes = FilterGradient::most_strip_pixels * images * 128;

template <int tile_in>
constexpr int buffer_bytes = grad_bytes +
                             (FilterGradient::most_strip_pixels + 2) * images * 2 * tile_in;

// Copies [pixels][16 images][channels] from row y of a map.
template <bool ampere, int channels>
__device__ void load_row(char *to, const Map &map, int y, int left, int pixels, int first_image,
                         int first_channel) {
    constexpr int pieces = channels / 8;
    const int piece = threadIdx.x % pieces;
    const int channel = first_channel + 8 * piece;
    const int image = first_image + threadIdx.x / pieces % images;
#pragma unroll 5
    for (int row = threadIdx.x / pieces; row < pixels * images; row += threads / pieces) {
        const int x = left + row / images;
        const bool exists = x >= 0 && x < map.width && image < map.batch && channel < map.pitch;
        copy_piece<ampere>(to + swizzled<2 * channels>(row, piece),
                           exists ? map.at(y * map.width + x, image, channel) : map.data, exists);
    }
}

// Grid: (dy, input tile, filter tile) x splits. A warp takes 16 input channels.
template <bool ampere, int tile_in>
__global__ void __launch_bounds__(threads, filter_blocks_per_sm)
    sum_strips(const __grid_constant__ FilterGradient job) {
    extern __shared__ __align__(128) char buffers[];
    await_inputs();
    constexpr int warps_across = tile_in / 16;
    constexpr int fragments = warps_across; // of 16 filters, for each warp
    const int lane = threadIdx.x % 32;
    const int warp_in = threadIdx.x / 32 % warps_across * 16;
    const int warp_out = threadIdx.x / 32 / warps_across * fragments * 16;
    const int dy = blockIdx.x % 3;
    const int first_in = blockIdx.x / 3 % job.in_tiles * tile_in;
    const int first_out = blockIdx.x / 3 / job.in_tiles * FilterGradient::tile_out;

    const int top = dy == 0 ? 1 : 0;
    const int rows = min(job.grad.height, job.in.height + 1 - dy) - top;
    const int first_strip = job.first_strip(blockIdx.y);
    const auto left_of = [&](int step) {
        return (first_strip + step / rows) % job.strips_across * job.strip_pixels;
    };
    const auto load = [&](int step, char *buffer) {
        const int y = top + step % rows;
        const int image = (first_strip + step / rows) / job.strips_across * images;
        load_row<ampere, FilterGradient::tile_out>(buffer, job.grad, y, left_of(step),
                                                   job.strip_pixels, image, first_out);
        load_row<ampere, tile_in>(buffer + grad_bytes, job.in, y + dy - 1, left_of(step) - 1,
                                  job.strip_pixels + 2, image, first_in);
    };

    float sums[3][fragments][2][4] = {};
    const auto compute = [&](int step, const char *buffer) {
        const uint32_t grads = shared_address(buffer);
        const int left = left_of(step);
        for (int x = 0; x < min(job.strip_pixels, job.grad.width - left); x++) {
            uint32_t a[fragments][4];
#pragma unroll
            for (int i = 0; i < fragments; i++) {
                load_matrices_transposed(a[i],
                                         grads + x * images * 128 +
                                             swizzled<128>(lane / 16 * 8 + lane % 8,
                                                           warp_out / 8 + 2 * i + lane / 8 % 2));
            }
#pragma unroll
            for (int dx = 0; dx < 3; dx++) {
                if (left + x + dx == 0 || left + x + dx > job.in.width) {
                    continue;
                }
                uint32_t b[4];
                load_matrices_transposed(
                    b, grads + grad_bytes + (x + dx) * images * 2 * tile_in +
                           swizzled<2 * tile_in>(lane % 16, warp_in / 8 + lane / 16));
#pragma unroll
                for (int i = 0; i < fragments; i++) {
                    multiply<ampere>(sums[dx][i][0], a[i], b[0], b[1]);
                    multiply<ampere>(sums[dx][i][1], a[i], b[2], b[3]);
                }
            }
        }
    };
    run_pipeline<ampere>(buffers, buffer_bytes<tile_in>,
                         (job.first_strip(blockIdx.y + 1) - first_strip) * rows, load, compute);

#pragma unroll
    for (int dx = 0; dx < 3; dx++) {
#pragma unroll
        for (int i = 0; i < 2 * fragments; i++) {
#pragma unroll
            for (int j = 0; j < 2; j++) {
                const float *pair = &sums[dx][i / 2][j][i % 2 * 2];
                *reinterpret_cast<float2 *>(
                    job.partial(blockIdx.y, first_out + warp_out + 8 * i + lane / 4, 3 * dy + dx,
                                first_in + warp_in + 8 * j + lane % 4 * 2)) = {pair[0], pair[1]};
            }
        }
    }
}

template <bool ampere, int tile_in>
void run(ablate_device *device, const Queue &queue, const FilterGradient &job) {
    launch(device, queue, sum_strips<ampere, tile_in>,
           {dim3(filter_blocks_per_tile * job.in_tiles * job.out_tiles, job.splits), threads,
            buffer_count<ampere> * buffer_bytes<tile_in>},
           job);
}

} // namespace

void filter_gradient(ablate_device *device, const Queue &queue, const FilterGradient &job) {
    const bool is_narrow = job.tile_in == 32;
    if (device->path == KernelPath::ampere) {
        (is_narrow ? run<true, 32> : run<true, 64>)(device, queue, job);
    } else {
        (is_narrow ? run<false, 32> : run<false, 64>)(device, queue, job);
    }
}

} // namespace mma
