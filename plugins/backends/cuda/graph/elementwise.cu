// Element-wise ops of any shape, each a pass over memory.
#include "graph/activations.cuh"
#include "graph/sums.cuh"

namespace graph {
namespace {

struct Param : Segment {
    void forward(Pass &pass) override {
        import_dense(pass.device, {pass.value(last())}, pass.weights(pass.node(last()).weights));
    }
    void backward(Pass &pass) override {
        const ParamGrad grad = pass.param_grad(pass.node(last()).weights);
        export_dense(pass.device, grad.data, pass.gradient(last()), grad.adds);
    }
};

struct Unary : Segment {
    ablate_value input(const Pass &pass) const {
        return pass.node(last()).inputs[0];
    }
};

struct Activate : Unary {
    void forward(Pass &pass) override {
        const Rows x = pass.value(input(pass));
        const AnyActivation activation(pass.node(last()).activation);
        write(pass.device, {pass.value(last())}, [=] __device__(const Place &at) {
            return activation.value(x.load(at.row, at.channel));
        });
    }
    void backward(Pass &pass) override {
        const Rows x = pass.value(input(pass));
        const Gradient grad = pass.gradient(last());
        const AnyActivation activation(pass.node(last()).activation);
        write(pass.device, pass.sink(input(pass), grad), [=] __device__(const Place &at) {
            return grad.load(at.row, at.channel) * activation.slope(x.load(at.row, at.channel));
        });
    }
};

struct Scale : Unary {
    static void apply(ablate_device *device, const Sink &to, const Gradient &from, float factor,
                      float offset) {
        write(device, to, [=] __device__(const Place &at) {
            const Octet x = from.load(at.row, at.channel);
            return make_octet([&](int k) { return fmaf(factor, x[k], offset); });
        });
    }
    void forward(Pass &pass) override {
        const ablate_node &node = pass.node(last());
        apply(pass.device, {pass.value(last())}, {pass.value(input(pass))}, node.factor,
              node.offset);
    }
    void backward(Pass &pass) override {
        const float factor = pass.node(last()).factor;
        const Gradient grad = pass.gradient(last());
        apply(pass.device, pass.sink(input(pass), grad, fabsf(factor)), grad, factor, 0);
    }
};

struct Dropout : Unary {
    void apply(Pass &pass, const Sink &to, const Gradient &from) const {
        const ablate_node &node = pass.node(last());
        const ablate_key *pass_key = pass.key();
        const ablate_key salt = ablate_node_salt(&node);
        const float rate = node.rate;
        const bool per_example = node.per_example;
        const int first = pass.call.first_example, examples = pass.call.examples;
        const int replica_stride = pass.call.replica_stride;
        write(pass.device, to, [=] __device__(const Place &at) {
            const ablate_key key = ablate_random_bits(*pass_key, salt);
            const Rows &rows = from.rows;
            const uint64_t example =
                first + at.example / examples * replica_stride + at.example % examples;
            const uint64_t i =
                (example * rows.positions() + at.position) * rows.channels + at.channel;
            const Octet x = 1 / (1 - rate) * from.load(at.row, at.channel);
            const auto kept = [&](auto index) {
                return make_octet(
                    [&](int k) { return ablate_dropout_keeps(key, index(k), rate) ? x[k] : 0; });
            };
            if (per_example) {
                return kept([&](int) { return example; });
            }
            if (i % 4 == 0) { // spelled so that the compiler sees the two draws
                return kept([&](int k) { return (i / 4 + k / 4) << 2 | k % 4; });
            }
            return kept([&](int k) { return i + k; });
        });
    }
    void forward(Pass &pass) override {
        if (pass.state(last()).training) {
            apply(pass, {pass.value(last())}, {pass.value(input(pass))});
        } else {
            copy(pass.device, {pass.value(last())}, {pass.value(input(pass))});
        }
    }
    void backward(Pass &pass) override {
        const Gradient grad = pass.gradient(last());
        if (pass.state(last()).training) {
            apply(pass, pass.sink(input(pass), grad), grad);
        } else {
            pass.lend(input(pass), grad);
        }
    }
};

struct Flatten : Unary {
    void forward(Pass &pass) override {
        const Rows x = pass.value(input(pass));
        write(pass.device, {pass.value(last())}, [=] __device__(const Place &at) {
            return make_octet([&](int k) {
                const int position = (at.channel + k) / x.channels;
                return position < x.positions()
                           ? x.get(x.row(at.example, position), (at.channel + k) % x.channels)
                           : 0;
            });
        });
    }
    void backward(Pass &pass) override {
        const Gradient grad = pass.gradient(last());
        const Sink sink = pass.sink(input(pass), grad);
        const int channels = sink.rows.channels;
        write(pass.device, sink, [=] __device__(const Place &at) {
            return make_octet([&](int k) {
                return at.channel + k < channels
                           ? grad.get(at.example, at.position * channels + at.channel + k)
                           : 0;
            });
        });
    }
};

// The second operand of an add or a multiply, as seen from the first.
struct Broadcast {
    Rows rows;
    int run; // of examples that share one of its own

    Broadcast(const Rows &second, const Rows &first)
        : rows(second), run(first.examples / second.examples) {}

    __device__ Octet load(const Place &at) const {
        const int row = rows.row(run == 1 ? at.example : at.example / run,
                                 rows.positions() > 1 ? at.position : 0);
        if (rows.channels > 1) {
            return rows.load(row, at.channel);
        }
        const float value = rows.get(row, 0);
        return make_octet([&](int) { return value; });
    }
};

struct Binary : Segment {
    void forward(Pass &pass) override {
        const ablate_node &node = pass.node(last());
        const Rows x = pass.value(node.inputs[0]);
        const Broadcast y(pass.value(node.inputs[1]), x);
        const bool adds = node.op == ABLATE_OP_ADD;
        write(pass.device, {pass.value(last())}, [=] __device__(const Place &at) {
            return adds ? x.load(at.row, at.channel) + y.load(at)
                        : x.load(at.row, at.channel) * y.load(at);
        });
    }

    // Of an operand that has the result's shape.
    void give_whole(Pass &pass, ablate_value operand, ablate_value other) const {
        const Gradient grad = pass.gradient(last());
        if (pass.node(last()).op == ABLATE_OP_ADD) {
            pass.lend(operand, grad);
            return;
        }
        const Broadcast factor(pass.value(other), grad.rows);
        write(pass.device, pass.sink(operand, grad), [=] __device__(const Place &at) {
            return grad.load(at.row, at.channel) * factor.load(at);
        });
    }

    void give_summed(Pass &pass, ablate_value operand, ablate_value other) const {
        const Gradient grad = pass.gradient(last());
        const Rows x = pass.value(other);
        const Rows own = pass.value(operand);
        const bool adds = pass.node(last()).op == ABLATE_OP_ADD;
        const Folding folding(grad.rows, own.examples, own.positions() > 1);
        const Totals totals =
            sum_rows<1>(pass.device, folding, [=] __device__(Octet * sums, const Place &at) {
                const Octet term = grad.load(at.row, at.channel);
                sums[0] += adds ? term : term * x.load(at.row, at.channel);
            });
        const int spread = own.channels == 1 ? x.channels : 1;
        const float growth = sqrtf(static_cast<float>(folding.folded.count()) * spread);
        write(pass.device, pass.sink(operand, grad, growth), [=] __device__(const Place &at) {
            if (spread == 1) {
                return make_octet([&](int k) { return totals.at(at.row, 0, at.channel + k); });
            }
            Octet sums = {};
#pragma unroll 4
            for (int c = 0; c < spread; c += 8) {
                sums += make_octet([&](int k) { return totals.at(at.row, 0, c + k); });
            }
            return Octet{sums[0] + sums[1] + sums[2] + sums[3] + sums[4] + sums[5] + sums[6] +
                         sums[7]};
        });
    }

    void backward(Pass &pass) override {
        const ablate_value *inputs = pass.node(last()).inputs;
        const Rows x = pass.value(inputs[0]), y = pass.value(inputs[1]);
        if (pass.needs_grad(inputs[0])) {
            give_whole(pass, inputs[0], inputs[1]);
        }
        if (!pass.needs_grad(inputs[1])) {
            return;
        }
        if (y.count() == x.count() && y.channels == x.channels) {
            give_whole(pass, inputs[1], inputs[0]);
        } else {
            give_summed(pass, inputs[1], inputs[0]);
        }
    }
};

} // namespace

std::unique_ptr<Segment> match_elementwise(const Program &program, ablate_value first) {
    const char *kernel = "element-wise";
    switch (program.node(first).op) {
    case ABLATE_OP_PARAM:
        return make_segment<Param>(first, "copy");
    case ABLATE_OP_ACTIVATION:
        return make_segment<Activate>(first, kernel, true);
    case ABLATE_OP_SCALE:
        return make_segment<Scale>(first, kernel, true);
    case ABLATE_OP_DROPOUT:
        return make_segment<Dropout>(first, kernel, true);
    case ABLATE_OP_FLATTEN:
        return make_segment<Flatten>(first, "copy", true);
    case ABLATE_OP_ADD:
    case ABLATE_OP_MULTIPLY:
        return make_segment<Binary>(first, kernel, true);
    default:
        return nullptr;
    }
}

} // namespace graph
