// The image family.
#include "families.cuh"
#include "views.cuh"

#include <algorithm>

namespace {

// A block for each image and four channels; bound by writing fp32.
__global__ void gather_views(float *out, const __grid_constant__ ImageBatch batch) {
    await_inputs();
    const int first_channel = 4 * blockIdx.y;
    const ViewReader<4> reader(batch, blockIdx.x, first_channel);
    const int pixels = batch.height * batch.width;
    for (int i = threadIdx.x; i < pixels; i += blockDim.x) {
        const auto pixel = reader.at(i / batch.width, i % batch.width);
        float *to = out + (int64_t{blockIdx.x} * pixels + i) * batch.channels + first_channel;
        for (int c = 0; c < 4; c++) {
            if (first_channel + c < batch.channels) {
                to[c] = pixel.channel[c];
            }
        }
    }
}

void gather(ablate_device *device, ablate_tensor out, const ablate_image_batch *batch) {
    ImageBatch images = describe_batch(*batch);
    images.gathered = nullptr;
    launch(device, device->main, gather_views,
           {dim3(images.count, ceil_div(images.channels, 4)), 256}, floats(out), images);
}

__global__ void spread_labels(float *out, const int32_t *labels, const ablate_view *views,
                              int64_t count, int classes) {
    await_inputs();
    const int64_t i = element_index();
    if (i < count) {
        out[i] = labels[views[i / classes].index] == i % classes ? 1 : 0;
    }
}

void one_hot(ablate_device *device, ablate_tensor out, const ablate_image_batch *batch) {
    const auto classes = static_cast<int>(out.shape[1]);
    const int64_t count = int64_t{batch->count} * classes;
    launch(device, device->main, spread_labels, over_elements(count), floats(out),
           static_cast<const int32_t *>(batch->source->labels.data), batch->views, count, classes);
}

struct Patches {
    ImageBatch images;
    int side;

    __host__ __device__ int length() const {
        return side * side * images.channels;
    }
    __device__ int rows() const {
        return images.height - side + 1;
    }
    __device__ int columns() const {
        return images.width - side + 1;
    }
    // Where a patch's element lies, from the patch's first byte.
    __device__ int offset(int element) const {
        const int row_length = side * images.channels;
        return element / row_length * images.width * images.channels + element % row_length;
    }
};

// Whitening divides by small eigenvalues, so the sums are exact: integers, over the raw bytes,
// which also makes the order of the atomics irrelevant. A thread takes one pair (i, j) of a patch's
// elements; sums[i][length] is the sum of element i alone.
__global__ void sum_byte_products(unsigned long long *sums, Patches patches) {
    await_inputs();
    const ImageBatch &images = patches.images;
    const int length = patches.length();
    const int64_t pair = element_index();
    if (pair >= length * length) {
        return;
    }
    const int i = pair / length;
    const int j = pair % length;
    const int row_bytes = images.width * images.channels;
    const uint8_t *first = images.pixels + patches.offset(i);
    const uint8_t *second = images.pixels + patches.offset(j);
    unsigned long long products = 0;
    unsigned long long singles = 0;
    for (int64_t image = blockIdx.y; image < images.count; image += gridDim.y) {
        for (int y = 0; y < patches.rows(); y++) {
            const int64_t row = (image * images.height + y) * row_bytes;
            unsigned row_products = 0;
            unsigned row_singles = 0;
#pragma unroll 8
            for (int x = 0; x < patches.columns(); x++) {
                const unsigned byte = first[row + x * images.channels];
                row_products += byte * second[row + x * images.channels];
                row_singles += byte;
            }
            products += row_products;
            singles += row_singles;
        }
    }
    atomicAdd(&sums[i * (length + 1) + j], products);
    if (j == 0) {
        atomicAdd(&sums[i * (length + 1) + length], singles);
    }
}

__global__ void standardise_moments(float *out, const unsigned long long *sums, Patches patches) {
    await_inputs();
    const ImageBatch &images = patches.images;
    const int length = patches.length();
    const int64_t pair = element_index();
    if (pair >= length * length) {
        return;
    }
    const int i = pair / length;
    const int j = pair % length;
    const double count = static_cast<double>(images.count) * patches.rows() * patches.columns();
    const auto mean_of = [&](int row, int column) {
        return sums[row * (length + 1) + column] / (255 * count);
    };
    const double centre_i = images.mean[i % images.channels];
    const double centre_j = images.mean[j % images.channels];
    const double moment = mean_of(i, j) / 255 - centre_i * mean_of(j, length) -
                          centre_j * mean_of(i, length) + centre_i * centre_j;
    out[pair] =
        moment / images.deviation[i % images.channels] / images.deviation[j % images.channels];
}

void patch_moments(ablate_device *device, ablate_tensor out, const ablate_images *images,
                   int32_t count, int32_t side) {
    const Patches patches = {
        describe_batch({.source = images,
                        .count = count,
                        .height = static_cast<int32_t>(images->pixels.shape[1]),
                        .width = static_cast<int32_t>(images->pixels.shape[2])}),
        side};
    const int length = patches.length();
    const size_t bytes = sizeof(unsigned long long) * length * (length + 1);
    auto *sums = static_cast<unsigned long long *>(scratch(device, device->main, bytes));
    zero(device, sums, bytes);
    Launch shape = over_elements(length * length);
    shape.grid.y = std::min(count, 8 * device->properties.multiProcessorCount);
    launch(device, device->main, sum_byte_products, shape, sums, patches);
    launch(device, device->main, standardise_moments, over_elements(length * length), floats(out),
           sums, patches);
}

} // namespace

const ablate_image_ops image_ops = {
    .gather = gather,
    .one_hot = one_hot,
    .patch_moments = patch_moments,
};
