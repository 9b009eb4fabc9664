// How maps and filters lie in memory, on every kernel path.
#pragma once

#include "device.cuh"

#include <ablate/ops/convnet.h>

#include <cuda_fp16.h>

#include <span>

// fp16 [height][width][batch][pitch]. Each pixel is a matrix of images x channels, so a convolution
// is a sum of plain products, and a tap is an offset of whole rows. Channels are padded with
// zeros to a multiple of 32, which lets the same kernels serve every width. TMA could supply those
// zeros, but takes twice as long over a row that it has to fill up. The kernels for any window
// also take a pitch of 16.
struct Map {
    half *data;
    int batch, height, width, channels;
    int pitch;

    Map() = default;
    Map(const void *memory, ablate_map_shape shape, int unit = 32)
        : data(static_cast<half *>(const_cast<void *>(memory))), batch(shape.batch),
          height(shape.height), width(shape.width), channels(shape.channels),
          pitch(round_up(shape.channels, unit)) {}

    Map at(const void *memory) const {
        Map other = *this;
        other.data = static_cast<half *>(const_cast<void *>(memory));
        return other;
    }

    __host__ __device__ int pixels() const {
        return height * width;
    }
    __host__ __device__ int64_t elements() const {
        return int64_t{pixels()} * batch * pitch;
    }
    __device__ half *at(int pixel, int image, int channel) const {
        return data + (int64_t{pixel} * batch + image) * pitch + channel;
    }

    // In a tensor [batch][height][width][channels].
    __device__ int64_t tensor_index(int pixel, int image, int channel) const {
        return (int64_t{image} * pixels() + pixel) * channels + channel;
    }

    // Pooling's choices for this map are uint16 [pixel][octet][pitch]: two bits for each of an
    // octet's 8 images, from the lowest up.
    __host__ __device__ int octets() const {
        return ceil_div(batch, 8);
    }
    __host__ __device__ int64_t choice_index(int pixel, int octet, int channel) const {
        return (int64_t{pixel} * octets() + octet) * pitch + channel;
    }
};

inline Map map_like(const void *memory, const ablate_tensor &values) {
    const auto side = [&](int axis) { return static_cast<int32_t>(values.shape[axis]); };
    return {memory, {side(0), side(1), side(2), side(3)}};
}

// Filters as the left operand of a product: "rows" are the channels that it yields, "depth" those
// that it sums over. They lie in blocks [row tile][dy][depth chunk], each of them
// [dx][64 rows][32 deep], zero-padded and already swizzled, so that a block is one linear copy.
// In fp8 a block has the same bytes, and is twice as deep.
struct PackedFilters {
    static constexpr int tile_rows = 64;
    static constexpr int chunk_depth = 32;
    static constexpr int tap_bytes = tile_rows * chunk_depth * sizeof(half);
    static constexpr int block_bytes = 3 * tap_bytes;

    char *data;
    int row_tiles, depth_chunks;

    PackedFilters() = default;
    PackedFilters(void *memory, int rows, int depth, bool fp8 = false)
        : data(static_cast<char *>(memory)), row_tiles(ceil_div(rows, tile_rows)),
          depth_chunks(ceil_div(depth, fp8 ? 2 * chunk_depth : chunk_depth)) {}

    size_t bytes() const {
        return size_t{block_bytes} * row_tiles * 3 * depth_chunks;
    }
    __device__ char *block(int row_tile, int dy, int depth_chunk) const {
        return data + (int64_t{row_tile * 3 + dy} * depth_chunks + depth_chunk) * block_bytes;
    }
};

// A 3x3 convolution's weights, and their two packed copies.
struct Filters {
    const float *weights; // [out][3][3][in]
    void *packed;
    int out, in;
    bool rounded = false, in_bytes = false; // to fp8

    PackedFilters forward() const {
        return {packed, out, in, in_bytes};
    }
    // Transposed and turned by half a turn: the gradient by the input is a convolution with these.
    PackedFilters backward() const {
        return {static_cast<char *>(packed) + forward().bytes(), in, out, in_bytes};
    }
};

// The byte offset of a 16-byte piece of a row, in tiles with rows of 64 or 128 bytes. These are the
// swizzles of TMA and wgmma, and they also free ldmatrix of bank conflicts.
template <int row_bytes>
__device__ constexpr int swizzled(int row, int piece) {
    static_assert(row_bytes == 64 || row_bytes == 128);
    return row * row_bytes + 16 * (piece ^ (row_bytes == 64 ? row / 2 % 4 : row % 8));
}

size_t map_bytes(ablate_device *device, ablate_map_shape shape);
size_t choices_bytes(ablate_device *device, ablate_map_shape shape);
size_t packed_bytes(ablate_device *device, int32_t in_channels, int32_t channels);
void map_import(ablate_device *device, void *map, ablate_tensor values);
void map_export(ablate_device *device, ablate_tensor values, const void *map);
void choices_import(ablate_device *device, void *choices, ablate_tensor values);
void choices_export(ablate_device *device, ablate_tensor values, const void *choices);
void pack_filters(ablate_device *device, std::span<const Filters> layers);
