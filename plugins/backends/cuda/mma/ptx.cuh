// Warp-wide tensor-core instructions and tile copies. With `ampere` false they use nothing that
// sm_75 lacks.
#pragma once

#include <cstdint>

namespace mma {

__device__ inline uint32_t shared_address(const void *pointer) {
    return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

// Four 8x8 matrices; lane l gives the address of row l % 8 of matrix l / 8.
__device__ inline void load_matrices(uint32_t (&fragment)[4], uint32_t row) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(fragment[0]), "=r"(fragment[1]), "=r"(fragment[2]), "=r"(fragment[3])
                 : "r"(row)
                 : "memory");
}

__device__ inline void load_matrices_transposed(uint32_t (&fragment)[4], uint32_t row) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(fragment[0]), "=r"(fragment[1]), "=r"(fragment[2]), "=r"(fragment[3])
                 : "r"(row)
                 : "memory");
}

// sums (16x8) += a (16x8) b (8x8)
__device__ inline void multiply_8_deep(float (&sums)[4], uint32_t a0, uint32_t a1, uint32_t b) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, "
        "{%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a0), "r"(a1), "r"(b));
}

// sums (16x8) += a (16x16) b (16x8)
template <bool ampere>
__device__ void multiply(float (&sums)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
#if __CUDA_ARCH__ >= 800
    if (ampere) {
        asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, "
            "{%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
            : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
            : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
        return;
    }
#endif
    multiply_8_deep(sums, a[0], a[1], b0);
    multiply_8_deep(sums, a[2], a[3], b1);
}

// 16 bytes from global to shared memory, or zeros where there is nothing to read.
template <bool ampere>
__device__ void copy_piece(char *to, const void *from, bool exists) {
#if __CUDA_ARCH__ >= 800
    if (ampere) {
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)),
                     "l"(from), "r"(exists ? 16 : 0)
                     : "memory");
        return;
    }
#endif
    *reinterpret_cast<uint4 *>(to) = exists ? __ldcg(static_cast<const uint4 *>(from)) : uint4{};
}

__device__ inline void wait_for_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

// Runs `compute(step, buffer)` for each step on what `load(step, buffer)` copied. Loads come in the
// steps' order. With asynchronous copies later steps load meanwhile; without, other blocks of the
// SM hide the wait.
template <bool ampere, int depth = 2>
constexpr int buffer_count = ampere ? depth : 1;

template <bool ampere, int depth = 2, typename Load, typename Compute>
__device__ void run_pipeline(char *buffers, int buffer_bytes, int steps, Load load,
                             Compute compute) {
    constexpr int count = buffer_count<ampere, depth>;
    const auto start = [&](int step) {
        if (step < steps) {
            load(step, buffers + step % count * buffer_bytes);
        }
#if __CUDA_ARCH__ >= 800
        asm volatile("cp.async.commit_group;" ::: "memory");
#endif
    };
    for (int step = 0; step < count - 1; step++) {
        start(step);
    }
    for (int step = 0; step < steps; step++) {
        if (!ampere) {
            __syncthreads();
            start(step);
        }
#if __CUDA_ARCH__ >= 800
        asm volatile("cp.async.wait_group %0;" ::"n"(depth - 2) : "memory");
#endif
        __syncthreads();
        if (ampere) {
            start(step + count - 1);
        }
        compute(step, buffers + step % count * buffer_bytes);
    }
    __syncthreads();
}

} // namespace mma
