// A patch of a map in shared memory: [y][x][8 images][16 or 32 channels], with zeros outside.
#pragma once

#include "convnet/layout.cuh"
#include "divisor.cuh"
#include "mma/pipeline.cuh"

namespace window {

constexpr int patch_images = 8;
constexpr int patch_columns = 8; // of outputs

// What `rows` x 8 outputs read, if each has `taps` x `taps` inputs and the next one's are `stride`
// further on. With one tap, the pixels in between are left out.
struct PatchShape {
    int taps;
    int skip, advance; // from pixel to pixel in the map; from output to output in the patch
    int width, height;
    Divisor columns;

    PatchShape(int taps, int stride, int rows)
        : taps(taps), skip(taps == 1 ? stride : 1), advance(taps == 1 ? 1 : stride),
          width((patch_columns - 1) * advance + taps),
          height((rows - 1) * advance + taps), columns{static_cast<uint32_t>(width)} {}

    __host__ __device__ int64_t bytes(int channels) const {
        return int64_t{2} * width * height * patch_images * channels;
    }
};

struct PatchCorner {
    int channel, image, x, y;
};

// Of an image's 16-byte piece, in a pixel. Swizzled, ldmatrix has no bank conflicts.
template <int channels, bool swizzles>
__device__ int piece_offset(int image, int piece) {
    constexpr int pieces = channels / 8;
    return 16 * (image * pieces + (swizzles ? piece ^ image * pieces / 8 : piece));
}

template <bool ampere, int channels, int threads, bool swizzles>
__device__ void copy_patch(uint32_t patch, const Map &map, const PatchShape &shape,
                           PatchCorner corner) {
    constexpr int pieces = channels / 8, pixel_pieces = patch_images * pieces;
    const int image = threadIdx.x / pieces % patch_images, piece = threadIdx.x % pieces;
    const bool has_image = corner.image + image < map.batch;
    const half *first = map.at(0, corner.image + image, corner.channel + 8 * piece);
    const int64_t pixel_elements = int64_t{map.batch} * map.pitch;
    patch += piece_offset<channels, swizzles>(image, piece);
#pragma unroll 2
    for (int pixel = threadIdx.x / pixel_pieces; pixel < shape.width * shape.height;
         pixel += threads / pixel_pieces) {
        uint32_t row = pixel;
        const unsigned x = corner.x + shape.columns.split(row) * shape.skip;
        const unsigned y = corner.y + row * shape.skip;
        const bool exists = has_image && x < map.width && y < map.height;
        mma::copy_piece<ampere>(patch + pixel * 16 * pixel_pieces,
                                exists ? first + (y * map.width + x) * pixel_elements : map.data,
                                exists);
    }
}

} // namespace window
