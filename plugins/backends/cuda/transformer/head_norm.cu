// The norm of queries and keys. A thread has eight values, and a power of two of lanes share a
// head. Memory bounds both directions.
#include "reduce.cuh"
#include "transformer/values.cuh"

namespace transformer {
namespace {

struct NormJob : HeadNorm {
    int lane_bits; // log2 of a head's lanes
};

struct HeadPlace {
    int64_t head; // among all queries' and keys'
    int row, column;
    bool exists;
    int64_t offset;

    __device__ explicit HeadPlace(const NormJob &job) {
        const unsigned heads = job.units.heads;
        const int lanes = 1 << job.lane_bits;
        // A block has whole heads, so this division fits 32 bits.
        const unsigned index =
            blockIdx.x * (blockDim.x >> job.lane_bits) + (threadIdx.x >> job.lane_bits);
        head = index;
        row = index / (2 * heads);
        column = 8 * (threadIdx.x & (lanes - 1));
        exists = row < job.rows && column < job.units.padded_head_width;
        offset = (head + int64_t{row} * heads) * job.units.padded_head_width + column;
    }
};

__device__ float head_mean(float term, const NormJob &job) {
    for (int bit = 0; bit < job.lane_bits; bit++) {
        term += __shfl_xor_sync(whole_warp, term, 1 << bit);
    }
    return term / static_cast<float>(job.units.head_width);
}

__global__ void normalize_in_place(const NormJob job) {
    const HeadPlace place(job);
    await_inputs();
    const Values<8> x = place.exists ? load<8>(job.qkv + place.offset) : Values<8>{};
    const float factor = rsqrtf(head_mean(dot(x, x), job) + job.epsilon);
    if (place.exists) {
        store(job.qkv + place.offset, times(x, factor));
        if (place.column == 0) {
            job.inverse_rms[place.head] = factor;
        }
    }
}

__global__ void undo_norm_and_rope(const NormJob job, bf16 *qkv_grad, const float2 *rotations,
                                   int context) {
    const HeadPlace place(job);
    await_inputs();
    Values<8> z = {};
    Values<8> grad = {};
    float factor = 0;
    if (place.exists) {
        z = load<8>(job.qkv + place.offset);
        grad = load<8>(qkv_grad + place.offset);
        factor = job.inverse_rms[place.head];
    }
    grad = times(add(grad, z, -head_mean(dot(grad, z), job)), factor);
    if (!place.exists) {
        return;
    }
    if (rotations != nullptr) {
        const int first = place.row % context * job.units.padded_head_width + place.column;
        rotate(grad.at, rotations + first / 2, -1);
    }
    store(qkv_grad + place.offset, grad);
}

NormJob job_of(const HeadNorm &norm) {
    NormJob job = {norm, 0};
    while (8 << job.lane_bits < norm.units.padded_head_width) {
        job.lane_bits++;
    }
    return job;
}

Launch over(const NormJob &job) {
    return over_elements(int64_t{job.rows} * 2 * job.units.heads << job.lane_bits);
}

} // namespace

void normalize_heads(ablate_device *device, const HeadNorm &norm) {
    const NormJob job = job_of(norm);
    launch(device, device->main, normalize_in_place, over(job), job);
}

void normalize_heads_backward(ablate_device *device, const HeadNorm &norm, bf16 *qkv_grad,
                              const float2 *rotations, int context) {
    const NormJob job = job_of(norm);
    launch(device, device->main, undo_norm_and_rope, over(job), job, qkv_grad, rotations, context);
}

} // namespace transformer
