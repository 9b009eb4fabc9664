// Every activation function, on octets, for the kernels that take any.
#pragma once

#include "convnet/activation.cuh"
#include "graph/program.cuh"

namespace graph {

class AnyActivation {
  public:
    AnyActivation() = default; // the identity
    explicit AnyActivation(ablate_activation kind)
        : kind(kind), straight(Activation::of(ABLATE_RELU)) {}

    // Of the segment's last node, if that is an activation.
    static AnyActivation ending(const Program &program, const Segment &segment) {
        const ablate_node &last = program.node(segment.last());
        return last.op == ABLATE_OP_ACTIVATION ? AnyActivation(last.activation) : AnyActivation();
    }

    __device__ Octet value(const Octet &x) const {
        return apply(x, [](float value, float) { return value; });
    }
    __device__ Octet slope(const Octet &x) const {
        return apply(x, [](float, float slope) { return slope; });
    }

  private:
    template <typename Pick>
    __device__ Octet apply(const Octet &x, Pick pick) const {
        switch (kind) {
        case ABLATE_GELU:
            return make_octet([&](int k) {
                const float below = 0.5F + 0.5F * erff(0.707106781F * x[k]);
                return pick(x[k] * below,
                            below + 0.398942280F * x[k] * __expf(-0.5F * x[k] * x[k]));
            });
        case ABLATE_SILU:
            return make_octet([&](int k) {
                const float gate = sigmoid(x[k]);
                return pick(x[k] * gate, gate * (1 + x[k] * (1 - gate)));
            });
        case ABLATE_RELU2:
            return make_octet([&](int k) {
                const float above = x[k] < 0 ? 0 : x[k];
                return pick(above * above, 2 * above);
            });
        case ABLATE_SIGMOID:
            return make_octet([&](int k) {
                const float gate = sigmoid(x[k]);
                return pick(gate, gate * (1 - gate));
            });
        case ABLATE_TANH:
            return make_octet([&](int k) {
                const float t = tanhf(x[k]);
                return pick(t, 1 - t * t);
            });
        default:
            return make_octet([&](int k) {
                return pick(straight.known<true>().value(x[k]), straight.known<true>().slope(x[k]));
            });
        }
    }

    __device__ static float sigmoid(float x) {
        return __fdividef(1, 1 + __expf(fminf(-x, 80))) + 0 * x; // NaN stays
    }

    ablate_activation kind = ABLATE_RELU;
    Activation straight; // ReLU, or the identity
};

} // namespace graph
