// Into and out of the opaque layouts.
#include "convnet/fp8.cuh"
#include "families.cuh"
#include "range.cuh"

#include <algorithm>

namespace {

// Index i of [pixel][rows][pitch], where a row is an image or an octet.
struct Place {
    int pixel, row, channel;

    __device__ Place(const Map &map, int rows, int64_t i)
        : pixel(i / map.pitch / rows), row(i / map.pitch % rows), channel(i % map.pitch) {}

    __device__ int64_t in_tensor(const Map &map, int image) const {
        return map.tensor_index(pixel, image, channel);
    }
};

__global__ void convert_map(Map map, float *values, bool importing) {
    await_inputs();
    const int64_t i = element_index();
    if (i >= map.elements()) {
        return;
    }
    const Place place(map, map.batch, i);
    const bool is_padding = place.channel >= map.channels;
    if (importing) {
        map.data[i] = is_padding ? 0 : values[place.in_tensor(map, place.row)];
    } else if (!is_padding) {
        values[place.in_tensor(map, place.row)] = map.data[i];
    }
}

__global__ void convert_choices(uint16_t *choices, Map map, float *values, bool importing) {
    await_inputs();
    const int64_t i = element_index();
    if (i >= map.choice_index(map.pixels(), 0, 0)) {
        return;
    }
    const Place place(map, map.octets(), i);
    unsigned word = importing ? 0 : choices[i];
    for (int k = 0; k < 8 && 8 * place.row + k < map.batch && place.channel < map.channels; k++) {
        float &value = values[place.in_tensor(map, 8 * place.row + k)];
        if (importing) {
            word |= static_cast<unsigned>(value) << 2 * k;
        } else {
            value = word >> 2 * k & 3;
        }
    }
    if (importing) {
        choices[i] = word;
    }
}

void convert(ablate_device *device, const void *memory, ablate_tensor values, bool importing) {
    const Map map = map_like(memory, values);
    launch(device, device->main, convert_map, over_elements(map.elements()), map, floats(values),
           importing);
}

void convert(ablate_device *device, uint16_t *choices, ablate_tensor values, bool importing) {
    const Map map = map_like(nullptr, values);
    launch(device, device->main, convert_choices,
           over_elements(map.choice_index(map.pixels(), 0, 0)), choices, map, floats(values),
           importing);
}

struct Packing {
    static constexpr int capacity = 16;
    struct Layer {
        const float *filters;
        int out, in;
        bool rounded, in_bytes; // to fp8
        PackedFilters forward, backward;
    } layers[capacity];
};

constexpr int pack_side = PackedFilters::chunk_depth;

// Stores one dy of 32 rows x 32 deep; `element(row, dx, depth)` supplies them.
template <typename Element>
__device__ void store_packed(const PackedFilters &packed, bool in_bytes, int first_row, int dy,
                             int first_depth, Element element) {
    const int depth_chunk = first_depth / (in_bytes ? 2 * pack_side : pack_side);
    if (depth_chunk >= packed.depth_chunks) {
        return;
    }
    const int piece = threadIdx.x % 4;
    const int row = threadIdx.x / 4 % pack_side;
    const int dx = threadIdx.x / (4 * pack_side);
    alignas(16) half values[8];
    for (int k = 0; k < 8; k++) {
        values[k] = element(row, dx, 8 * piece + k);
    }
    char *tap = packed.block(first_row / PackedFilters::tile_rows, dy, depth_chunk) +
                dx * PackedFilters::tap_bytes;
    const int tile_row = first_row % PackedFilters::tile_rows + row;
    if (!in_bytes) {
        *reinterpret_cast<uint4 *>(tap + swizzled<64>(tile_row, piece)) =
            *reinterpret_cast<const uint4 *>(values);
        return;
    }
    const auto pair = [&](int k) {
        const float scale = ablate_fp8_scale(ABLATE_FP8_WEIGHTS);
        return encode_fp8({scale * __half2float(values[k]), scale * __half2float(values[k + 1])},
                          ABLATE_FP8_WEIGHTS);
    };
    const int byte = first_depth % (2 * pack_side) + 8 * piece;
    *reinterpret_cast<uint2 *>(tap + swizzled<64>(tile_row, byte / 16) +
                               byte % 16) = {pair(0) | pair(2) << 16, pair(4) | pair(6) << 16};
}

// A block turns 32 x 32 filters of one dy into both packed forms. Grid: squares x dy x layers.
__global__ void pack_squares(const __grid_constant__ Packing packing) {
    await_inputs();
    const Packing::Layer &layer = packing.layers[blockIdx.z];
    const int squares_across = 2 * layer.backward.row_tiles;
    const int first_out = blockIdx.x / squares_across * pack_side;
    const int first_in = blockIdx.x % squares_across * pack_side;
    const int dy = blockIdx.y;
    if (first_out >= layer.forward.row_tiles * PackedFilters::tile_rows) {
        return;
    }
    __shared__ half square[3][pack_side][pack_side + 2];
    const int in = threadIdx.x % pack_side;
    const int dx = threadIdx.x / (4 * pack_side);
#pragma unroll
    for (int k = 0; k < pack_side; k += 4) {
        const int out = k + threadIdx.x / pack_side % 4;
        const bool inside = first_out + out < layer.out && first_in + in < layer.in;
        const int64_t tap = int64_t{first_out + out} * 9 + 3 * dy + dx;
        const float value = inside ? layer.filters[tap * layer.in + first_in + in] : 0;
        square[dx][out][in] =
            saturated(layer.rounded ? ablate_fp8_round(value, ABLATE_FP8_WEIGHTS) : value);
    }
    __syncthreads();
    store_packed(layer.forward, layer.in_bytes, first_out, dy, first_in,
                 [&](int row, int tap, int depth) { return square[tap][row][depth]; });
    store_packed(layer.backward, layer.in_bytes, first_in, 2 - dy, first_out,
                 [&](int row, int tap, int depth) { return square[2 - tap][depth][row]; });
}

} // namespace

size_t map_bytes(ablate_device *, ablate_map_shape shape) {
    return 2 * Fp8Map{Map(nullptr, shape)}.copy_bytes(); // no fewer than fp16 needs
}

size_t choices_bytes(ablate_device *, ablate_map_shape shape) {
    const Map map(nullptr, shape);
    return sizeof(uint16_t) * map.choice_index(map.pixels(), 0, 0);
}

size_t packed_bytes(ablate_device *, int32_t in_channels, int32_t channels) {
    return PackedFilters(nullptr, channels, in_channels).bytes() +
           PackedFilters(nullptr, in_channels, channels).bytes();
}

void map_import(ablate_device *device, void *map, ablate_tensor values) {
    convert(device, map, values, true);
}

void map_export(ablate_device *device, ablate_tensor values, const void *map) {
    convert(device, map, values, false);
}

void choices_import(ablate_device *device, void *choices, ablate_tensor values) {
    convert(device, static_cast<uint16_t *>(choices), values, true);
}

void choices_export(ablate_device *device, ablate_tensor values, const void *choices) {
    convert(device, static_cast<uint16_t *>(const_cast<void *>(choices)), values, false);
}

void pack_filters(ablate_device *device, std::span<const Filters> layers) {
    for (size_t first = 0; first < layers.size(); first += Packing::capacity) {
        const auto taken =
            static_cast<unsigned>(std::min<size_t>(layers.size() - first, Packing::capacity));
        Packing packing = {};
        int most_squares = 0;
        for (unsigned i = 0; i < taken; i++) {
            const Filters &layer = layers[first + i];
            Packing::Layer &entry = packing.layers[i];
            entry = {layer.weights,  layer.out,       layer.in,        layer.rounded,
                     layer.in_bytes, layer.forward(), layer.backward()};
            most_squares =
                std::max(most_squares, 4 * entry.forward.row_tiles * entry.backward.row_tiles);
        }
        launch(device, device->main, pack_squares,
               {dim3(most_squares, 3, taken), 3 * 4 * pack_side}, packing);
    }
}
