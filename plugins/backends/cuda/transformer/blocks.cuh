// The attention and MLP blocks, from the normed stream to the branch that is added to the stream.
#pragma once

#include "attention/attention.cuh"
#include "transformer/kernels.cuh"

#include <ablate/activation.h>

namespace transformer {

// Each block has two kinds of buffers. Its memo lasts from the forward pass to the backward pass,
// and its scratch no longer than one of them.

// writer (activation(reader z)), or with two readers writer (silu(first z) second z).
struct Mlp {
    Weights weights;
    Extent extent;
    ablate_activation activation; // with one reader: gelu or relu2
    const float *bias;            // of that one reader, [replicas][units]; may be null

    bf16 *activated;   // memo. In each row the gates or the slopes, and then the hidden units
    bf16 *hidden_grad; // scratch. With one reader, `backward` leaves the gradient of its result

    void take_buffers(Carver &memo, Carver &scratch);
    void forward(ablate_device *device, bf16 *branch, const bf16 *normed, bool training) const;
    // Also finds the weights' gradients.
    void backward(ablate_device *device, bf16 *normed_grad, const bf16 *branch_grad,
                  const bf16 *normed, const WeightGradient &gradient) const;
};

// The readers of an attention block. `rotations`, which may be null, are for queries and keys.
void project_qkv(ablate_device *device, const Weights &weights, const Extent &extent, bf16 *qkv,
                 const bf16 *normed, const float2 *rotations, int context);

// Ends a block's backward pass: from the gradient of what the readers gave, those of the normed
// stream and of all its weights. The former is added to `normed_grad`, if it `adds`.
void readers_backward(ablate_device *device, const Weights &weights, const Extent &extent,
                      bf16 *normed_grad, const bf16 *read_grad, const bf16 *normed,
                      const WeightGradient &gradient, bool adds = false);

} // namespace transformer
