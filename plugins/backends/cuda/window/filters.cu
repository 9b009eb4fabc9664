// The fp16 copies of filters, in bands.
#include "window/window.cuh"

#include <algorithm>

namespace window {
namespace {

struct TapPacking {
    static constexpr int capacity = 48;
    TapFilters layers[capacity];
};

// A block turns 32 rows x 32 deep of one tap, reading along the input's channels either way.
// Grid: squares, which it strides over, x layers.
__global__ void __launch_bounds__(256) pack_bands(const __grid_constant__ TapPacking packing) {
    await_inputs();
    const TapFilters &layer = packing.layers[blockIdx.y];
    const Bands &bands = layer.bands;
    const int group_rows = bands.rows / bands.groups;
    const int group_depth = bands.depth / bands.groups;
    const int across = ceil_div(bands.band, 32);
    const int down = ceil_div(bands.row_pitch, 32);
    __shared__ __align__(4) half square[32][34];
    for (int index = blockIdx.x; index < bands.taps * down * across; index += gridDim.x) {
        const int first_in_band = index % across * 32;
        const int first_row = index / across % down * 32;
        const int tap = index / across / down;
        const int first_depth =
            bands.first_depth(first_row / bands.tile * bands.tile) + first_in_band;
#pragma unroll
        for (int k = threadIdx.y; k < 32; k += 8) {
            const int row = first_row + (layer.transposed ? threadIdx.x : k);
            const int depth = first_depth + (layer.transposed ? k : threadIdx.x);
            const int group = bands.groups > 1 ? row / group_rows : 0;
            const int in_group = depth - group * group_depth;
            const bool exists = row < bands.rows && in_group >= 0 && in_group < group_depth;
            const int64_t source =
                layer.transposed
                    ? (int64_t{depth} * bands.taps + tap) * group_rows + row - group * group_rows
                    : (int64_t{row} * bands.taps + tap) * group_depth + in_group;
            square[row - first_row][depth - first_depth] =
                saturated(exists ? layer.weights[source] : 0);
        }
        __syncthreads();
        const int own_row = threadIdx.y * 4 + threadIdx.x / 8, own_depth = threadIdx.x % 8 * 4;
        const int row = first_row + own_row;
        if (row < bands.row_pitch && first_in_band + own_depth < bands.band) {
            const int side = bands.window.side;
            const int64_t place = bands.kernel != Kernel::hopper
                                      ? bands.index(tap, row, first_in_band + own_depth)
                                      : bands.block(row / 64, tap / side, first_in_band / 32) +
                                            bands.column_place(tap % side) * 64 * 32 +
                                            swizzled<64>(row % 64, own_depth / 8) / 2 +
                                            own_depth % 8;
            const auto *words = reinterpret_cast<const uint32_t *>(&square[own_row][own_depth]);
            *reinterpret_cast<uint2 *>(layer.data + place) = {words[0], words[1]};
        }
        __syncthreads();
    }
}

} // namespace

Bands::Bands(Kernel kernel, const Window &window, const Map &yielded, const Map &summed)
    : kernel(kernel), window(window), taps(window.side * window.side), groups(window.groups),
      rows(yielded.channels), depth(summed.channels),
      tile(kernel == Kernel::narrow ? std::min(yielded.pitch, 32) : 64),
      chunk(kernel == Kernel::narrow ? std::min(summed.pitch, 32) : 32), band(0) {
    row_pitch = round_up(yielded.pitch, tile);
    for (int first_row = 0; first_row < row_pitch; first_row += tile) {
        band = std::max(band, chunk * chunks(first_row));
    }
}

void pack(ablate_device *device, std::span<const TapFilters> layers) {
    for (size_t first = 0; first < layers.size(); first += TapPacking::capacity) {
        const auto taken =
            static_cast<unsigned>(std::min<size_t>(layers.size() - first, TapPacking::capacity));
        TapPacking packing = {};
        int64_t most = 0;
        for (unsigned i = 0; i < taken; i++) {
            const Bands &bands = (packing.layers[i] = layers[first + i]).bands;
            most = std::max(most, int64_t{bands.taps} * ceil_div(bands.row_pitch, 32) *
                                      ceil_div(bands.band, 32));
        }
        launch(device, device->main, pack_bands,
               {dim3(std::min<int64_t>(most, 512), taken), dim3(32, 8)}, packing);
    }
}

} // namespace window
