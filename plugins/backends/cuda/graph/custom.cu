// A plugin's own layer, on dense fp32 copies of its values.
#include "graph/program.cuh"

namespace graph {
namespace {

struct Custom : Segment {
    struct Copies {
        Buffer value, grad;
    };
    Copies inputs[ABLATE_MAX_INPUTS], output;

    void plan(Program &program) override {
        const auto reserve = [&](ablate_value id) {
            const Rows rows = program.largest(id);
            const size_t bytes = sizeof(float) * rows.count() * rows.channels;
            return Copies{program.reserve(bytes), program.reserve(bytes)};
        };
        const ablate_node &node = program.node(last());
        for (int k = 0; k < node.input_count; k++) {
            inputs[k] = reserve(node.inputs[k]);
        }
        output = reserve(last());
    }

    void call_replicas(Pass &pass, bool backward) const {
        const ablate_node &node = pass.node(last());
        const ablate_custom_layer &layer = *node.custom;
        for (int replica = 0; replica < pass.call.replicas; replica++) {
            const auto tensor = [&](ablate_value id, Buffer buffer) {
                const Rows rows = pass.value(id);
                const int examples = rows.examples / pass.call.replicas;
                const ablate_tensor all = {pass.at<void>(buffer),
                                           ABLATE_F32,
                                           4,
                                           {rows.examples, rows.height, rows.width, rows.channels}};
                return ablate_tensor_slice(all, replica * examples, examples);
            };
            ablate_custom_call call = {
                .output = tensor(last(), output.value),
                .output_grad = tensor(last(), output.grad),
                .training = pass.state(last()).training,
                .key = ablate_random_bits(
                    ablate_random_bits(pass.call.key, ablate_node_salt(&node)),
                    pass.call.first_example + replica * pass.call.replica_stride),
            };
            for (int k = 0; k < node.input_count; k++) {
                call.inputs[k] = tensor(node.inputs[k], inputs[k].value);
                call.input_grads[k] = tensor(node.inputs[k], inputs[k].grad);
            }
            (backward ? layer.backward : layer.forward)(layer.state, layer.trial, &call);
        }
    }

    void forward(Pass &pass) override {
        const ablate_node &node = pass.node(last());
        for (int k = 0; k < node.input_count; k++) {
            export_dense(pass.device, pass.at<float>(inputs[k].value),
                         {pass.value(node.inputs[k])});
        }
        call_replicas(pass, false);
        import_dense(pass.device, {pass.value(last())}, pass.at<float>(output.value));
    }

    void backward(Pass &pass) override {
        const ablate_node &node = pass.node(last());
        const Gradient grad = pass.gradient(last());
        export_dense(pass.device, pass.at<float>(output.grad), grad);
        call_replicas(pass, true);
        for (int k = 0; k < node.input_count; k++) {
            if (pass.needs_grad(node.inputs[k])) {
                import_dense(pass.device, pass.sink(node.inputs[k], grad),
                             pass.at<float>(inputs[k].grad));
            }
        }
    }
};

} // namespace

std::unique_ptr<Segment> match_custom(const Program &program, ablate_value first) {
    return program.node(first).op == ABLATE_OP_CUSTOM
               ? make_segment<Custom>(first, "the plugin's own", true)
               : nullptr;
}

} // namespace graph
