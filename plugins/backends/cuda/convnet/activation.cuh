// Batch norm and activation of single values, shared by every kernel that fuses them.
#pragma once

#include <ablate/ops/convnet.h>

#include <cuda_fp16.h>

// x (1 + tanh(x (a + b x^2 + c x^4))) / 2, on the hardware's tanh. SiLU is this form exactly. For
// GELU the coefficients are a minimax fit to the erf form: within 3.2e-5 of its value and 1e-4 of
// its slope, which is below fp16's rounding at 1/8 and 1/2.
struct Activation {
    float a, b, c;

    static Activation of(ablate_activation kind) {
        return kind == ABLATE_SILU ? Activation{0.5F, 0, 0}
                                   : Activation{0.797471494F, 0.0369857384F, -0.000345711129F};
    }

    __device__ float value(float x) const {
        const float half_x = 0.5F * x;
        return fmaf(half_x, gate(x, limited_square(x)), half_x);
    }

    // Times `scale`, which costs nothing.
    __device__ float slope(float x, float scale = 1) const {
        const float square = limited_square(x);
        const float t = gate(x, square);
        const float inner_slope = fmaf(square, fmaf(square, 5 * c, 3 * b), a);
        return fmaf(0.5F * scale, fmaf(x * inner_slope, fmaf(-t, t, 1), t), 0.5F * scale);
    }

  private:
    // The fitted polynomial turns back beyond |x| = 7, where tanh has long saturated.
    __device__ static float limited_square(float x) {
        return fminf(x * x, 49);
    }

    __device__ float gate(float x, float square) const {
        float t;
        asm("tanh.approx.f32 %0, %1;" : "=f"(t) : "f"(x * fmaf(square, fmaf(square, c, b), a)));
        return t;
    }
};

// One channel's batch norm. All zero for a padding channel, which so stays zero.
struct ChannelNorm {
    float gain, shift, bias;

    __device__ float normed(float raw) const {
        return fmaf(raw, gain, shift);
    }
    __device__ float biased(float raw) const {
        return fmaf(raw, gain, shift + bias);
    }
};

// What follows a layer's convolution.
struct BatchNorm {
    const float *statistics; // [2][channels]: the layer's `moments` or `running`
    const float *bias;
    int channels;
    bool holds_variance; // as `running` does
    float epsilon;
    Activation activation;

    static BatchNorm of(const ablate_conv_layer &layer, bool training) {
        return {training ? layer.moments : layer.running,
                layer.bias,
                layer.channels,
                !training,
                layer.epsilon,
                Activation::of(layer.activation)};
    }

    __device__ ChannelNorm channel(int c) const {
        if (c >= channels) {
            return {};
        }
        const float spread = statistics[channels + c];
        const float gain = holds_variance ? rsqrtf(spread + epsilon) : spread;
        return {gain, -statistics[c] * gain, bias[c]};
    }
};

// The two sums over a channel that batch norm needs: of raw and raw^2 on the way forward, of the
// gradient and gradient x normed on the way back.
struct ChannelSums {
    float plain = 0, weighted = 0;

    __device__ void add(float value, float weight) {
        plain += value;
        weighted = fmaf(value, weight, weighted);
    }
};

// The gradient by `normed`, from that by the activation's result, which is `scale` times `grad`.
__device__ inline float through_activation(float grad, float raw, const ChannelNorm &norm,
                                           const Activation &activation, ChannelSums &sums,
                                           float scale = 1) {
    grad *= activation.slope(norm.biased(raw), scale);
    sums.add(grad, norm.normed(raw));
    return grad;
}

// Batch norm's backward pass, gain (grad - mean(grad) - normed mean(grad normed)), as a linear
// function of the gradient by `normed` and of `raw`. All zero for a padding channel.
struct ChannelGradient {
    float by_grad, by_raw, constant;

    __device__ float apply(float grad, float raw) const {
        return fmaf(by_grad, grad, fmaf(by_raw, raw, constant));
    }
    __device__ half2 apply(half2 grad, half2 raw) const {
        return __floats2half2_rn(apply(grad.x, raw.x), apply(grad.y, raw.y));
    }
};

__device__ inline uint32_t as_bits(half2 pair) {
    return *reinterpret_cast<const uint32_t *>(&pair);
}

__device__ inline half2 as_pair(uint32_t bits) {
    return *reinterpret_cast<const half2 *>(&bits);
}
