// Sums in a fixed order, so that they repeat bit for bit.
#pragma once

#include "device.cuh"
#include "range.cuh"

#include <ablate/tensor.h>

constexpr unsigned whole_warp = 0xffffffffU;

template <typename T>
__device__ T warp_sum(T value) {
    for (int lanes = 16; lanes > 0; lanes /= 2) {
        value += __shfl_xor_sync(whole_warp, value, lanes);
    }
    return value;
}

__device__ inline float warp_max(float value) {
    for (int lanes = 16; lanes > 0; lanes /= 2) {
        value = fmaxf(value, __shfl_xor_sync(whole_warp, value, lanes));
    }
    return value;
}

// Over a one-dimensional block of whole warps; once per kernel. Every thread gets the sum.
__device__ inline float block_sum(float value) {
    __shared__ float warp_sums[32];
    const unsigned lane = threadIdx.x % 32;
    value = warp_sum(value);
    if (lane == 0) {
        warp_sums[threadIdx.x / 32] = value;
    }
    __syncthreads();
    return warp_sum(lane < blockDim.x / 32 ? warp_sums[lane] : 0.0F);
}

// Arrays that one launch serves together, a row of its grid for each.
struct ArrayList {
    static constexpr int capacity = 32;
    float *data[capacity];
    int64_t length[capacity];
    int count;
};

// Each array's sum of squares, left in as many pieces as a warp has lanes.
constexpr int square_pieces = 32;
constexpr size_t square_sums_bytes = ArrayList::capacity * square_pieces * sizeof(float);
void sum_squares(ablate_device *device, float *pieces, const ArrayList &arrays);

// Called by whole warps.
__device__ inline float norm_from_pieces(const float *pieces, unsigned array) {
    return sqrtf(warp_sum(pieces[array * square_pieces + threadIdx.x % 32]));
}

// As the tensor op, on rows of logits and of their gradient that are `pitch` apart. `losses`,
// `grad` and the gradient's `range` may be null.
void cross_entropy_of_rows(ablate_device *device, float *losses, float *grad, const float *logits,
                           const float *targets, int64_t rows, int classes, int pitch, float scale,
                           Range *range);
