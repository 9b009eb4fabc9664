// Warp-wide tensor-core instructions and tile copies. With `ampere` false they use nothing that
// sm_75 lacks.
#pragma once

#include <cstdint>

namespace mma {

// A build for sm_75 leaves out the kernels that it cannot run.
#if __CUDA_ARCH__ >= 800
constexpr bool is_ampere_build = true;
#else
constexpr bool is_ampere_build = false;
#endif

__device__ inline uint32_t shared_address(const void *pointer) {
    return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

// The address of the block's dynamic shared memory.
__device__ inline uint32_t dynamic_memory() {
    extern __shared__ __align__(128) char dynamic_bytes[];
    uint32_t address = shared_address(dynamic_bytes);
    asm("" : "+r"(address)); // or else it is worked out anew for each copy, from a slow register
    return address;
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

// sums (16x8) += a (16x32) b (32x8), from sm_80 on. Of each four adjacent values in a row of `a`,
// two are given and the others are zero. Lanes 0 and 1 of each four say which, for the first and
// the second half of the depth: two bits for each value, the upper row's in the low half of
// `places`.
__device__ inline void multiply_sparse(float (&sums)[4], const uint32_t (&a)[4], uint32_t places,
                                       const uint32_t (&b)[4]) {
#if __CUDA_ARCH__ >= 800
    asm("mma.sp::ordered_metadata.sync.aligned.m16n8k32.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, "
        "{%4, %5, %6, %7}, {%8, %9, %10, %11}, {%0, %1, %2, %3}, %12, 0;"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]), "r"(b[2]), "r"(b[3]),
          "r"(places));
#endif
}

__device__ inline void store_piece(uint32_t to, const uint4 &piece) {
    *static_cast<uint4 *>(__cvta_shared_to_generic(to)) = piece;
}

// 16 bytes from global to shared memory, or zeros where there is nothing to read.
template <bool ampere>
__device__ void copy_piece(uint32_t to, const void *from, bool exists) {
    if constexpr (ampere && is_ampere_build) {
        asm volatile("{ .reg .pred missing; setp.eq.u32 missing, %2, 0;"
                     "cp.async.cg.shared.global [%0], [%1], 16, missing; }" ::"r"(to),
                     "l"(from), "r"(uint32_t{exists})
                     : "memory");
    } else {
        store_piece(to, exists ? __ldcg(static_cast<const uint4 *>(from)) : uint4{});
    }
}

__device__ inline void wait_for_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

} // namespace mma
