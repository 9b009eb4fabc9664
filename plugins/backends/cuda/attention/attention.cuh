// Fused attention.
#pragma once

#include "device.cuh"

#include <cuda_bf16.h>

constexpr int widest_fused_head = 128;

// A token's row of `qkv` is [3][heads][head_width], and its row of `mixed` [heads][head_width].
struct AttentionShape {
    int sequences, context, heads;
    int head_width; // a multiple of 8, up to `widest_fused_head`
    bool causal = true;
    int unpadded_width = head_width; // scores are scaled by 1 / sqrt of this
};

// Queries and keys come already rotated to their positions. log_sums [sequences][heads][context] is
// for the backward pass. All buffers are aligned to 16 bytes.
void attend(ablate_device *device, const AttentionShape &shape, __nv_bfloat16 *mixed,
            float *log_sums, const __nv_bfloat16 *qkv);

size_t attention_workspace_bytes(const AttentionShape &shape);

// qkv_grad is by the queries and keys before their rotation. rotations [context][head_width / 2]
// has the cosine and sine for their pair (2 j, 2 j + 1), or is null for no rotation. The same
// inputs give the same bits.
void attend_backward(ablate_device *device, const AttentionShape &shape, __nv_bfloat16 *qkv_grad,
                     const __nv_bfloat16 *mixed_grad, const __nv_bfloat16 *mixed,
                     const float *log_sums, const __nv_bfloat16 *qkv, const float2 *rotations,
                     void *workspace);
