// A linear map on fp32 through cuBLAS, and one pass for its bias and the activation that may
// follow.
#include "graph/activations.cuh"
#include "graph/sums.cuh"
#include "matmul.cuh"

namespace graph {
namespace {

struct Linear : Segment {
    Buffer input_copy, product_buffer, grad_buffer;

    ablate_value input(const Program &program) const {
        return program.node(nodes[0]).inputs[0];
    }
    void plan(Program &program) override {
        const Rows in = program.largest(input(program));
        const size_t out_bytes = program.largest(last()).in_f32(nullptr).bytes();
        input_copy = program.reserve(in.element != Element::f32 ? in.in_f32(nullptr).bytes() : 0);
        product_buffer = program.reserve(out_bytes);
        grad_buffer = program.reserve(out_bytes);
        program.reserve_scratch(in.in_f32(nullptr).bytes());
    }

    ProductKind kind(const Pass &pass) const {
        const bool may_round =
            pass.node(nodes[0]).precision != ABLATE_FP32 || pass.value(last()).positions() > 1;
        return {CUDA_R_32F,
                may_round && pass.device->path != KernelPath::general ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                                      : CUBLAS_COMPUTE_32F,
                pass.call.replicas};
    }
    static MatrixStack stack(const Pass &pass, const Rows &rows, bool transposed = false) {
        return {rows.data, rows.count() / pass.call.replicas, rows.channels, transposed,
                rows.pitch};
    }
    Rows operand(const Pass &pass) const {
        const Rows in = pass.value(input(pass.program));
        return in.element == Element::f32 ? in : in.in_f32(pass.at<void>(input_copy));
    }

    // The activation's input, from the product. Channels beyond the last are not read.
    struct Biased {
        Rows product;
        const float *bias;
        int replica_examples;

        __device__ Octet load(const Place &at) const {
            const float *own = bias + at.example / replica_examples * product.channels + at.channel;
            return make_octet([&](int k) {
                return at.channel + k >= product.channels
                           ? 0
                           : product.get(at.row, at.channel + k) + (bias != nullptr ? own[k] : 0);
            });
        }
    };
    Biased biased(const Pass &pass) const {
        return {pass.value(last()).in_f32(pass.at<void>(product_buffer)),
                pass.weights(pass.node(nodes[0]).bias), pass.call.examples};
    }

    void forward(Pass &pass) override {
        ablate_device *device = pass.device;
        const Rows given = pass.value(input(pass.program)), in = operand(pass);
        if (in.data != given.data) {
            copy(device, {in}, {given});
        }
        const Biased result = biased(pass);
        multiply(
            device, device->main, kind(pass), stack(pass, result.product), 1, stack(pass, in),
            {pass.weights(pass.node(nodes[0]).weights), result.product.channels, in.channels, true},
            0, result.product.data);
        const AnyActivation activation = AnyActivation::ending(pass.program, *this);
        write(device, {pass.value(last())},
              [=] __device__(const Place &at) { return activation.value(result.load(at)); });
    }

    // By the product, in fp32 and without a scale.
    Rows product_gradient(Pass &pass) const {
        const Gradient grad = pass.gradient(last());
        if (nodes.size() == 1 && grad.rows.element == Element::f32) {
            return grad.rows;
        }
        const Rows rows = grad.rows.in_f32(pass.at<void>(grad_buffer));
        const Biased result = biased(pass);
        const AnyActivation activation = AnyActivation::ending(pass.program, *this);
        write(pass.device, {rows}, [=] __device__(const Place &at) {
            return grad.load(at.row, at.channel) * activation.slope(result.load(at));
        });
        return rows;
    }

    void backward(Pass &pass) override {
        ablate_device *device = pass.device;
        const ablate_node &node = pass.node(nodes[0]);
        const Rows in = operand(pass), grad = product_gradient(pass);
        if (const ParamGrad to = pass.param_grad(node.weights); to.data != nullptr) {
            multiply(device, fork(device), kind(pass), {to.data, grad.channels, in.channels}, 1,
                     stack(pass, grad, true), stack(pass, in), to.adds ? 1 : 0, to.data);
        }
        sum_bias_gradient(device, pass.param_grad(node.bias), {grad}, pass.call.replicas);
        const ablate_value x = input(pass.program);
        if (!pass.needs_grad(x)) {
            return;
        }
        const auto multiply_into = [&](const Rows &out, const void *old) {
            multiply(device, device->main, kind(pass), stack(pass, out), 1, stack(pass, grad),
                     {pass.weights(node.weights), grad.channels, in.channels},
                     old != nullptr ? 1 : 0, old != nullptr ? old : out.data);
        };
        if (pass.grad_rows(x).element == Element::f32 && in.pitch == in.channels) {
            const Sink sink = pass.sink(x, {grad});
            multiply_into(sink.rows, sink.old.rows.data);
            return;
        }
        const Rows term = in.in_f32(pass.at<void>(pass.program.scratch));
        zero(device, term.data, term.bytes());
        multiply_into(term, nullptr);
        copy(device, pass.sink(x, {term}), {term});
    }
};

} // namespace

std::unique_ptr<Segment> match_linear(const Program &program, ablate_value first) {
    if (program.node(first).op != ABLATE_OP_LINEAR) {
        return nullptr;
    }
    auto segment = make_segment<Linear>(first, "cuBLAS", program.largest(first).positions() > 1);
    segment->absorb(program, ABLATE_OP_ACTIVATION);
    return segment;
}

} // namespace graph
