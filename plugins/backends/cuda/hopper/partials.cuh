// What the two kernels of the filter gradient share: how their sums leave.
#pragma once

#include "convnet/passes.cuh"
#include "hopper/ptx.cuh"

namespace hopper {

// A warpgroup's sums: 64 filters x (dx, input channel).
template <int tile_in>
__device__ void store_partials(const FilterGradient &job, const float (&sums)[3 * tile_in / 2],
                               int first_filter, int dy) {
    float *first = job.partial(blockIdx.z, first_filter + own_row(), 3 * dy,
                               blockIdx.x * tile_in + threadIdx.x % 4 * 2);
#pragma unroll
    for (int i = 0; i < 3 * tile_in / 2; i += 2) {
        const int column = i / 4 * 8;
        const int filter = i % 4 * 4;
        *reinterpret_cast<float2 *>(first + (9 * filter + column / tile_in) * job.in_pitch() +
                                    column % tile_in) = {sums[i], sums[i + 1]};
    }
}

} // namespace hopper
