// How gradients stay within fp16's range, in any network.
//
// Each fp16 gradient is stored times a power of two of its own. Its writer picks that from the
// largest magnitude in the gradient that it reads, and measures the largest that it writes. So the
// scale follows the gradient from layer to layer, and nothing is carried from step to step.
#pragma once

#include <cuda_fp16.h>

#include <cstdint>

// In device memory, and zero when a pass begins. Without one, the scale is 1.
struct Range {
    float scale;
    float peak; // of the true values
};

// 1 / the scale, by negating its exponent.
__device__ inline float unscale(const Range *range) {
    return range != nullptr ? __uint_as_float(0x7f000000U - __float_as_uint(range->scale)) : 1;
}

// Puts a peak between 128 and 256. So one op may enlarge a gradient 256 times, or shrink it a
// million times, before anything is lost.
__device__ inline float scale_for_peak(float peak) {
    const int exponent = static_cast<int>(__float_as_uint(peak) >> 23) - 127;
    return __uint_as_float((127 + 7 - min(max(exponent, -60), 60)) << 23);
}

// For whole warps. A maximum does not depend on the order of its terms.
__device__ inline void raise_peak(Range *range, float peak) {
    if (range == nullptr) {
        return;
    }
    for (int lanes = 16; lanes > 0; lanes /= 2) {
        peak = fmaxf(peak, __shfl_xor_sync(0xffffffffU, peak, lanes));
    }
    const unsigned lane = (threadIdx.y * blockDim.x + threadIdx.x) % 32;
    if (lane == 0 && peak > __ldcg(&range->peak)) {
        atomicMax(reinterpret_cast<unsigned *>(&range->peak), __float_as_uint(peak));
    }
}

// The range of a gradient that is about to be written.
struct RangeChoice {
    Range *range;       // null: the scale is 1
    const Range *guide; // of the gradient that it is made from
    float growth;       // by how much the op is expected to enlarge that
    const Range *old;   // of a gradient that it is added to, if any

    // Every thread works out the same scale, and one notes it.
    __device__ float begin() const {
        if (range == nullptr) {
            return 1;
        }
        const float scale =
            scale_for_peak(fmaxf(guide->peak * growth, old != nullptr ? old->peak : 0));
        if ((threadIdx.x | threadIdx.y | blockIdx.x | blockIdx.y | blockIdx.z) == 0) {
            range->scale = scale;
        }
        return scale;
    }
};

// What is finite in fp32 stays so, and does not pass for a divergence. NaN stays too.
__device__ inline half2 saturated(float first, float second) {
#if __CUDA_ARCH__ >= 800
    uint32_t bits;
    asm("cvt.rn.satfinite.f16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(second), "f"(first));
    return *reinterpret_cast<const half2 *>(&bits);
#else
    const auto limit = [](float x) { return fabsf(x) > 65504 ? copysignf(65504, x) : x; };
    return __floats2half2_rn(limit(first), limit(second));
#endif
}

__device__ inline half saturated(float value) {
    return saturated(value, 0).x;
}

// Where a parameter's gradient goes.
struct ParamGrad {
    float *data; // null: it is not wanted
    bool adds;

    __device__ void set(int64_t i, float value) const {
        if (data != nullptr) {
            data[i] = adds ? data[i] + value : value;
        }
    }
};
