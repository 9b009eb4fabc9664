// The embedding's segment. Its kernels take any shape.
#include "tokens/parts.cuh"

namespace graph {
namespace {

struct EmbeddingSegment : CarvedSegment {
    int vocabulary = 0, width = 0;
    char *workspace;
    float *own_copy;

    void carve(Carver &, Carver &scratch) override {
        scratch.take(own_copy, int64_t{batch.rows()} * round_up(width, 8));
        scratch.take(workspace, embedding_workspace_bytes(batch.extent(), vocabulary));
    }
    transformer::Embedding describe(const Pass &pass, const ParamGrad &grad) const {
        return {sequences_of(pass),
                batch.extent(),
                vocabulary,
                width,
                {pass.weights(pass.node(last()).weights), grad.data, grad.adds}};
    }
    void forward(Pass &pass) override {
        bind(pass);
        embed(pass.device, describe(pass, {}), static_cast<float *>(pass.value(last()).data));
    }
    void backward(Pass &pass) override {
        const ablate_param *table = pass.node(last()).weights;
        if (!trains(table)) {
            return;
        }
        bind(pass);
        const Gradient given = pass.gradient(last());
        float *grad = static_cast<float *>(pass.grad_rows(last()).data);
        if (given.rows.data != grad) { // it is lent, and the kernels would overwrite it
            grad = own_copy;
            copy(pass.device, {batch.view(grad, Element::f32, width)}, given);
        }
        embed_backward(pass.device, describe(pass, pass.param_grad(table)), grad, workspace);
    }
};

} // namespace

std::unique_ptr<Segment> match_embedding(const Program &program, ablate_value first) {
    const ablate_node &node = program.node(first);
    if (node.op != ABLATE_OP_EMBEDDING) {
        return nullptr;
    }
    auto segment = make_segment<EmbeddingSegment>(first, "embedding");
    segment->width = channels_of(program, first);
    segment->vocabulary = static_cast<int>(replica_count(node.weights) / segment->width);
    return segment;
}

} // namespace graph
