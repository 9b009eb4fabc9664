// A ring of stages in shared memory, as many as the card has room for.
#pragma once

#include "device.cuh"
#include "mma/plan.h"
#include "mma/ptx.cuh"

#include <cuda_fp16.h>

namespace mma {

inline Card card_of(const ablate_device *device) {
    const cudaDeviceProp &gpu = device->properties;
    return {gpu.multiProcessorCount, static_cast<int>(gpu.sharedMemPerMultiprocessor),
            static_cast<int>(gpu.reservedSharedMemPerBlock), device->path != KernelPath::general};
}

// `load(stage)` starts the block's copies for the next step, if there is one. With several stages
// later steps load meanwhile; with one, the SM's other blocks hide the wait.
template <bool ampere>
class Pipeline {
  public:
    __device__ Pipeline(int stages, auto &load) : stages(ampere ? stages : 1) {
#pragma unroll 1
        for (; stage < this->stages - 1; stage++) {
            load(stage);
            commit();
        }
    }

    // Gives up the last step's stage, and returns the next one's once that is full.
    __device__ int advance(auto &load) {
        static_assert(most_stages == 4);
        if (stages == 2) {
            wait<0>();
        } else if (stages == 3) {
            wait<1>();
        } else {
            wait<2>();
        }
        __syncthreads();
        load(stage);
        commit();
        if (stages == 1) {
            wait<0>();
            __syncthreads();
        }
        stage = stage + 1 == stages ? 0 : stage + 1;
        return stage;
    }

  private:
    __device__ static void commit() {
        if constexpr (ampere && is_ampere_build) {
            asm volatile("cp.async.commit_group;" ::: "memory");
        }
    }
    template <int pending>
    __device__ static void wait() {
        if constexpr (ampere && is_ampere_build) {
            asm volatile("cp.async.wait_group %0;" ::"n"(pending) : "memory");
        }
    }

    int stages;
    int stage = 0;
};

// Runs `compute(buffer)` for each step on what `load(buffer)` copied, in the steps' order. The
// stages lie at the start of dynamic shared memory, which is free again afterwards.
template <bool ampere>
__device__ void run_pipeline(int stages, int stage_bytes, int steps, auto load, auto compute) {
    const uint32_t buffers = dynamic_memory();
    auto load_next = [&, unloaded = steps](int stage) mutable {
        if (unloaded-- > 0) {
            load(buffers + stage * stage_bytes);
        }
    };
    Pipeline<ampere> pipeline(stages, load_next);
    for (int step = 0; step < steps; step++) {
        compute(buffers + pipeline.advance(load_next) * stage_bytes);
    }
    __syncthreads();
}

// A bit for each of `count` pixels from `left`, which may be -1, that lies in a row of that width.
__device__ inline uint32_t pixels_inside(int left, int count, int width) {
    return ((1U << min(count, width - left)) - 1) & (left < 0 ? ~1U : ~0U);
}

// One piece of each pixel whose bit is in `wanted`; zeros unless it is in `existing` too.
template <bool ampere, int most>
__device__ void copy_pixels(uint32_t to, int pixel_bytes, const half *from, int64_t pixel_elements,
                            uint32_t wanted, uint32_t existing) {
    uint4 pieces[most]; // without asynchronous copies, all loads come before the first store
#pragma unroll
    for (int x = 0; x < most; x++, from += pixel_elements) {
        const bool exists = (existing >> x & 1) != 0;
        if (!ampere) {
            pieces[x] = exists ? __ldcg(reinterpret_cast<const uint4 *>(from)) : uint4{};
        } else if ((wanted >> x & 1) != 0) {
            copy_piece<true>(to + x * pixel_bytes, from, exists);
        }
    }
#pragma unroll
    for (int x = 0; x < most && !ampere; x++) {
        if ((wanted >> x & 1) != 0) {
            store_piece(to + x * pixel_bytes, pieces[x]);
        }
    }
}

} // namespace mma
