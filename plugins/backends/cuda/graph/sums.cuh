// Sums over a value's examples or positions, channel by channel, in a fixed order.
#pragma once

#include "graph/rows.cuh"

#include <algorithm>
#include <bit>

namespace graph {

// The rows that are summed fall into `kept` ones: all positions or one, and runs of examples.
struct Folding {
    Rows rows, kept, folded; // only their shapes count

    Folding(const Rows &all, int examples, bool keeps_positions)
        : rows(all), kept(all), folded(all) {
        kept.examples = examples;
        folded.examples = all.examples / examples;
        Rows &without = keeps_positions ? folded : kept;
        without.height = without.width = 1;
    }
};

// In the main queue's scratch: [kept row][term][pitch].
struct Totals {
    float *data;
    int terms, pitch;

    __device__ float &at(int kept, int term, int channel) const {
        return data[(int64_t{kept} * terms + term) * pitch + channel];
    }
};

constexpr int sum_threads = 256;

// A column of the block takes an octet of a kept row. Its rows, and the grid's, share out the
// terms.
template <int terms, typename Function>
__global__ void __launch_bounds__(sum_threads)
    sum_slices(Totals slices, const Folding folding, const Function function) {
    await_inputs();
    const unsigned octets = folding.rows.pitch / 8;
    const unsigned item = element_index();
    const Place kept = folding.kept.place(item / octets, item % octets * 8);
    const bool exists = kept.row < folding.kept.count();
    Octet sums[terms] = {};
    if (exists && kept.channel < folding.rows.channels) {
#pragma unroll 2
        for (int i = blockIdx.y * blockDim.y + threadIdx.y; i < folding.folded.count();
             i += gridDim.y * blockDim.y) {
            Place at = folding.folded.place(i, kept.channel);
            at.example += kept.example * folding.folded.examples;
            at.position += kept.position;
            at.row = folding.rows.row(at.example, at.position);
            function(sums, at);
        }
    }
    __shared__ float shares[8][sum_threads + 1];
#pragma unroll
    for (int term = 0; term < terms; term++) {
        __syncthreads();
        for (int k = 0; k < 8; k++) {
            shares[k][threadIdx.y * blockDim.x + threadIdx.x] = sums[term][k];
        }
        __syncthreads();
        for (int k = threadIdx.y; k < 8 && exists; k += blockDim.y) {
            float total = 0;
            for (int y = 0; y < blockDim.y; y++) {
                total += shares[k][y * blockDim.x + threadIdx.x];
            }
            slices.at(blockIdx.y * folding.kept.count() + kept.row, term, kept.channel + k) = total;
        }
    }
}

// sums.cu. Leaves the total of `count` arrays in the first.
void add_slices(ablate_device *device, float *slices, int64_t length, int count);
// Hands a term of the totals to a parameter [kept row][channels].
void store_totals(ablate_device *device, ParamGrad to, const Totals &totals, int term, int kept,
                  int channels);

// `void function(Octet *sums, Place)` adds a row's terms. The totals are good until the next sum.
template <int terms, typename Function>
Totals sum_rows(ablate_device *device, const Folding &folding, Function function) {
    const int items = folding.kept.count() * (folding.rows.pitch / 8);
    const int depth = folding.folded.count();
    const int across = depth == 1 ? sum_threads : std::min(std::bit_ceil(unsigned(items)), 32U);
    const int down = sum_threads / across;
    const int columns = ceil_div(items, across);
    const int slices = std::clamp(4 * device->properties.multiProcessorCount / columns, 1,
                                  ceil_div(depth, 8 * down));
    const int64_t length = int64_t{8} * terms * items;
    const Totals totals = {
        static_cast<float *>(scratch(device, device->main, sizeof(float) * length * slices)), terms,
        folding.rows.pitch};
    launch(device, device->main, sum_slices<terms, Function>,
           {dim3(columns, slices), dim3(across, down)}, totals, folding, function);
    if (slices > 1) {
        add_slices(device, totals.data, length, slices);
    }
    return totals;
}

// The gradient of a bias, for each of the replicas.
void sum_bias_gradient(ablate_device *device, ParamGrad to, const Gradient &grad, int replicas);

} // namespace graph
