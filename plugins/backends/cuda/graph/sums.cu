#include "graph/sums.cuh"

namespace graph {
namespace {

constexpr int slice_sharers = 16;

__global__ void add_arrays(float *arrays, int64_t length, int count) {
    await_inputs();
    __shared__ float shares[slice_sharers][32];
    const int64_t i = element_index();
    float total = 0;
    if (i < length) {
#pragma unroll 8
        for (int array = threadIdx.y; array < count; array += slice_sharers) {
            total += arrays[array * length + i];
        }
    }
    shares[threadIdx.y][threadIdx.x] = total;
    __syncthreads();
    if (threadIdx.y == 0 && i < length) {
        for (int y = 1; y < slice_sharers; y++) {
            total += shares[y][threadIdx.x];
        }
        arrays[i] = total;
    }
}

__global__ void copy_totals(ParamGrad to, Totals totals, int term, int kept, int channels) {
    await_inputs();
    if (const int64_t i = element_index(); i < int64_t{kept} * channels) {
        to.set(i, totals.at(i / channels, term, i % channels));
    }
}

} // namespace

void add_slices(ablate_device *device, float *slices, int64_t length, int count) {
    launch(device, device->main, add_arrays, {dim3(ceil_div(length, 32)), dim3(32, slice_sharers)},
           slices, length, count);
}

void store_totals(ablate_device *device, ParamGrad to, const Totals &totals, int term, int kept,
                  int channels) {
    if (to.data != nullptr) {
        launch(device, device->main, copy_totals, over_elements(int64_t{kept} * channels), to,
               totals, term, kept, channels);
    }
}

void sum_bias_gradient(ablate_device *device, ParamGrad to, const Gradient &grad, int replicas) {
    if (to.data == nullptr) {
        return;
    }
    const Totals totals = sum_rows<1>(device, {grad.rows, replicas, false},
                                      [=] __device__(Octet * sums, const Place &at) {
                                          sums[0] += grad.load(at.row, at.channel);
                                      });
    store_totals(device, to, totals, 0, replicas, grad.rows.channels);
}

} // namespace graph
