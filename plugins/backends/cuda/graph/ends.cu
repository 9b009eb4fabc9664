// The two ends of a graph on images or vectors: its input, and its loss.
#include "families.cuh"
#include "graph/program.cuh"
#include "reduce.cuh"

namespace graph {
namespace {

// The batch as fp32 [example][position][channel], perhaps in the program's scratch.
const float *dense_input(Pass &pass) {
    const ablate_image_batch *images = pass.call.images;
    if (pass.program.graph.kind != ABLATE_DATA_IMAGES) {
        return pass.call.vectors;
    }
    if (images->gathered.data != nullptr) {
        return floats(images->gathered);
    }
    const ablate_tensor gathered = {pass.at<void>(pass.program.scratch)};
    image_ops.gather(pass.device, gathered, images);
    return floats(gathered);
}

// With the flattening that may follow. Tokens are read where they lie.
struct Input : Segment {
    void plan(Program &program) override {
        if (program.has_tokens()) {
            program.values[0].is_stored = false;
        } else {
            const Rows rows = program.largest(0);
            program.reserve_scratch(sizeof(float) * rows.count() * rows.channels);
        }
    }
    void forward(Pass &pass) override {
        if (!pass.program.has_tokens()) {
            import_dense(pass.device, {pass.value(last())}, dense_input(pass));
        }
    }
    void backward(Pass &) override {}
};

struct Loss : Segment {
    Buffer copied, grad;

    ablate_value logits(const Program &program) const {
        return program.node(last()).inputs[0];
    }
    void plan(Program &program) override {
        const size_t bytes = program.largest(logits(program)).in_f32(nullptr).bytes();
        copied = program.reserve(bytes);
        grad = program.reserve(bytes);
    }
    void forward(Pass &pass) override {
        const ablate_pass &call = pass.call;
        Rows rows = pass.value(logits(pass.program));
        if (call.logits != nullptr) {
            export_dense(pass.device, call.logits, {rows});
        }
        if (call.losses == nullptr && !pass.needs_grad(last())) {
            return;
        }
        if (rows.element != Element::f32) {
            copy(pass.device, {rows.in_f32(pass.at<void>(copied))}, {rows});
            rows = rows.in_f32(pass.at<void>(copied));
        }
        const bool has_grad = pass.needs_grad(last());
        Range *range = has_grad ? pass.new_range() : nullptr;
        cross_entropy_of_rows(pass.device, call.losses, has_grad ? pass.at<float>(grad) : nullptr,
                              static_cast<const float *>(rows.data), call.targets, rows.count(),
                              rows.channels, rows.pitch, call.loss_scale, range);
        pass.set_gradient(last(), {rows.in_f32(pass.at<void>(grad)), range});
    }
    void backward(Pass &pass) override {
        pass.lend(logits(pass.program), pass.gradient(last()));
    }
};

} // namespace

std::unique_ptr<Segment> match_input(const Program &program, ablate_value first) {
    if (program.node(first).op != ABLATE_OP_INPUT) {
        return nullptr;
    }
    auto segment = make_segment<Input>(first, "gather");
    segment->absorb(program, ABLATE_OP_FLATTEN);
    return segment;
}

std::unique_ptr<Segment> match_loss(const Program &program, ablate_value first) {
    return program.node(first).op == ABLATE_OP_CROSS_ENTROPY && !program.has_tokens()
               ? make_segment<Loss>(first, "cross-entropy")
               : nullptr;
}

} // namespace graph
