#include "transformer/blocks.cuh"

#include "transformer/epilogues.cuh"

namespace transformer {

void Mlp::take_buffers(Carver &memo, Carver &scratch) {
    const int64_t units = int64_t{extent.all_rows()} * weights.units.padded();
    memo.take(activated, 2 * units);
    scratch.take(hidden_grad, units);
}

void Mlp::forward(ablate_device *device, bf16 *branch, const bf16 *normed, bool training) const {
    const Chunk all = whole_pass(extent);
    const int units = weights.units.padded();
    const Panel readers = weights.panel(Side::readers, all);
    const EpilogueBase base = {units, weights.readers == 2 ? activated : hidden_grad, activated,
                               training ? 0 : 1};
    const Bias added = {bias, weights.units.count(), extent.rows};
    if (weights.readers == 2) {
        project_up_fused(device, all, readers, normed, Swiglu{base});
    } else if (activation == ABLATE_GELU) {
        project_up_fused(device, all, readers, normed, Activate<ABLATE_GELU>{base, added});
    } else {
        project_up_fused(device, all, readers, normed, Activate<ABLATE_RELU2>{base, added});
    }
    project_down(device, all, weights.panel(Side::writer, all), branch,
                 {activated + units, 2 * units});
}

void Mlp::backward(ablate_device *device, bf16 *normed_grad, const bf16 *branch_grad,
                   const bf16 *normed, const WeightGradient &gradient) const {
    const Chunk all = whole_pass(extent);
    const int units = weights.units.padded();
    const Panel writer = weights.panel(Side::writer, all);
    gradient.begin(device, weights, all, Side::writer, {activated + units, 2 * units}, branch_grad);
    bf16 *read_grad = weights.readers == 2 ? activated : hidden_grad;
    const EpilogueBase base = {units, hidden_grad, read_grad};
    if (weights.readers == 2) {
        project_up_fused(device, all, writer, branch_grad, SwigluBackward{base});
    } else {
        project_up_fused(device, all, writer, branch_grad, ActivateBackward{base, activated});
    }
    readers_backward(device, weights, extent, normed_grad, read_grad, normed, gradient);
}

void project_qkv(ablate_device *device, const Weights &weights, const Extent &extent, bf16 *qkv,
                 const bf16 *normed, const float2 *rotations, int context) {
    const Chunk all = whole_pass(extent);
    const Panel readers = weights.panel(Side::readers, all);
    if (rotations == nullptr) {
        project_up(device, all, readers, qkv, normed);
    } else {
        project_up_fused(
            device, all, readers, normed,
            Rope{{readers.rows, qkv, qkv}, rotations, context, weights.units.padded_head_width});
    }
}

void readers_backward(ablate_device *device, const Weights &weights, const Extent &extent,
                      bf16 *normed_grad, const bf16 *read_grad, const bf16 *normed,
                      const WeightGradient &gradient, bool adds) {
    const Chunk all = whole_pass(extent);
    gradient.begin(device, weights, all, Side::readers, {read_grad}, normed);
    gradient.finish(device, weights, all);
    project_down(device, all, weights.panel(Side::readers, all), normed_grad, {read_grad}, adds);
}

} // namespace transformer
