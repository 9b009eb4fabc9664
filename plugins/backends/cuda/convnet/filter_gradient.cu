// Cutting a filter gradient into splits that fill the GPU, and adding them up again in order.
#include "hopper/pooled_filter_gradient.cuh"

#include <algorithm>

namespace {

// The number of splits with the least time: waves of blocks, times a block's strips plus its start
// and the round trip of its partial sums.
int choose_splits(const FilterGradient &job, int blocks_per_split, int concurrent_blocks) {
    constexpr int most_waves = 3;
    constexpr int overhead_in_pixels = 60;
    const int strip_cost = job.strip_pixels * job.grad.height;
    const int most_splits =
        std::clamp(most_waves * concurrent_blocks / blocks_per_split, 1, job.strips);
    const auto cost = [&](int splits) {
        return int64_t{ceil_div(splits * blocks_per_split, concurrent_blocks)} *
               (int64_t{ceil_div(job.strips, splits)} * strip_cost + overhead_in_pixels);
    };
    int best = 1;
    for (int splits = 2; splits <= most_splits; splits++) {
        best = cost(splits) < cost(best) ? splits : best;
    }
    return best;
}

FilterGradient plan(const ablate_device *device, const Map &in, const Map &grad, bool fused,
                    bool fp8, int stride) {
    FilterGradient job = {.in = in,
                          .grad = grad,
                          .fp8 = fp8,
                          .stride = stride,
                          .tile_in = fused || (in.pitch == 32 && !fp8) ? 32 : 64};
    if (device->path != KernelPath::hopper) {
        const int concurrent_blocks = mma::cut_into_strips(device, job, fused);
        job.splits = choose_splits(job, job.out_tiles * job.in_tiles, concurrent_blocks);
        return job;
    }
    job.out_tiles = ceil_div(grad.pitch, FilterGradient::tile_out);
    job.in_tiles = ceil_div(in.pitch, job.tile_in);
    job.strips_across = ceil_div(grad.width, fused ? hopper::most_pooled_pixels
                                                   : FilterGradient::most_strip_pixels / stride);
    job.strip_pixels = round_up(ceil_div(grad.width, job.strips_across), fused ? 2 : 1);
    job.strips = job.strips_across *
                 ceil_div(in.batch, fp8 ? Fp8Map::block_images : FilterGradient::strip_images);
    const int tiles = ceil_div(job.out_tiles, fused ? hopper::pooled_out_tiles : 1) * job.in_tiles;
    const int sms = device->properties.multiProcessorCount;
    job.splits = choose_splits(job, tiles, sms);
    return job;
}

constexpr int add_threads = 256;

// A column of the block takes four adjacent sums, and its rows share out the splits. Bound by L2.
__global__ void __maxnreg__(32) add_splits(ParamGrad out, FilterGradient job, const Range *range) {
    await_inputs();
    __shared__ float4 shares[add_threads];
    const int64_t first = 4 * element_index();
    const auto add = [](float4 &total, float4 term) {
        total = {total.x + term.x, total.y + term.y, total.z + term.z, total.w + term.w};
    };
    const int64_t row = first / job.in_pitch();
    const int channel = first % job.in_pitch();
    const bool is_wanted = row < 9 * job.grad.channels && channel < job.in.channels;
    float4 total = {};
    if (is_wanted) {
#pragma unroll 8
        for (int split = threadIdx.y; split < job.splits; split += blockDim.y) {
            add(total, __ldcs(reinterpret_cast<const float4 *>(
                           job.partials + split * job.split_elements() + first)));
        }
    }
    shares[threadIdx.y * blockDim.x + threadIdx.x] = total;
    __syncthreads();
    if (!is_wanted || threadIdx.y != 0) {
        return;
    }
    for (int share = 1; share < blockDim.y; share++) {
        add(total, shares[share * blockDim.x + threadIdx.x]);
    }
    const float factor = unscale(range);
    const float values[] = {total.x, total.y, total.z, total.w};
    for (int k = 0; k < 4; k++) {
        if (channel + k < job.in.channels) {
            out.set(row * job.in.channels + channel + k, factor * values[k]);
        }
    }
}

float *sum_in_splits(ablate_device *device, Queue &queue, ParamGrad out, const Map &in,
                     const ConvGradient &grad, int stride, const FusedStem *stem) {
    const NormGradient *source = grad.source;
    FilterGradient job =
        plan(device, in, grad.map, source != nullptr, grad.fp8 && has_fp8(device), stride);
    const size_t split_bytes = sizeof(float) * job.split_elements();
    job.partials = static_cast<float *>(scratch(device, queue, (job.splits + 1) * split_bytes));
    if (out.data == nullptr) {
        out = {job.partials + job.splits * job.split_elements()};
    }
    if (device->path != KernelPath::hopper) {
        mma::filter_gradient(device, queue, job, source);
    } else if (source != nullptr) {
        hopper::pooled_filter_gradient(device, queue, job, *source, stem);
    } else {
        hopper::filter_gradient(device, queue, job);
    }
    const int sharers = job.splits > 64 ? 16 : job.splits > 16 ? 4 : 1;
    const dim3 block(add_threads / sharers, sharers);
    launch(device, queue, add_splits, {dim3(ceil_div(job.split_elements() / 4, block.x)), block},
           out, job, grad.range);
    return out.data;
}

} // namespace

bool fuses_norm_backward(const ablate_device *device) {
    return device->path != KernelPath::general;
}

float *filter_gradient(ablate_device *device, Queue &queue, ParamGrad out, const Map &in,
                       const ConvGradient &grad, int stride) {
    return sum_in_splits(device, queue, out, in, grad, stride, nullptr);
}

float *filter_gradient(ablate_device *device, Queue &queue, ParamGrad out, const FusedStem &in,
                       const ConvGradient &grad) {
    return sum_in_splits(device, queue, out, in.layer.out, grad, 1, &in);
}
