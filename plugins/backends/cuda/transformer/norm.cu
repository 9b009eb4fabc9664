// The residual sum and the norm in one pass, in each direction. Memory bounds both.
//
// A thread has eight values of a row, as a run of four in each half, so that any width keeps every
// lane busy and every value in a register. A block has as many rows as it has room for.
#include "reduce.cuh"
#include "transformer/kernels.cuh"
#include "transformer/values.cuh"

#include <algorithm>

namespace transformer {
namespace {

constexpr int most_threads = 1024, usual_threads = 256;

struct Rows {
    int count, width;
    int per_block;
    int true_width;
    float epsilon;
    bool only_rounds;
};

struct Place {
    int local_row, row;
    bool valid, leads;
    int64_t halves[2];

    __device__ explicit Place(const Rows &rows) {
        const int threads = rows.width / 8;
        const int quad = threadIdx.x % threads;
        local_row = threadIdx.x / threads;
        row = blockIdx.x * rows.per_block + local_row;
        valid = local_row < rows.per_block && row < rows.count;
        row = min(row, rows.count - 1); // spare threads load too, which keeps the loads together
        leads = quad == 0;
        halves[0] = int64_t{row} * rows.width + 4 * quad;
        halves[1] = halves[0] + rows.width / 2;
    }
};

// Of the terms of this thread's row, over the width without its padding.
__device__ float row_mean(float term, const Rows &rows, const Place &place) {
    __shared__ float terms[most_threads];
    __shared__ float sums[most_threads];
    const int threads = rows.width / 8;
    terms[threadIdx.x] = term;
    __syncthreads();
    for (int row = threadIdx.x / 32; row < rows.per_block; row += blockDim.x / 32) {
        float sum = 0;
        for (int i = threadIdx.x % 32; i < threads; i += 32) {
            sum += terms[row * threads + i];
        }
        sum = warp_sum(sum);
        if (threadIdx.x % 32 == 0) {
            sums[row] = sum;
        }
    }
    __syncthreads();
    return place.valid ? sums[place.local_row] / static_cast<float>(rows.true_width) : 0;
}

__global__ void __maxnreg__(48) add_and_normalize(const Rows rows, const Normed normed, float *sum,
                                                  const float *stream, const bf16 *branch) {
    const Place place(rows);
    await_inputs();
    Quad x[2];
    Rounded<4> added[2] = {};
    for (int half = 0; half < 2; half++) {
        x[half] = load(stream + place.halves[half]);
        if (branch != nullptr) {
            added[half] = load_rounded<4>(branch + place.halves[half]);
        }
    }
    for (int half = 0; half < 2; half++) {
        x[half] = add(x[half], widen(added[half]));
    }
    const float mean_square = row_mean(dot(x[0], x[0]) + dot(x[1], x[1]), rows, place);
    const float factor = rows.only_rounds ? 1 : rsqrtf(mean_square + rows.epsilon);
    if (!place.valid) {
        return;
    }
    for (int half = 0; half < 2; half++) {
        if (sum != nullptr) {
            store(sum + place.halves[half], x[half]);
        }
        store(normed.values + place.halves[half], times(x[half], factor));
    }
    if (place.leads) {
        normed.inverse_rms[place.row] = factor;
    }
}

// With z = x / rms: dx = (dz - z mean(dz z)) / rms.
__global__ void __maxnreg__(48)
    add_norm_gradient(const Rows rows, const Normed normed, const StreamGradients grads,
                      const bf16 *normed_grad) {
    const Place place(rows);
    await_inputs();
    Quad z[2], grad[2], before[2] = {};
    for (int half = 0; half < 2; half++) {
        z[half] = load<4>(normed.values + place.halves[half]);
        grad[half] = load<4>(normed_grad + place.halves[half]);
        if (grads.sum != nullptr) {
            before[half] = load(grads.sum + place.halves[half]);
        }
    }
    const float factor = normed.inverse_rms[place.row];
    const float mean = row_mean(dot(grad[0], z[0]) + dot(grad[1], z[1]), rows, place);
    const float along = rows.only_rounds ? 0 : mean;
    for (int half = 0; half < 2 && place.valid; half++) {
        const Quad after = add(before[half], add(grad[half], z[half], -along), factor);
        const int64_t at = place.halves[half];
        store(grads.stream + at, grads.old != nullptr ? add(after, load(grads.old + at)) : after);
        if (grads.branch != nullptr) {
            store(grads.branch + at, after);
        }
    }
}

Rows rows_of(const Norm &norm) {
    const int width = round_up(norm.width, 8);
    return {norm.rows,  width,        std::max(1, usual_threads / (width / 8)),
            norm.width, norm.epsilon, norm.only_rounds};
}

Launch over(const Rows &rows) {
    return {dim3(ceil_div(rows.count, rows.per_block)),
            dim3(round_up(rows.per_block * rows.width / 8, 32))};
}

} // namespace

void normalize(ablate_device *device, const Norm &norm, const Normed &normed, float *sum,
               const float *stream, const bf16 *branch) {
    const Rows rows = rows_of(norm);
    launch(device, device->main, add_and_normalize, over(rows), rows, normed, sum, stream, branch);
}

void normalize_backward(ablate_device *device, const Norm &norm, const Normed &normed,
                        const StreamGradients &grads, const bf16 *normed_grad) {
    const Rows rows = rows_of(norm);
    launch(device, device->main, add_norm_gradient, over(rows), rows, normed, grads, normed_grad);
}

} // namespace transformer
