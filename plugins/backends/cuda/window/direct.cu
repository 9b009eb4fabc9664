// Narrow and grouped convolutions, without shared memory.
//
// A warp takes 16 images x a few pixels of a row x 16 or 32 channels. The order of a product's
// depth is free, so a lane's part of a fragment can be adjacent channels, in one load. The filters
// are dealt out so that its results are adjacent too. Neighbouring taps meet in L1. Latency bounds
// small maps, and L1 large ones.
#include "mma/ptx.cuh"
#include "window/epilogue.cuh"

#include <algorithm>

namespace window {
namespace {

constexpr int direct_threads = 256;

template <int tile>
constexpr int run_pixels = tile == 16 ? 4 : 2;

template <int span>
__device__ Halves<span> load_cached(const half *address, bool exists) {
    Halves<span> halves = {};
    if constexpr (span == 8) {
        const uint4 words = exists ? __ldg(reinterpret_cast<const uint4 *>(address)) : uint4{};
        halves = {{words.x, words.y, words.z, words.w}};
    } else {
        const uint2 words = exists ? __ldg(reinterpret_cast<const uint2 *>(address)) : uint2{};
        halves = {{words.x, words.y}};
    }
    return halves;
}

// Grid: blocks that stride over the runs x tiles of channels.
template <bool ampere, int tile, int chunk>
__global__ void __launch_bounds__(direct_threads, 2)
    convolve_runs(const __grid_constant__ Job job) {
    await_inputs();
    constexpr int pixels = run_pixels<tile>;
    constexpr int span = tile / 4, depth_span = chunk / 4;
    const Map &in = job.conv.in, &out = job.conv.out;
    const Bands &bands = job.filters.bands;
    const int line = threadIdx.x % 32 / 4; // an image, or a filter
    const int quarter = threadIdx.x % 4;
    const int first_row = blockIdx.y * tile;
    const int chunks = bands.chunks(first_row);
    const half *inputs = in.data + bands.first_depth(first_row) + quarter * depth_span;
    const half *filters = job.filters.data + bands.index(0, first_row + line / 2 * span + line % 2,
                                                         quarter * depth_span);
    const int64_t pixel_elements = int64_t{in.batch} * in.pitch;
    RowEpilogue<span> epilogue(job.conv, first_row + quarter * span);

    const int runs = job.runs(pixels);
    const int items = runs * out.height * ceil_div(out.batch, 16);
    for (int item = element_index() / 32; item < items; item += gridDim.x * direct_threads / 32) {
        const int left = job.run_start(item % runs, pixels);
        const int y = item / runs % out.height;
        const int image = item / runs / out.height * 16 + line;
        const Taps across(job.window, job.filters.transposed, left);
        Taps down(job.window, job.filters.transposed, y);
        down.clip(in.height);

        float sums[pixels][span / 2][4] = {};
        for (int step = 0; step < down.count * chunks; step++) {
            const int ky = chunks == 1 ? step : step / chunks;
            const int depth = (step - ky * chunks) * chunk;
            const half *row = inputs + depth + int64_t{image} * in.pitch +
                              (down.source + ky * down.direction) * in.width * pixel_elements;
            const int first_tap = (down.first + ky * down.step) * job.window.side + across.first;
#pragma unroll 3
            for (int kx = 0; kx < across.count; kx++) {
                const half *tap = filters + bands.index(first_tap + kx * across.step, 0, depth);
                Halves<depth_span> b[span / 2];
#pragma unroll
                for (int j = 0; j < span / 2; j++) {
                    b[j] = load_cached<depth_span>(tap + 2 * j * bands.band, true);
                }
#pragma unroll
                for (int p = 0; p < pixels; p++) {
                    const int x = across.source + kx * across.direction + p * job.advance();
                    const bool inside = x >= 0 && x < in.width;
                    const half *from = row + x * pixel_elements;
                    const auto upper = load_cached<depth_span>(from, inside && image < in.batch);
                    const auto lower = load_cached<depth_span>(from + 8 * in.pitch,
                                                               inside && image + 8 < in.batch);
#pragma unroll
                    for (int k = 0; k < depth_span / 2; k += 2) {
                        const uint32_t a[4] = {upper.words[k], lower.words[k], upper.words[k + 1],
                                               lower.words[k + 1]};
#pragma unroll
                        for (int j = 0; j < span / 2; j++) {
                            mma::multiply<ampere>(sums[p][j], a, b[j].words[k], b[j].words[k + 1]);
                        }
                    }
                }
            }
        }

        epilogue.load_norms();
        const auto x_of = [&](int i) { return left + i / 2 * job.spacing(); };
        const auto exists = [&](int i) {
            return x_of(i) < out.width && image + i % 2 * 8 < out.batch;
        };
        const auto row_of = [&](int i) {
            return (y * out.width + x_of(i)) * out.batch + image + i % 2 * 8;
        };
#pragma unroll
        for (int first = 0; first < 2 * pixels; first += pixels) {
            typename RowEpilogue<span>::Inputs fetched[pixels];
#pragma unroll
            for (int i = first; i < first + pixels; i++) {
                fetched[i - first] = epilogue.fetch(row_of(i), exists(i));
            }
#pragma unroll
            for (int i = first; i < first + pixels; i++) {
                float values[span];
#pragma unroll
                for (int c = 0; c < span; c++) {
                    values[c] = epilogue.factor() * sums[i / 2][c / 2][i % 2 * 2 + c % 2];
                }
                if (exists(i)) {
                    epilogue.store(row_of(i), values, fetched[i - first]);
                }
            }
        }
    }
    __shared__ float2 shared[direct_threads / 32 * tile];
    epilogue.template finish<direct_threads, 4>(shared);
}

template <int tile, int chunk>
int launch_runs(ablate_device *device, const Job &job) {
    const Map &out = job.conv.out;
    const int items = job.runs(run_pixels<tile>) * out.height * ceil_div(out.batch, 16);
    const int tiles = out.pitch / tile;
    const int blocks = std::clamp(2 * device->properties.multiProcessorCount / tiles, 1,
                                  ceil_div(items, direct_threads / 32));
    launch(device, device->main,
           device->path == KernelPath::general ? convolve_runs<false, tile, chunk>
                                               : convolve_runs<true, tile, chunk>,
           {dim3(blocks, tiles), direct_threads}, job);
    return blocks;
}

} // namespace

int convolve_direct(ablate_device *device, const Job &job) {
    const Bands &bands = job.filters.bands;
    if (bands.tile == 16) {
        return (bands.chunk == 16 ? launch_runs<16, 16> : launch_runs<16, 32>)(device, job);
    }
    return (bands.chunk == 16 ? launch_runs<32, 16> : launch_runs<32, 32>)(device, job);
}

} // namespace window
