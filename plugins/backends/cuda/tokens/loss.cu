// The cross-entropy of tokens whose logits are stored.
#include "reduce.cuh"
#include "tokens/parts.cuh"

namespace graph {
namespace {

using transformer::Sequences;
using transformer::warps;

// A warp has a row, and reads it twice.
__global__ void find_losses(const Rows logits, const Sequences sequences, float *log_sums,
                            float *losses) {
    await_inputs();
    const int row = blockIdx.x * warps + threadIdx.x / 32;
    if (row >= logits.count()) {
        return;
    }
    const auto for_each_logit = [&](auto use) {
        for (int channel = threadIdx.x % 32 * 8; channel < logits.channels; channel += 256) {
            const Octet octet = logits.load(row, channel);
#pragma unroll
            for (int k = 0; k < 8; k++) {
                use(channel + k < logits.channels ? octet[k] : -INFINITY);
            }
        }
    };
    float top = -INFINITY;
    for_each_logit([&](float logit) { top = fmaxf(top, logit); });
    top = warp_max(top);
    float total = 0;
    for_each_logit([&](float logit) { total += __expf(logit - top); });
    const float above_top = logf(warp_sum(total));
    if (threadIdx.x % 32 == 0) {
        log_sums[row] = top + above_top;
        losses[row] = top - logits.get(row, sequences.token(row)[1]) + above_top;
    }
}

void write_gradient(ablate_device *device, const Sink &to, const Rows &logits,
                    const Sequences &sequences, const float *log_sums, float scale) {
    write(device, to, [=] __device__(const Place &place) {
        const Octet octet = logits.load(place.row, place.channel);
        const float log_sum = log_sums[place.row];
        const int target = sequences.token(place.row)[1] - place.channel;
        return make_octet(
            [&](int k) { return scale * (__expf(octet[k] - log_sum) - (k == target ? 1 : 0)); });
    });
}

struct TokenLoss : CarvedSegment {
    ablate_value logits = 0;
    float *log_sums, *losses;

    ablate_value shape_giver() const override {
        return logits;
    }
    void carve(Carver &memo, Carver &scratch) override {
        memo.take(log_sums, batch.rows());
        scratch.take(losses, batch.rows());
    }
    void forward(Pass &pass) override {
        bind(pass);
        launch(pass.device, pass.device->main, find_losses,
               {dim3(ceil_div(batch.rows(), warps)), dim3(32 * warps)}, pass.value(logits),
               sequences_of(pass), log_sums, losses);
        average_losses(pass.device, sequences_of(pass), batch.replicas, pass.call.losses, losses);
    }
    void backward(Pass &pass) override {
        bind(pass);
        const Rows rows = pass.value(logits);
        write_gradient(pass.device, pass.sink(logits, {rows}), rows, sequences_of(pass), log_sums,
                       pass.call.loss_scale / static_cast<float>(batch.context));
    }
};

} // namespace

std::unique_ptr<Segment> match_token_loss(const Program &program, ablate_value first) {
    if (program.node(first).op != ABLATE_OP_CROSS_ENTROPY || !program.has_tokens()) {
        return nullptr;
    }
    auto segment = make_segment<TokenLoss>(first, "cross-entropy of tokens", true);
    segment->logits = program.node(first).inputs[0];
    return segment;
}

} // namespace graph
