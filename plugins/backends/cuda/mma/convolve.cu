// Implicit-GEMM convolution on mma.sync, for every GPU but Hopper.
//
// A tile is 64 channels x up to 256 "columns": one row of pixels (two when pooling) x some images.
// A step brings 32 channels of one input row, with a pixel more on each side, and serves all three
// dx from that copy. Each of four warps takes 64 columns. Rows of padding and outputs that pooling
// drops are never computed. The issue rate of mma.sync and ldmatrix bounds it.
#include "convnet/passes.cuh"
#include "mma/ptx.cuh"

#include <algorithm>

namespace mma {
namespace {

constexpr int warps = 4;
constexpr int threads = 32 * warps;
constexpr int tile_channels = PackedFilters::tile_rows;
constexpr int most_columns = 64 * warps;
constexpr int most_inputs = 320; // pixels x images in a step
constexpr int buffer_bytes = PackedFilters::block_bytes + 64 * most_inputs;
constexpr int pieces_per_thread = 4 * most_inputs / threads;
static_assert(buffer_bytes >= most_columns * tile_channels * sizeof(half),
              "the results pass through one buffer");

struct Tiling {
    int rows, pixels, images; // `rows` is also the side of a pooling window
    int across;               // tiles in a row
    int count;
};

struct Tile {
    int channel_tile, left, top, first_image;

    __device__ Tile(const Convolution &job, const Tiling &tiling, int index) {
        channel_tile = index % job.filters.row_tiles;
        index /= job.filters.row_tiles;
        left = index % tiling.across * tiling.pixels;
        index /= tiling.across;
        top = index % job.out.height * tiling.rows;
        first_image = index / job.out.height * tiling.images;
    }
};

using Sums = float[4][8][4]; // [16 columns][8 channels][fragment]

template <bool ampere>
__device__ void accumulate(Sums &sums, char *buffers, const Convolution &job, const Tiling &tiling,
                           const Tile &tile) {
    const Map &in = job.in;
    const int lane = threadIdx.x % 32;
    const int row_inputs = (tiling.pixels + 2) * tiling.images;

    // What this thread copies at dy = 1, in rows of the map; negative where there is nothing.
    int sources[pieces_per_thread];
#pragma unroll
    for (int k = 0; k < pieces_per_thread; k++) {
        const int input = threadIdx.x / 4 + k * threads / 4;
        const int y = input / row_inputs;
        const int x = tile.left - 1 + input % row_inputs / tiling.images;
        const int image = tile.first_image + input % tiling.images;
        const bool exists = y < tiling.rows && x >= 0 && x < in.width && image < in.batch;
        sources[k] = exists ? ((tile.top + y) * in.width + x) * in.batch + image : -1;
    }
    int inputs[4]; // that this lane addresses at dx = 0
#pragma unroll
    for (int i = 0; i < 4; i++) {
        const int row_columns = tiling.pixels * tiling.images;
        const int column =
            (threadIdx.x / 32 * 64 + 16 * i + lane % 16) % (tiling.rows * row_columns);
        inputs[i] = column / row_columns * row_inputs + column % row_columns;
    }

    const int first_dy = tile.top + tiling.rows == 1 ? 1 : 0;
    const int last_dy = min(2, in.height - tile.top);
    const int chunks = job.filters.depth_chunks;
    const int map_row = in.width * in.batch;
    const auto load = [&](int step, char *buffer) {
        const int dy = first_dy + step / chunks;
        const char *filters = job.filters.block(tile.channel_tile, dy, step % chunks);
#pragma unroll
        for (int first = 0; first < PackedFilters::block_bytes; first += 16 * threads) {
            const int offset = first + 16 * threadIdx.x;
            copy_piece<ampere>(buffer + offset, filters + offset, true);
        }
        const int channel = step % chunks * PackedFilters::chunk_depth + threadIdx.x % 4 * 8;
#pragma unroll
        for (int k = 0; k < pieces_per_thread; k++) {
            const int source = sources[k] + (dy - 1) * map_row;
            const bool exists = sources[k] >= 0 && source >= 0 && source < in.height * map_row &&
                                channel < in.pitch;
            copy_piece<ampere>(buffer + PackedFilters::block_bytes +
                                   swizzled<64>(threadIdx.x / 4 + k * threads / 4, threadIdx.x % 4),
                               exists ? in.at(0, source, channel) : in.data, exists);
        }
    };
    const auto compute = [&](int, const char *buffer) {
        const uint32_t filters = shared_address(buffer);
        const uint32_t pixels = filters + PackedFilters::block_bytes;
#pragma unroll
        for (int slice = 0; slice < 6; slice++) {
            const int dx = slice / 2;
            const int piece = slice % 2 * 2;
            uint32_t a[4][4];
#pragma unroll
            for (int i = 0; i < 4; i++) {
                load_matrices(a[i], pixels + dx * tiling.images * 64 +
                                        swizzled<64>(inputs[i], piece + lane / 16));
            }
#pragma unroll
            for (int j = 0; j < 8; j += 2) {
                uint32_t b[4];
                load_matrices(
                    b, filters + dx * PackedFilters::tap_bytes +
                           swizzled<64>(8 * (j + lane / 16) + lane % 8, piece + lane / 8 % 2));
#pragma unroll
                for (int i = 0; i < 4; i++) {
                    multiply<ampere>(sums[i][j], a[i], b[0], b[1]);
                    multiply<ampere>(sums[i][j + 1], a[i], b[2], b[3]);
                }
            }
        }
    };
    run_pipeline<ampere>(buffers, buffer_bytes, (last_dy - first_dy + 1) * chunks, load, compute);
}

// Channels 2 pair and 2 pair + 1 of a column.
__device__ half2 &result(char *results, int column, int pair) {
    return *reinterpret_cast<half2 *>(results + swizzled<128>(column, pair / 4) + pair % 4 * 4);
}

__device__ void round_results(char *results, const Sums &sums, float factor) {
    const int lane = threadIdx.x % 32;
#pragma unroll
    for (int i = 0; i < 8; i++) {
#pragma unroll
        for (int j = 0; j < 8; j++) {
            const float *pair = &sums[i / 2][j][i % 2 * 2];
            result(results, threadIdx.x / 32 * 64 + 8 * i + lane / 4, 4 * j + lane % 4) =
                saturated(factor * pair[0], factor * pair[1]);
        }
    }
}

// A column's two channels or, when pooling, the maxima of the window that starts there. Each
// winner's position goes to its half of `choices`.
__device__ float2 read_window(uint32_t &choices, char *results, const Tiling &tiling, int column) {
    const int pair = threadIdx.x % 32;
    float2 best = __half22float2(result(results, column, pair));
    choices = 0;
    for (int position = 1; position < 4 && tiling.rows == 2; position++) {
        const int offset = (position / 2 * tiling.pixels + position % 2) * tiling.images;
        const float2 value = __half22float2(result(results, column + offset, pair));
        if (value.x > best.x) {
            best.x = value.x;
            choices = (choices & 0xffff0000U) | position;
        }
        if (value.y > best.y) {
            best.y = value.y;
            choices = (choices & 0x0000ffffU) | position << 16;
        }
    }
    return best;
}

// A lane takes two channels, and a warp one octet of images of one output pixel at a time.
template <Epilogue epilogue>
__device__ void finish_tile(char *results, const Convolution &job, const Tiling &tiling,
                            const Tile &tile, float addend_factor, float &peak) {
    const Map &out = job.out;
    const int channel = tile.channel_tile * tile_channels + threadIdx.x % 32 * 2;
    if (channel >= out.pitch) {
        return;
    }
    ChannelNorm norms[2] = {};
    if (epilogue != Epilogue::train) {
        norms[0] = job.norm.channel(channel);
        norms[1] = job.norm.channel(channel + 1);
    }
    const Activation &activation = job.norm.activation;
    ChannelSums sums[2];
    const int octets = tiling.images / 8;
    for (int item = threadIdx.x / 32; item < tiling.pixels / tiling.rows * octets; item += warps) {
        const int x = tile.left / tiling.rows + item / octets;
        const int image = tile.first_image + item % octets * 8;
        if (x >= out.width || image >= out.batch) {
            continue;
        }
        const int pixel = tile.top / tiling.rows * out.width + x;
        const int column = item / octets * tiling.rows * tiling.images + item % octets * 8;
        const int images = out.batch - image;
        const int64_t first = out.at(pixel, image, channel) - out.data;
        Halves<2> raws[8] = {}, addends[8] = {}, residuals[8] = {};
        const auto load = [&](Halves<2>(&pairs)[8], const half *map) {
#pragma unroll
            for (int k = 0; k < 8; k++) {
                if (epilogue == Epilogue::backward && map != nullptr && k < images) {
                    pairs[k] = Halves<2>::at(map + first + k * out.pitch);
                }
            }
        };
        load(raws, job.raw);
        load(addends, job.addend);
        load(residuals, job.residual);
        uint32_t octet_choices = 0;
#pragma unroll
        for (int k = 0; k < 8; k++) { // images past the batch are zeros, and add nothing
            uint32_t choices;
            float2 value = read_window(choices, results, tiling, column + k);
            octet_choices |= choices << 2 * k;
            if (epilogue == Epilogue::train) {
                sums[0].add(value.x, value.x);
                sums[1].add(value.y, value.y);
            } else if (epilogue == Epilogue::infer) {
                value = {activation.value(norms[0].biased(value.x)),
                         activation.value(norms[1].biased(value.y))};
            } else {
                const auto finish = [&](float product, int c) {
                    const float grad =
                        through_activation(fmaf(addend_factor, addends[k][c], product), raws[k][c],
                                           norms[c], activation, sums[c], 1, residuals[k][c]);
                    peak = fmaxf(peak, fabsf(grad));
                    return grad;
                };
                value = {finish(value.x, 0), finish(value.y, 1)};
            }
            if (k < images) {
                *reinterpret_cast<half2 *>(out.data + first + k * out.pitch) =
                    saturated(value.x, value.y);
            }
        }
        if (epilogue == Epilogue::train && job.pool) {
            *reinterpret_cast<uint32_t *>(
                job.choices + out.choice_index(pixel, image / 8, channel)) = octet_choices;
        }
    }
    for (int c = 0; c < 2 && epilogue != Epilogue::infer; c++) {
        job.sums.add(blockIdx.x * warps + threadIdx.x / 32, channel + c, sums[c]);
    }
}

template <bool ampere>
__global__ void __launch_bounds__(threads, 2)
    convolve_tiles(const __grid_constant__ Convolution job, const __grid_constant__ Tiling tiling) {
    extern __shared__ __align__(128) char buffers[];
    await_inputs();
    for (int c = threadIdx.x % 32 * 2; c < job.sums.pitch; c += tile_channels) {
        job.sums.set(blockIdx.x * warps + threadIdx.x / 32, c, {});
        job.sums.set(blockIdx.x * warps + threadIdx.x / 32, c + 1, {});
    }
    const float2 factors = job.begin_gradient();
    float peak = 0;
    for (int index = blockIdx.x; index < tiling.count; index += gridDim.x) {
        const Tile tile(job, tiling, index);
        Sums sums = {};
        accumulate<ampere>(sums, buffers, job, tiling, tile);
        round_results(buffers, sums, factors.x);
        __syncthreads();
        if (job.epilogue == Epilogue::train) {
            finish_tile<Epilogue::train>(buffers, job, tiling, tile, factors.y, peak);
        } else if (job.epilogue == Epilogue::infer) {
            finish_tile<Epilogue::infer>(buffers, job, tiling, tile, factors.y, peak);
        } else {
            finish_tile<Epilogue::backward>(buffers, job, tiling, tile, factors.y, peak);
        }
        __syncthreads();
    }
    job.end_gradient(factors, peak);
}

// All tiles cost the same, so the fewest win.
Tiling choose_tiling(const Convolution &job) {
    const int rows = job.pool ? 2 : 1;
    Tiling best = {};
    for (int pixels = rows; pixels <= std::min(rows * job.out.width, 32 / rows); pixels += rows) {
        const int images =
            std::min(most_columns / (rows * pixels), most_inputs / (rows * (pixels + 2))) / 8 * 8;
        const int across = ceil_div(rows * job.out.width, pixels);
        const int count =
            job.filters.row_tiles * across * job.out.height * ceil_div(job.out.batch, images);
        if (best.count == 0 || count <= best.count) {
            best = {rows, pixels, images, across, count};
        }
    }
    return best;
}

} // namespace

int convolve(ablate_device *device, const Convolution &job) {
    const Tiling tiling = choose_tiling(job);
    const int blocks = std::min({tiling.count, 2 * device->properties.multiProcessorCount,
                                 PartialSums::most_slots / warps});
    if (device->path == KernelPath::ampere) {
        launch(device, device->main, convolve_tiles<true>,
               {dim3(blocks), threads, buffer_count<true> * buffer_bytes}, job, tiling);
    } else {
        launch(device, device->main, convolve_tiles<false>,
               {dim3(blocks), threads, buffer_count<false> * buffer_bytes}, job, tiling);
    }
    return blocks * warps;
}

} // namespace mma
