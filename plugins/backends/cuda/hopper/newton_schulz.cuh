// The Newton-Schulz iteration on wgmma, with Muon's momentum before it and its descent after it.
#pragma once

#include "device.cuh"

#include <span>

struct WideMatrix {
    float *data;
    int rows, columns; // rows <= columns
    bool transposed;   // stored as [columns][rows]

    // As in ablate_muon_layer. Each may be null, and is laid out like `data`.
    float *velocity, *weights, *uphill;
    float norm, rate, ascent;
    int height, width, channels; // of filters; a plain matrix has one tap

    __device__ int64_t index(int row, int column) const {
        return transposed ? int64_t{column} * rows + row : int64_t{row} * columns + column;
    }
    __device__ float &at(int row, int column) const {
        return data[index(row, column)];
    }
};

struct Iteration {
    const float *coefficients;
    int stride; // of those, from step to step
    int steps;
    float momentum, kept; // for matrices with a velocity, and with weights
    float blur = 0, taper = 1;
};

namespace hopper {

// Whether it beats cuBLAS on these.
bool suits_newton_schulz(std::span<const WideMatrix> matrices);
// There is at least one step.
void newton_schulz(ablate_device *device, std::span<const WideMatrix> matrices,
                   const Iteration &iteration);

} // namespace hopper
