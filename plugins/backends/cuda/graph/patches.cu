// The images as patches, for a first convolution. A block gathers the pixels under a tile of
// outputs of 8 images into shared memory, a warp for each image, and copies them out in the
// filters' order. Writing bounds it.
#include "graph/convolver.cuh"
#include "views.cuh"

namespace graph {
namespace {

constexpr int tile_images = 8;
constexpr int most_tile_bytes = 40 << 10;

struct PatchJob {
    ImageBatch images;
    Map out;
    window::Window window;
    int rows, columns; // of a tile's outputs

    __host__ __device__ int span(int outputs) const {
        return (outputs - 1) * window.stride + window.side;
    }
    // In halves; odd in words, so that the images lie in different banks.
    __host__ __device__ int image_pitch() const {
        return round_up(span(rows) * span(columns) * images.channels, 4) + 2;
    }
};

// Grid: blocks of images x tiles down x tiles across.
__global__ void __launch_bounds__(32 * tile_images)
    cut_patches(const __grid_constant__ PatchJob job) {
    extern __shared__ __align__(16) char memory[];
    const Map &out = job.out;
    auto *offsets = reinterpret_cast<short *>(memory); // of each of a patch's channels; -1: padding
    half *tile = reinterpret_cast<half *>(offsets + out.pitch);
    const int channels = job.images.channels, width = job.span(job.columns);
    const int run = job.window.side * channels;
    for (int c = threadIdx.x; c < out.pitch; c += blockDim.x) {
        offsets[c] = c < out.channels ? c / run * width * channels + c % run : -1;
    }
    await_inputs();

    const int top = blockIdx.y * job.rows, left = blockIdx.z * job.columns;
    const int own_image = min(blockIdx.x * tile_images + threadIdx.x / 32, out.batch - 1);
    for (int first = 0; first < channels; first += 4) {
        const ViewReader<4> reader(job.images, own_image, first);
#pragma unroll 4
        for (int i = threadIdx.x % 32; i < job.span(job.rows) * width; i += 32) {
            const int y = top * job.window.stride - job.window.padding + i / width;
            const int x = left * job.window.stride - job.window.padding + i % width;
            const bool inside = y >= 0 && y < job.images.height && x >= 0 && x < job.images.width;
            const auto pixel = reader.at(inside ? y : 0, inside ? x : 0);
            for (int c = 0; c < 4 && first + c < channels; c++) {
                tile[threadIdx.x / 32 * job.image_pitch() + i * channels + first + c] =
                    saturated(inside ? pixel.channel[c] : 0);
            }
        }
    }
    __syncthreads();

    const int columns = min(job.columns, out.width - left), rows = min(job.rows, out.height - top);
    const int image = threadIdx.x / 4 % tile_images;
    for (int channel = threadIdx.x % 4 * 8;
         channel < out.pitch && blockIdx.x * tile_images + image < out.batch; channel += 32) {
        int own[8];
        for (int k = 0; k < 8; k++) {
            own[k] = offsets[channel + k];
        }
        for (int y = 0; y < rows; y++) {
            for (int x = threadIdx.x / 32; x < columns; x += tile_images) {
                const half *corner = tile + image * job.image_pitch() +
                                     (y * width + x) * job.window.stride * channels;
                Halves<8> octet;
                for (int k = 0; k < 8; k += 2) {
                    const auto at = [&](int offset) {
                        return offset >= 0 ? corner[offset] : half{};
                    };
                    octet.words[k / 2] = as_bits({at(own[k]), at(own[k + 1])});
                }
                octet.store(out.at((top + y) * out.width + left + x,
                                   blockIdx.x * tile_images + image, channel));
            }
        }
    }
}

} // namespace

void gather_patches(ablate_device *device, const Map &out, const ablate_image_batch &images,
                    const window::Window &window) {
    PatchJob job = {describe_batch(images), out, window, std::min(out.height, 4),
                    std::min(out.width, 32)};
    const auto bytes = [&] { return sizeof(half) * (out.pitch + tile_images * job.image_pitch()); };
    while (bytes() > most_tile_bytes && job.rows * job.columns > 1) {
        int &longer = job.rows > 1 ? job.rows : job.columns;
        longer = ceil_div(longer, 2);
    }
    const dim3 grid(ceil_div(out.batch, tile_images), ceil_div(out.height, job.rows),
                    ceil_div(out.width, job.columns));
    launch(device, device->main, cut_patches, {grid, 32 * tile_images, bytes()}, job);
}

} // namespace graph
