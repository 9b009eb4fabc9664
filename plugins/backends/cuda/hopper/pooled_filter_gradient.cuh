// Hopper's filter gradient for pooled layers, in tiles of 32 input channels.
#pragma once

#include "convnet/fused_stem.cuh"

namespace hopper {

constexpr int most_pooled_pixels = 14; // of a strip
constexpr int pooled_out_tiles = 2;    // of a block

// Reads `source` in place of the data of `job.grad` and, if given, `stem` in place of `job.in`'s.
void pooled_filter_gradient(ablate_device *device, const Queue &queue, const FilterGradient &job,
                            const NormGradient &source, const FusedStem *stem);

} // namespace hopper
