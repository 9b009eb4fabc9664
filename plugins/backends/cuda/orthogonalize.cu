// Newton-Schulz iteration on many matrices at once.
//
// An iteration is three dependent products, too small to fill the GPU, so their number bounds the
// time. Zero padding does not change the result: matrices of similar size are padded to one shape
// and share each call of cuBLAS. Tall matrices are transposed, which keeps X X' small.
// On Hopper, all but large matrices have kernels of their own, which also serve the muon family.
#include "families.cuh"
#include "hopper/newton_schulz.cuh"
#include "matmul.cuh"
#include "reduce.cuh"

#include <cuda_bf16.h>

#include <algorithm>
#include <vector>

namespace {

// The matrices' sums of squares, in pieces. They are doubles, since fp32 ends at a norm of 1e19.
struct SquareSums {
    static constexpr int most_matrices = 32, pieces = 64;
    double sums[most_matrices][pieces];

    // For whole warps.
    __device__ float inverse_norm(int matrix) const {
        const double *own = sums[matrix] + threadIdx.x % 32;
        return 1 / (sqrt(warp_sum(own[0] + own[32])) + 1e-7);
    }
};

struct Stack {
    WideMatrix matrices[SquareSums::most_matrices];
    int count;
    int rows, columns; // padded
};

constexpr int measure_threads = 1024;

// Grid: pieces x matrices. Most cards are slow in fp64, so a thread sums in fp32 at two scales.
__global__ void __launch_bounds__(measure_threads)
    sum_pieces(SquareSums *out, const __grid_constant__ Stack stack) {
    await_inputs();
    const WideMatrix &matrix = stack.matrices[blockIdx.y];
    const int64_t length = int64_t{matrix.rows} * matrix.columns;
    constexpr int depth = 10, stride = SquareSums::pieces * measure_threads;
    float plain = 0, shrunk = 0;
    for (int64_t first = element_index(); first < length; first += depth * stride) {
        float values[depth];
        for (int k = 0; k < depth; k++) {
            values[k] = first + k * stride < length ? matrix.data[first + k * stride] : 0;
        }
        for (const float value : values) {
            plain += value * value;
            shrunk += 0x1p-80F * value * (0x1p-80F * value);
        }
    }
    __shared__ double warp_totals[measure_threads / 32];
    warp_totals[threadIdx.x / 32] = warp_sum(isinf(plain) ? 0x1p160 * shrunk : plain);
    __syncthreads();
    if (threadIdx.x < 32) {
        out->sums[blockIdx.y][blockIdx.x] = warp_sum(warp_totals[threadIdx.x]);
    }
}

// Grid: padded rows x matrices.
template <typename Element>
__global__ void stack_normalised(Element *out, const __grid_constant__ Stack stack,
                                 const SquareSums *square_sums) {
    await_inputs();
    const WideMatrix &matrix = stack.matrices[blockIdx.y];
    const float factor = square_sums->inverse_norm(blockIdx.y);
    const int row = blockIdx.x;
    out += (int64_t{blockIdx.y} * stack.rows + row) * stack.columns;
#pragma unroll 4
    for (int column = threadIdx.x; column < stack.columns; column += blockDim.x) {
        const bool inside = row < matrix.rows && column < matrix.columns;
        out[column] = Element(inside ? __ldcg(&matrix.at(row, column)) * factor : 0);
    }
}

template <typename Element>
__global__ void unstack(const __grid_constant__ Stack stack, const Element *in) {
    await_inputs();
    const WideMatrix &matrix = stack.matrices[blockIdx.y];
    const int row = blockIdx.x;
    in += (int64_t{blockIdx.y} * stack.rows + row) * stack.columns;
#pragma unroll 4
    for (int column = threadIdx.x; row < matrix.rows && column < matrix.columns;
         column += blockDim.x) {
        matrix.at(row, column) = float(in[column]);
    }
}

template <typename Element>
void iterate(ablate_device *device, const Stack &stack, cudaDataType element,
             const float *coefficients, int stride, int steps) {
    const size_t wide = round_up(sizeof(Element) * stack.count * stack.rows * stack.columns, 256);
    const size_t square = round_up(sizeof(Element) * stack.count * stack.rows * stack.rows, 256);
    char *memory = static_cast<char *>(
        scratch(device, device->main, 2 * wide + 2 * square + sizeof(SquareSums)));
    MatrixStack x = {memory, stack.rows, stack.columns};
    MatrixStack next = {memory + wide, stack.rows, stack.columns};
    const MatrixStack gram = {memory + 2 * wide, stack.rows, stack.rows};
    const MatrixStack polynomial = {memory + 2 * wide + square, stack.rows, stack.rows};
    auto *square_sums = reinterpret_cast<SquareSums *>(memory + 2 * wide + 2 * square);

    launch(device, device->main, sum_pieces,
           {dim3(SquareSums::pieces, stack.count), measure_threads}, square_sums, stack);
    const Launch by_rows = {dim3(stack.rows, stack.count), 256};
    launch(device, device->main, stack_normalised<Element>, by_rows, static_cast<Element *>(x.data),
           stack, square_sums);

    const ProductKind kind = {element, CUBLAS_COMPUTE_32F, stack.count};
    for (int step = 0; step < steps; step++, coefficients += stride) {
        multiply(device, device->main, kind, gram, 1, x, {x.data, x.rows, x.columns, true}, 0,
                 gram.data);
        multiply(device, device->main, kind, polynomial, coefficients[2], gram, gram,
                 coefficients[1], gram.data);
        multiply(device, device->main, kind, next, 1, polynomial, x, coefficients[0], x.data);
        std::swap(x, next);
    }
    launch(device, device->main, unstack<Element>, by_rows, stack,
           static_cast<const Element *>(x.data));
}

double product_flops(int rows, int columns) {
    return 2.0 * rows * rows * columns;
}

// The largest first. A layer needs only its gradients.
std::vector<WideMatrix> list_matrices(std::span<const ablate_muon_layer> layers) {
    std::vector<WideMatrix> matrices;
    for (const ablate_muon_layer &layer : layers) {
        for (int64_t replica = 0; replica < layer.grads.shape[0]; replica++) {
            const ablate_tensor x = ablate_tensor_at(layer.grads, replica);
            const auto rows = static_cast<int>(x.shape[0]);
            const auto columns = static_cast<int>(ablate_tensor_count(x) / rows);
            const int height = x.rank == 4 ? x.shape[1] : 1, width = x.rank == 4 ? x.shape[2] : 1;
            const auto part = [&](const ablate_tensor &whole) {
                return whole.data != nullptr ? floats(whole) + replica * rows * columns : nullptr;
            };
            float *weights = part(layer.weights);
            float *uphill = weights != nullptr ? part(layer.uphill) : nullptr;
            matrices.push_back({floats(x), std::min(rows, columns), std::max(rows, columns),
                                rows > columns, part(layer.velocity), weights, uphill,
                                weights != nullptr ? float(layer.norm) : 0, float(layer.rate),
                                float(layer.ascent), height, width, columns / (height * width)});
        }
    }
    std::stable_sort(matrices.begin(), matrices.end(),
                     [](const WideMatrix &a, const WideMatrix &b) {
                         return product_flops(a.rows, a.columns) > product_flops(b.rows, b.columns);
                     });
    return matrices;
}

// Takes matrices while padding them costs less than further calls would.
Stack next_stack(const WideMatrix *matrices, size_t available) {
    constexpr double flops_of_a_call = 3e9;
    Stack stack = {};
    for (size_t i = 0; i < available && stack.count < SquareSums::most_matrices; i++) {
        const WideMatrix &matrix = matrices[i];
        const int rows = std::max(stack.rows, round_up(matrix.rows, 8));
        const int columns = std::max(stack.columns, round_up(matrix.columns, 8));
        const double padding = (stack.count + 1) * product_flops(rows, columns) -
                               stack.count * product_flops(stack.rows, stack.columns) -
                               product_flops(matrix.rows, matrix.columns);
        if (stack.count > 0 && padding > flops_of_a_call) {
            break;
        }
        stack.matrices[stack.count++] = matrix;
        stack.rows = rows;
        stack.columns = columns;
    }
    return stack;
}

bool suits_hopper(const ablate_device *device, std::span<const WideMatrix> matrices) {
    return device->path == KernelPath::hopper && hopper::suits_newton_schulz(matrices);
}

bool suits_muon(ablate_device *device, const ablate_muon_layer *layers, int count) {
    return suits_hopper(device, list_matrices({layers, layers + count}));
}

void step_muon(ablate_device *device, const ablate_muon_layer *layers, int count,
               ablate_muon_rule rule) {
    const std::vector<WideMatrix> matrices = list_matrices({layers, layers + count});
    if (!suits_hopper(device, matrices)) {
        fail(device, "taking a step of Muon", "the muon family does not suit these layers");
        return;
    }
    if (!(rule.taper > 0) || rule.iterations < 1) {
        fail(device, "taking a step of Muon", "the taper and the iterations must be above 0");
        return;
    }
    hopper::newton_schulz(device, matrices,
                          {rule.coefficients, 3, rule.iterations, float(rule.momentum),
                           float(1 - rule.decay), float(rule.blur), float(rule.taper)});
}

// `stride` is that of the coefficients, from step to step.
void iterate_all(ablate_device *device, const ablate_tensor *tensors, int count,
                 const float *coefficients, int stride, int steps) {
    std::vector<ablate_muon_layer> layers;
    for (int i = 0; i < count; i++) {
        layers.push_back({.grads = tensors[i]});
    }
    const std::vector<WideMatrix> matrices = list_matrices(layers);
    if (steps > 0 && suits_hopper(device, matrices)) {
        hopper::newton_schulz(device, matrices, {coefficients, stride, steps});
        return;
    }
    for (size_t first = 0; first < matrices.size();) {
        const Stack stack = next_stack(&matrices[first], matrices.size() - first);
        if (device->path == KernelPath::general) { // sm_75 has no bf16
            iterate<float>(device, stack, CUDA_R_32F, coefficients, stride, steps);
        } else {
            iterate<__nv_bfloat16>(device, stack, CUDA_R_16BF, coefficients, stride, steps);
        }
        first += stack.count;
    }
}

} // namespace

const ablate_muon_ops muon_ops = {.suits = suits_muon, .step = step_muon};

void orthogonalize(ablate_device *device, const ablate_tensor *tensors, int count,
                   const float coefficients[3], int steps) {
    iterate_all(device, tensors, count, coefficients, 0, steps);
}

void orthogonalize_by_steps(ablate_device *device, const ablate_tensor *tensors, int count,
                            const float *coefficients, int steps) {
    iterate_all(device, tensors, count, coefficients, 3, steps);
}
