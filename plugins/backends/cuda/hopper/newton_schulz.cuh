// The Newton-Schulz iteration on wgmma, for matrices so small that latency bounds their products.
#pragma once

#include "device.cuh"

#include <span>

struct WideMatrix {
    float *data;
    int rows, columns; // rows <= columns
    bool transposed;   // stored as [columns][rows]

    __device__ float &at(int row, int column) const {
        return data[transposed ? int64_t{column} * rows + row : int64_t{row} * columns + column];
    }
};

namespace hopper {

// Whether it beats cuBLAS on these.
bool suits_newton_schulz(std::span<const WideMatrix> matrices);
// `stride` is that of the coefficients, from step to step. There is at least one step.
void newton_schulz(ablate_device *device, std::span<const WideMatrix> matrices,
                   const float *coefficients, int stride, int steps);

} // namespace hopper
