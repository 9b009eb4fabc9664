// The stem: gather, augment, standardise, 2x2 convolution and activation in one kernel.
//
// A block takes 16 images x 4 rows x 31 columns. It gathers their pixels into shared memory as four
// halves each, so that one pixel of the 16 images is one 16x16 operand: four taps of four channels.
// Writing the map bounds it.
#include "convnet/passes.cuh"
#include "mma/ptx.cuh"
#include "reduce.cuh"
#include "views.cuh"

namespace {

struct Stem {
    ImageBatch images;
    const float *filters, *bias;
    Activation activation;
    Map out;

    __device__ float weight(int channel, int tap, int in) const {
        const bool exists = channel < out.channels && in < images.channels;
        return exists ? filters[(channel * 4 + tap) * images.channels + in] : 0;
    }
    __device__ float start(int channel) const {
        return channel < out.channels ? bias[channel] : 0;
    }
    template <bool slope>
    __device__ float finish(float sum) const {
        return slope ? activation.slope(sum) : activation.value(sum);
    }
};

constexpr int tile_images = 16;
constexpr int tile_rows = 4;
constexpr int tile_columns = 31;
constexpr int stem_warps = 8;
constexpr int most_groups = 4; // of 8 output channels

// The padding puts a patch's four taps into different banks.
using PixelTile = uint2[tile_rows + 1][tile_columns + 3][tile_images + 4];

__device__ void gather_tile(PixelTile &tile, const ImageBatch &images, int first_image, int top,
                            int left) {
    const int lane = threadIdx.x % 32;
    const int x = min(left + lane, images.width - 1);
#pragma unroll
    for (int turn = 0; turn < tile_images / stem_warps; turn++) {
        const int image = turn * stem_warps + threadIdx.x / 32;
        const ViewReader<4> reader(images, min(first_image + image, images.count - 1), 0);
        const auto row_of = [&](int row) { return min(top + row, images.height - 1); };
        const auto keep = [&](int row, const ViewReader<4>::Pixel &pixel) {
            tile[row][lane][image] = {
                as_bits(__floats2half2_rn(pixel.channel[0], pixel.channel[1])),
                as_bits(__floats2half2_rn(pixel.channel[2], pixel.channel[3]))};
        };
        if (reader.is_direct()) { // the usual case, with all rows in flight at once
            ViewReader<4>::Pixel pixels[tile_rows + 1];
#pragma unroll
            for (int row = 0; row <= tile_rows; row++) {
                pixels[row] = reader.at_source(row_of(row), x);
            }
#pragma unroll
            for (int row = 0; row <= tile_rows; row++) {
                keep(row, pixels[row]);
            }
        } else {
#pragma unroll 1
            for (int row = 0; row <= tile_rows; row++) {
                keep(row, reader.at(row_of(row), x));
            }
        }
    }
}

// With `slope` it writes the activation's slope in place of its value.
template <int groups, bool slope>
__global__ void __launch_bounds__(32 * stem_warps, 4)
    stem_on_tensor_cores(const __grid_constant__ Stem stem) {
    await_inputs();
    __shared__ PixelTile tile;
    __shared__ uint4 results[stem_warps][tile_images * groups];
    const Map &out = stem.out;
    const int left = blockIdx.z * tile_columns;
    const int top = blockIdx.y * tile_rows;
    const int first_image = blockIdx.x * tile_images;
    gather_tile(tile, stem.images, first_image, top, left);

    // In mma's fragments a lane holds one row (an image, or a filter) and a quarter of the depth.
    const int warp = threadIdx.x / 32;
    const int lane = threadIdx.x % 32;
    const int row = lane / 4;
    const int tap = lane % 4;
    uint32_t filters[groups][2];
    float bias[groups][2];
    for (int group = 0; group < groups; group++) {
        for (int k = 0; k < 2; k++) {
            filters[group][k] =
                as_bits(__floats2half2_rn(stem.weight(8 * group + row, tap, 2 * k),
                                          stem.weight(8 * group + row, tap, 2 * k + 1)));
            bias[group][k] = stem.start(8 * group + 2 * tap + k);
        }
    }
    __syncthreads();

    const int pieces = min(tile_images, out.batch - first_image) * groups;
    auto *pairs = reinterpret_cast<half2 *>(results[warp]);
    for (int y = 0; y < min(tile_rows, out.height - top); y++) {
        for (int x = warp; x < min(tile_columns, out.width - left); x += stem_warps) {
            const uint2 upper = tile[y + tap / 2][x + tap % 2][row];
            const uint2 lower = tile[y + tap / 2][x + tap % 2][row + 8];
#pragma unroll
            for (int group = 0; group < groups; group++) {
                float sums[4] = {bias[group][0], bias[group][1], bias[group][0], bias[group][1]};
                mma::multiply_8_deep(sums, upper.x, lower.x, filters[group][0]);
                mma::multiply_8_deep(sums, upper.y, lower.y, filters[group][1]);
                for (int k = 0; k < 2; k++) {
                    pairs[((row + 8 * k) * groups + group) * 4 + tap] = __floats2half2_rn(
                        stem.finish<slope>(sums[2 * k]), stem.finish<slope>(sums[2 * k + 1]));
                }
            }
            __syncwarp();
            auto *to =
                reinterpret_cast<uint4 *>(out.at((top + y) * out.width + left + x, first_image, 0));
#pragma unroll
            for (int first = 0; first < tile_images * groups; first += 32) {
                if (first + lane < pieces) {
                    to[first + lane] = results[warp][first + lane];
                }
            }
            __syncwarp();
        }
    }
}

// For more than 4 channels in or 32 out: a thread for each 8 results.
template <bool slope>
__global__ void stem_of_any_width(const __grid_constant__ Stem stem) {
    await_inputs();
    const Map &out = stem.out;
    const int64_t first = 8 * element_index();
    if (first >= out.elements()) {
        return;
    }
    const int channel = first % out.pitch;
    const int image = first / out.pitch % out.batch;
    const int pixel = first / out.pitch / out.batch;
    float sums[8];
    for (int c = 0; c < 8; c++) {
        sums[c] = stem.start(channel + c);
    }
    for (int in = 0; in < stem.images.channels; in++) {
        const ViewReader<1> reader(stem.images, image, in);
#pragma unroll 1
        for (int tap = 0; tap < 4; tap++) {
            const float value =
                reader.at(pixel / out.width + tap / 2, pixel % out.width + tap % 2).channel[0];
            for (int c = 0; c < 8; c++) {
                sums[c] = fmaf(value, stem.weight(channel + c, tap, in), sums[c]);
            }
        }
    }
    for (int c = 0; c < 8; c++) {
        out.data[first + c] = stem.finish<slope>(sums[c]);
    }
}

template <bool slope>
Map run_stem(ablate_device *device, const Queue &queue, void *memory, const ablate_conv_stem &stem,
             const ablate_image_batch &batch) {
    const Map out(memory, {batch.count, batch.height - 1, batch.width - 1, stem.channels});
    const Stem job = {describe_batch(batch), stem.filters, stem.bias,
                      Activation::of(stem.activation), out};
    const int groups = out.pitch / 8;
    if (job.images.channels > 4 || groups > most_groups) {
        launch(device, queue, stem_of_any_width<slope>, over_elements(out.elements() / 8), job);
        return out;
    }
    void (*const kernels[most_groups])(Stem) = {
        stem_on_tensor_cores<1, slope>, stem_on_tensor_cores<2, slope>,
        stem_on_tensor_cores<3, slope>, stem_on_tensor_cores<4, slope>};
    const dim3 grid(ceil_div(out.batch, tile_images), ceil_div(out.height, tile_rows),
                    ceil_div(out.width, tile_columns));
    launch(device, queue, kernels[groups - 1], {grid, 32 * stem_warps}, job);
    return out;
}

// A block for each column of two matrices [rows][columns].
__global__ void column_products(float *out, const float *a, const float *b, int rows) {
    await_inputs();
    float total = 0;
    for (int64_t row = threadIdx.x; row < rows; row += blockDim.x) {
        total = fmaf(a[row * gridDim.x + blockIdx.x], b[row * gridDim.x + blockIdx.x], total);
    }
    total = block_sum(total);
    if (threadIdx.x == 0) {
        out[blockIdx.x] = total;
    }
}

} // namespace

void stem_forward(ablate_device *device, const ablate_conv_stem *stem,
                  const ablate_image_batch *batch) {
    run_stem<false>(device, device->main, stem->output, *stem, *batch);
}

// The first layer's gradient by its input would have so few channels that it wasted most of each
// tile. The bias's gradient also equals that layer's filter gradient with the stem's slope as the
// input, times the filters, summed over taps and filters.
void stem_backward(ablate_device *device, const ablate_conv_stem *stem,
                   const ablate_image_batch *batch, const ablate_conv_layer *first) {
    Queue &queue = fork(device);
    const Map slopes = run_stem<true>(device, queue, stem->scratch, *stem, *batch);
    const float *by_filters =
        filter_gradient(device, queue, nullptr, slopes, conv_grad_map(*first));
    launch(device, queue, column_products, {dim3(stem->channels), 256}, stem->bias_grad, by_filters,
           first->filters, 9 * first->channels);
}
