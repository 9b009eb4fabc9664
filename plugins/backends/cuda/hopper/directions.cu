// One pass from Muon's gradients to the tiles of X, which memory bounds. A block has one tile.
// To blur 3x3 filters, a thread has all taps of four of them instead, so that each is read once.
#include "hopper/directions.cuh"

#include "reduce.cuh"

#include <cuda_bf16.h>

#include <cmath>

namespace hopper::tiled {
namespace {

// A thread's groups of four columns.
struct Places {
    int top, left, row_step, column_step;

    __device__ int row(int k) const {
        return top + k * row_step;
    }
    __device__ int column(int k) const {
        return left + k * column_step;
    }
};

__device__ uint2 &four_of(Tile *x, const Layout &layout, unsigned row, unsigned column) {
    Tile &tile = x[layout.wide + row / side * layout.across + column / side];
    return reinterpret_cast<uint2 &>(tile.at(row % side, column % side));
}

// `blur` may change the gradients once they are loaded.
template <int count, bool vectors, typename Blur>
__device__ Squares cut(Tile *x, const Layout &layout, Places at, float momentum, Blur blur) {
    const WideMatrix &matrix = layout.matrix;
    float4 values[count], velocities[count];
#pragma unroll
    for (int k = 0; k < count; k++) {
        values[k] = layout.load<vectors, false>(matrix.data, at.row(k), at.column(k));
        if (matrix.velocity != nullptr) {
            velocities[k] = layout.load<vectors, false>(matrix.velocity, at.row(k), at.column(k));
        }
    }
    blur(values);
    double of_x = 0;
#pragma unroll
    for (int k = 0; k < count; k++) {
        float4 value = values[k];
        if (matrix.velocity != nullptr) {
            const float4 velocity = mix(momentum, velocities[k], 1, value);
            layout.store<vectors, false>(matrix.velocity, at.row(k), at.column(k), velocity);
            value = mix(1, value, momentum, velocity);
        }
        const uint2 pairs = {narrow_pair<nv_bfloat162>(headroom * value.x, headroom * value.y),
                             narrow_pair<nv_bfloat162>(headroom * value.z, headroom * value.w)};
        four_of(x, layout, at.row(k), at.column(k)) = pairs;
        for (const uint32_t pair : {pairs.x, pairs.y}) {
            const float2 rounded = widen_pair<nv_bfloat162>(pair);
            of_x = fma(double{rounded.x}, double{rounded.x}, of_x);
            of_x = fma(double{rounded.y}, double{rounded.y}, of_x);
        }
    }
    float of_weights = 0;
    if (matrix.norm != 0) {
#pragma unroll
        for (int k = 0; k < count; k++) {
            float4 w = layout.load<vectors>(matrix.weights, at.row(k), at.column(k));
            if (matrix.uphill != nullptr) {
                w = mix(1, w, -1, layout.load<vectors>(matrix.uphill, at.row(k), at.column(k)));
            }
            of_weights += w.x * w.x + w.y * w.y + w.z * w.z + w.w * w.w;
        }
    }
    return {of_x, of_weights};
}

__device__ void blur_three(float4 &first, float4 &middle, float4 &last, float blur) {
    const float4 unblurred = middle;
    middle = mix(1, middle, blur, mix(1, first, 1, last));
    first = mix(1, first, blur, unblurred);
    last = mix(1, last, blur, unblurred);
}

__device__ Squares cut_filters(Tile *x, const Layout &layout, float momentum, float blur) {
    const int channels = layout.matrix.channels;
    const int first = 4 * ((blockIdx.x - layout.cut) * pair_threads + threadIdx.x);
    const Places at = {first / channels, first % channels, 0, channels};
    if (at.top >= layout.down * side) {
        return {};
    }
    for (int padding = 9; at.column(padding) < layout.across * side; padding++) {
        four_of(x, layout, at.top, at.column(padding)) = {};
    }
    return cut<9, true>(x, layout, at, momentum, [&](float4(&taps)[9]) {
#pragma unroll
        for (int y = 0; y < 3; y++) {
            blur_three(taps[3 * y], taps[3 * y + 1], taps[3 * y + 2], blur);
        }
#pragma unroll
        for (int k = 0; k < 3; k++) {
            blur_three(taps[k], taps[k + 3], taps[k + 6], blur);
        }
    });
}

// For filters of any shape.
__device__ float blurred_at(const WideMatrix &matrix, int row, int column, float blur) {
    if (row >= matrix.rows || column >= matrix.columns) {
        return 0;
    }
    const int tap = (matrix.transposed ? row : column) / matrix.channels;
    const int y = tap / matrix.width, x = tap % matrix.width;
    const float *own = &matrix.at(row, column);
    float sum = 0;
#pragma unroll
    for (int k = 0; k < 9; k++) {
        const int dy = k / 3 - 1, dx = k % 3 - 1;
        if (y + dy >= 0 && y + dy < matrix.height && x + dx >= 0 && x + dx < matrix.width) {
            sum += (dy == 0 ? 1 : blur) * (dx == 0 ? 1 : blur) *
                   own[(dy * matrix.width + dx) * matrix.channels];
        }
    }
    return sum;
}

template <bool vectors>
__device__ Squares cut_tile(Tile *x, const Layout &layout, float momentum, float blur) {
    const WideMatrix &matrix = layout.matrix;
    const int index = blockIdx.x - layout.cut;
    // Lanes lie along the axis that is contiguous in memory.
    const int fast = threadIdx.x % 16, slow = threadIdx.x / 16;
    const Places at = {index / layout.across * side + (matrix.transposed ? fast : slow),
                       index % layout.across * side + (matrix.transposed ? slow : fast) * 4, 16, 0};
    return cut<4, vectors>(x, layout, at, momentum, [&](float4(&values)[4]) {
        if (blur == 0 || matrix.height * matrix.width == 1) {
            return;
        }
#pragma unroll 1
        for (int k = 0; k < 4; k++) {
            const auto one = [&](int i) {
                return blurred_at(matrix, at.row(k), at.left + i, blur);
            };
            // Shifted in, since registers cannot be indexed.
            values[0] = values[1], values[1] = values[2], values[2] = values[3];
            values[3] = {one(0), one(1), one(2), one(3)};
        }
    });
}

template <bool blurs>
__global__ void __launch_bounds__(pair_threads, blurs ? 2 : 4)
    cut_tiles(Tile *x, Squares *squares, float momentum, float blur,
              const __grid_constant__ Batch batch) {
    const Layout layout = batch.layouts[batch.find(&Layout::cut, blockIdx.x)];
    await_inputs();
    Squares own;
    if (blurs && layout.by_filters) {
        own = cut_filters(x, layout, momentum, blur);
    } else if (layout.in_vectors) {
        own = cut_tile<true>(x, layout, momentum, blurs ? blur : 0);
    } else {
        own = cut_tile<false>(x, layout, momentum, blurs ? blur : 0);
    }
    __shared__ Squares of_warps[pair_threads / 32];
    of_warps[threadIdx.x / 32] = {warp_sum(own.x), warp_sum(float(own.weights))};
    __syncthreads();
    if (threadIdx.x == 0) {
        Squares total = {};
        for (const Squares &term : of_warps) {
            total = {total.x + term.x, total.weights + term.weights};
        }
        squares[blockIdx.x] = total;
    }
}

// Of taper^(the distance from the middle), along one axis.
double mean_square(double taper, int taps) {
    double sum = 0;
    for (int tap = 0; tap < taps; tap++) {
        sum += std::pow(taper, std::abs(2 * tap - (taps - 1)));
    }
    return sum / taps;
}

} // namespace

const Layout &lay_out(Batch &batch, std::span<const WideMatrix> matrices,
                      const Iteration &iteration) {
    Layout *end = batch.layouts;
    for (const WideMatrix &matrix : matrices) {
        Layout &layout = *end++;
        uintptr_t bits = sizeof(float) * matrix.columns;
        for (const float *array : {matrix.data, matrix.velocity, matrix.weights, matrix.uphill}) {
            bits |= reinterpret_cast<uintptr_t>(array);
        }
        layout.matrix = matrix;
        layout.in_vectors = !matrix.transposed && bits % sizeof(float4) == 0;
        layout.by_filters =
            iteration.blur != 0 && layout.in_vectors && matrix.height == 3 && matrix.width == 3;
        layout.down = tiles_for(matrix.rows);
        layout.across = tiles_for(matrix.columns);
        layout.cuts = layout.by_filters
                          ? ceil_div(layout.down * side * matrix.channels / 4, pair_threads)
                          : layout.down * layout.across;
        layout.middle = -0.5 * std::log2(mean_square(iteration.taper, matrix.height) *
                                         mean_square(iteration.taper, matrix.width));
        end->wide = layout.wide + layout.down * layout.across;
        end->square = layout.square + layout.down * layout.down;
        end->lower = layout.lower + layout.down / 2 * (layout.down / 2 + 1) / 2;
        end->cut = layout.cut + layout.cuts;
    }
    return *end;
}

void cut_directions(ablate_device *device, Tile *x, Squares *squares, const Batch &batch,
                    int blocks, const Iteration &iteration) {
    launch(device, device->main, iteration.blur != 0 ? cut_tiles<true> : cut_tiles<false>,
           {dim3(blocks), pair_threads}, x, squares, iteration.momentum, iteration.blur, batch);
}

} // namespace hopper::tiled
