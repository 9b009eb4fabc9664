// The tensor family's table, and its element-wise ops: one pass each, bound by memory or, for the
// sizes of a small network's weights, by the launch.
#include "families.cuh"
#include "functions.cuh"

namespace {

// An array, or one value that stands for it everywhere.
struct Operand {
    const float *data;
    bool is_scalar;

    __device__ float at(int64_t i) const {
        return data[is_scalar ? 0 : i];
    }
};

Operand operand(const ablate_tensor &x) {
    return {floats(x), x.data != nullptr && ablate_tensor_count(x) == 1};
}

// Each thread takes four elements a block apart: coalesced at any alignment, with all four loads in
// flight before the first store.
constexpr int per_thread = 4;

template <typename Rule>
__global__ void assign_elements(float *out, int64_t count, const __grid_constant__ Rule rule) {
    await_inputs();
    const int64_t first = int64_t{blockIdx.x} * blockDim.x * per_thread + threadIdx.x;
    float values[per_thread];
#pragma unroll
    for (int k = 0; k < per_thread; k++) {
        values[k] = rule(min(first + k * blockDim.x, count - 1));
    }
#pragma unroll
    for (int k = 0; k < per_thread; k++) {
        if (first + k * blockDim.x < count) {
            out[first + k * blockDim.x] = values[k];
        }
    }
}

template <typename Rule>
void assign(ablate_device *device, const ablate_tensor &out, const Rule &rule) {
    const int64_t count = ablate_tensor_count(out);
    launch(device, device->main, assign_elements<Rule>, over_elements(ceil_div(count, per_thread)),
           floats(out), count, rule);
}

struct Combination {
    Operand x[ABLATE_MAX_TERMS];
    float scale[ABLATE_MAX_TERMS];
    int count;

    __device__ float operator()(int64_t i) const {
        float factors[ABLATE_MAX_TERMS];
#pragma unroll
        for (int term = 0; term < ABLATE_MAX_TERMS; term++) {
            factors[term] = x[term].data != nullptr ? x[term].at(i) : 1;
        }
        float total = scale[0] * factors[0];
#pragma unroll
        for (int term = 1; term < ABLATE_MAX_TERMS; term++) {
            total = term < count ? fmaf(scale[term], factors[term], total) : total;
        }
        return total;
    }
};

void combine(ablate_device *device, ablate_tensor out, const ablate_term *terms, int count) {
    Combination rule = {};
    for (int term = 0; term < count && term < ABLATE_MAX_TERMS; term++) {
        if (terms[term].scale != 0) {
            rule.x[rule.count] = operand(terms[term].x);
            rule.scale[rule.count++] = static_cast<float>(terms[term].scale);
        }
    }
    assign(device, out, rule);
}

struct Mapping {
    ablate_function function;
    Operand first, second;
    float c;

    __device__ float operator()(int64_t i) const {
        const float x = first.at(i);
        const float y = function < ABLATE_SQRT ? second.at(i) : 0;
        return apply_function(function, x, y, c);
    }
};

void map(ablate_device *device, ablate_tensor out, ablate_function function, ablate_tensor x,
         ablate_tensor y, float c) {
    assign(device, out, Mapping{function, operand(x), operand(y), c});
}

struct UniformDraws {
    ablate_key key;
    float low, high;

    __device__ float operator()(int64_t i) const {
        return low + __fmul_rn(high - low, ablate_random_uniform(key, i));
    }
};

void fill_uniform(ablate_device *device, ablate_tensor out, ablate_key key, float low, float high) {
    assign(device, out, UniformDraws{key, low, high});
}

struct NormalDraws {
    ablate_key key;
    float deviation;

    __device__ float operator()(int64_t i) const {
        return deviation * ablate_random_normal(key, i);
    }
};

void fill_normal(ablate_device *device, ablate_tensor out, ablate_key key, float deviation) {
    assign(device, out, NormalDraws{key, deviation});
}

struct TakenRows {
    const float *x;
    const int32_t *rows;
    int64_t row_length;

    __device__ float operator()(int64_t i) const {
        return x[rows[i / row_length] * row_length + i % row_length];
    }
};

void take_rows(ablate_device *device, ablate_tensor out, ablate_tensor x, ablate_tensor rows) {
    assign(device, out,
           TakenRows{floats(x), static_cast<const int32_t *>(rows.data),
                     ablate_tensor_count(ablate_tensor_at(x, 0))});
}

__global__ void set_strided(float *out, int64_t stride, int64_t count, float value) {
    await_inputs();
    if (element_index() < count) {
        out[element_index() * stride] = value;
    }
}

void fill_strided(ablate_device *device, ablate_tensor out, int64_t first, int64_t stride,
                  int64_t count, float value) {
    launch(device, device->main, set_strided, over_elements(count), floats(out) + first, stride,
           count, value);
}

struct AdamRule {
    float beta1, fresh1, beta2, fresh2, epsilon, rate, kept;

    __device__ void apply(float &weight, float &mean, float &square, float grad) const {
        mean = fmaf(fresh1, grad, beta1 * mean);
        square = fmaf(fresh2, grad * grad, beta2 * square);
        weight = fmaf(-rate, mean / (sqrtf(square) + epsilon), kept * weight);
    }
};

template <int length>
struct alignas(length * sizeof(float)) Run {
    float at[length];
};

float single(double value) {
    return static_cast<float>(value);
}

template <int length>
Run<length> *runs(const ablate_tensor &tensor) {
    return static_cast<Run<length> *>(tensor.data);
}

// Calls `update` with runs of 4 if these tensors are so aligned, as a group of parameters is.
template <typename Update>
void in_longest_runs(std::initializer_list<ablate_tensor> tensors, Update update) {
    uintptr_t bits = 0;
    for (const ablate_tensor &tensor : tensors) {
        bits |= reinterpret_cast<uintptr_t>(tensor.data) | ablate_tensor_bytes(tensor);
    }
    if (bits % sizeof(Run<4>) == 0) {
        update(Run<4>{});
    } else {
        update(Run<1>{});
    }
}

// 28 bytes a parameter, all four loads in flight at once.
template <int length>
__global__ void adam_runs(Run<length> *weights, Run<length> *means, Run<length> *squares,
                          const Run<length> *grads, int64_t count, AdamRule rule) {
    await_inputs();
    const int64_t i = element_index();
    if (i >= count) {
        return;
    }
    Run<length> weight = weights[i];
    Run<length> mean = means[i];
    Run<length> square = squares[i];
    const Run<length> grad = grads[i];
#pragma unroll
    for (int k = 0; k < length; k++) {
        rule.apply(weight.at[k], mean.at[k], square.at[k], grad.at[k]);
    }
    weights[i] = weight;
    means[i] = mean;
    squares[i] = square;
}

void adam(ablate_device *device, ablate_tensor weights, ablate_tensor mean, ablate_tensor square,
          ablate_tensor grads, ablate_adam_rule rule) {
    const AdamRule rounded = {single(rule.beta1),     single(1 - rule.beta1), single(rule.beta2),
                              single(1 - rule.beta2), single(rule.epsilon),   single(rule.rate),
                              single(1 - rule.decay)};
    in_longest_runs({weights, mean, square, grads}, [&]<int length>(Run<length>) {
        const int64_t count = ablate_tensor_count(weights) / length;
        launch(device, device->main, adam_runs<length>, over_elements(count), runs<length>(weights),
               runs<length>(mean), runs<length>(square), runs<length>(grads), count, rounded);
    });
}

struct SgdRule {
    float momentum, l2, by_weights, by_grads, by_velocity;
};

template <int length>
__global__ void sgd_runs(Run<length> *weights, Run<length> *velocities, const Run<length> *grads,
                         int64_t count, SgdRule rule) {
    await_inputs();
    const int64_t i = element_index();
    if (i >= count) {
        return;
    }
    Run<length> w = weights[i];
    Run<length> v = velocities[i];
    const Run<length> g = grads[i];
#pragma unroll
    for (int k = 0; k < length; k++) {
        v.at[k] = rule.momentum * v.at[k] + g.at[k] + rule.l2 * w.at[k];
        w.at[k] = rule.by_weights * w.at[k] + rule.by_grads * g.at[k] + rule.by_velocity * v.at[k];
    }
    weights[i] = w;
    velocities[i] = v;
}

void sgd(ablate_device *device, ablate_tensor weights, ablate_tensor velocity, ablate_tensor grads,
         ablate_sgd_rule rule) {
    const SgdRule rounded = {single(rule.momentum), single(rule.l2), single(rule.by_weights),
                             single(rule.by_grads), single(rule.by_velocity)};
    in_longest_runs({weights, velocity, grads}, [&]<int length>(Run<length>) {
        const int64_t count = ablate_tensor_count(weights) / length;
        launch(device, device->main, sgd_runs<length>, over_elements(count), runs<length>(weights),
               runs<length>(velocity), runs<length>(grads), count, rounded);
    });
}

} // namespace

const ablate_tensor_ops tensor_ops = {
    .combine = combine,
    .map = map,
    .fill_strided = fill_strided,
    .fill_uniform = fill_uniform,
    .fill_normal = fill_normal,
    .take_rows = take_rows,
    .sum = sum,
    .norm = norm,
    .rescale = rescale,
    .orthogonalize = orthogonalize,
    .matmul = matmul,
    .cross_entropy = cross_entropy,
    .adam = adam,
    .sgd = sgd,
};
