// Attention whose heads are too wide for the fused kernels: batched GEMMs on dense fp32 copies, for
// one head of some sequences at a time. The backward pass finds the weights anew.
#include "matmul.cuh"
#include "reduce.cuh"
#include "tokens/parts.cuh"

#include <algorithm>
#include <cmath>

namespace graph {
namespace {

constexpr int64_t most_scores = int64_t{1} << 26;
constexpr int most_stacked = 4096;

// In both kernels a warp has a row of scores.
__global__ void softmax_rows(float *scores, int rows, int context, bool causal) {
    await_inputs();
    const int row = blockIdx.x * transformer::warps + threadIdx.x / 32;
    if (row >= rows) {
        return;
    }
    float *own = scores + int64_t{row} * context;
    const int seen = causal ? row % context + 1 : context;
    float top = -INFINITY;
    for (int i = threadIdx.x % 32; i < seen; i += 32) {
        top = fmaxf(top, own[i]);
    }
    top = warp_max(top);
    float total = 0;
    for (int i = threadIdx.x % 32; i < seen; i += 32) {
        total += __expf(own[i] - top);
    }
    total = warp_sum(total);
    for (int i = threadIdx.x % 32; i < context; i += 32) {
        own[i] = i < seen ? __expf(own[i] - top) / total : 0;
    }
}

// From the gradient of the weights to that of the scores.
__global__ void softmax_rows_backward(float *grads, const float *weights, int rows, int context) {
    await_inputs();
    const int row = blockIdx.x * transformer::warps + threadIdx.x / 32;
    if (row >= rows) {
        return;
    }
    const int64_t first = int64_t{row} * context;
    float mean = 0;
    for (int i = threadIdx.x % 32; i < context; i += 32) {
        mean += weights[first + i] * grads[first + i];
    }
    mean = warp_sum(mean);
    for (int i = threadIdx.x % 32; i < context; i += 32) {
        grads[first + i] = weights[first + i] * (grads[first + i] - mean);
    }
}

// One head of some sequences.
struct Slice {
    ablate_device *device;
    int sequences, context, channels, head_width;
    int64_t offset;

    MatrixStack head(float *all) const {
        return {all + offset, context, head_width, false, channels};
    }
    MatrixStack square(float *scores) const {
        return {scores, context, context};
    }
    float scale() const {
        return 1 / std::sqrt(static_cast<float>(head_width));
    }
    int rows() const {
        return sequences * context;
    }
    Launch over_rows() const {
        return {dim3(ceil_div(rows(), transformer::warps)), dim3(32 * transformer::warps)};
    }
    void gemm(const MatrixStack &out, const MatrixStack &a, const MatrixStack &b,
              float factor = 1) const {
        const auto compute =
            device->path == KernelPath::general ? CUBLAS_COMPUTE_32F : CUBLAS_COMPUTE_32F_FAST_TF32;
        multiply(device, device->main, {CUDA_R_32F, compute, sequences}, out, factor, a, b, 0,
                 out.data);
    }
};

MatrixStack transposed(MatrixStack matrix) {
    matrix.transposed = true;
    return matrix;
}

struct WideAttention : CarvedSegment {
    int channels = 0, heads = 0;
    int stacked = 0; // sequences
    float *inputs[3], *input_grads[3];
    float *mixed; // or its gradient
    float *weights, *score_grads;

    void carve(Carver &, Carver &scratch) override {
        const int64_t count = int64_t{batch.rows()} * channels;
        const int64_t square = int64_t{batch.context} * batch.context;
        for (int i = 0; i < 3; i++) {
            scratch.take(inputs[i], count);
            scratch.take(input_grads[i], count);
        }
        scratch.take(mixed, count);
        stacked = static_cast<int>(
            std::clamp<int64_t>(most_scores / square, 1, std::min(batch.sequences, most_stacked)));
        // So that no smaller pass needs more.
        const int64_t room = std::min(batch.sequences * square, std::max(most_scores, square));
        scratch.take(weights, room);
        scratch.take(score_grads, room);
    }
    void plan(Program &program) override {
        channels = channels_of(program, last());
        heads = program.node(last()).groups;
        CarvedSegment::plan(program);
    }

    // Calls `work(slice)` once that slice's `weights` are there.
    void for_each_slice(Pass &pass, auto work) {
        for (int i = 0; i < 3; i++) {
            export_dense(pass.device, inputs[i], {pass.value(pass.node(last()).inputs[i])});
        }
        const int width = channels / heads;
        for (int done = 0; done < batch.sequences; done += stacked) {
            for (int head = 0; head < heads; head++) {
                const Slice slice = {
                    pass.device,   std::min(stacked, batch.sequences - done),
                    batch.context, channels,
                    width,         int64_t{done} * batch.context * channels + head * width};
                slice.gemm(slice.square(weights), slice.head(inputs[0]),
                           transposed(slice.head(inputs[1])), slice.scale());
                launch(pass.device, pass.device->main, softmax_rows, slice.over_rows(), weights,
                       slice.rows(), batch.context, pass.program.has_tokens());
                work(slice);
            }
        }
    }
    void forward(Pass &pass) override {
        bind(pass);
        for_each_slice(pass, [&](const Slice &slice) {
            slice.gemm(slice.head(mixed), slice.square(weights), slice.head(inputs[2]));
        });
        import_dense(pass.device, {pass.value(last())}, mixed);
    }
    void backward(Pass &pass) override {
        bind(pass);
        const Gradient given = pass.gradient(last());
        export_dense(pass.device, mixed, given);
        for_each_slice(pass, [&](const Slice &slice) {
            const MatrixStack grads = slice.square(score_grads);
            slice.gemm(slice.head(input_grads[2]), transposed(slice.square(weights)),
                       slice.head(mixed));
            slice.gemm(grads, slice.head(mixed), transposed(slice.head(inputs[2])));
            launch(pass.device, pass.device->main, softmax_rows_backward, slice.over_rows(),
                   score_grads, weights, slice.rows(), batch.context);
            slice.gemm(slice.head(input_grads[0]), grads, slice.head(inputs[1]), slice.scale());
            slice.gemm(slice.head(input_grads[1]), transposed(grads), slice.head(inputs[0]),
                       slice.scale());
        });
        for (int i = 0; i < 3; i++) {
            if (const ablate_value input = pass.node(last()).inputs[i]; pass.needs_grad(input)) {
                import_dense(pass.device, pass.sink(input, given), input_grads[i]);
            }
        }
    }
};

} // namespace

std::unique_ptr<Segment> make_wide_attention(ablate_value attention) {
    return make_segment<WideAttention>(attention, "attention by batched GEMMs", true);
}

} // namespace graph
