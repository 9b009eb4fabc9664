// Pooling over any window.
#include "graph/program.cuh"
#include "graph/sums.cuh"

namespace graph {
namespace {

struct PoolWindow {
    int height, width, stride, padding;

    PoolWindow(const ablate_node &node, const Rows &in)
        : height(node.side > 0 ? node.side : in.height),
          width(node.side > 0 ? node.side : in.width), stride(node.side > 0 ? node.stride : 1),
          padding(node.side > 0 ? node.padding : 0) {}

    // The input's lines under an output's, and the other way round. Both ends are included.
    __device__ int2 under(int out, int side, int size) const {
        return {max(out * stride - padding, 0), min(out * stride - padding + side, size) - 1};
    }
    __device__ int2 over(int in, int side, int size) const {
        return {max(in + padding - side + stride, 0) / stride,
                min((in + padding) / stride, size - 1)};
    }
};

struct Pool : Segment {
    Buffer winner_buffer; // of the maxima: their positions, as fp32

    bool takes_max(const Program &program) const {
        return program.node(last()).op == ABLATE_OP_MAX_POOL;
    }
    void plan(Program &program) override {
        winner_buffer = program.reserve(
            takes_max(program) ? program.largest(last()).in_f32(nullptr).bytes() : 0);
    }

    void forward(Pass &pass) override {
        const ablate_node &node = pass.node(last());
        const Rows in = pass.value(node.inputs[0]), out = pass.value(last());
        const PoolWindow window(node, in);
        const float share = 1.0F / static_cast<float>(window.height * window.width);
        const bool is_max = takes_max(pass.program);
        if (!is_max && node.side == 0) {
            const Totals totals = sum_rows<1>(pass.device, {in, in.examples, false},
                                              [=] __device__(Octet * sums, const Place &at) {
                                                  sums[0] += in.load(at.row, at.channel);
                                              });
            write(pass.device, {out}, [=] __device__(const Place &at) {
                return make_octet(
                    [&](int k) { return share * totals.at(at.row, 0, at.channel + k); });
            });
            return;
        }
        const Rows winners = out.in_f32(pass.at<void>(winner_buffer));
        const bool keeps_winners = is_max && pass.needs_grad(last());
        write(pass.device, {out}, [=] __device__(const Place &at) {
            const int2 down = window.under(at.position / out.width, window.height, in.height);
            const int2 across = window.under(at.position % out.width, window.width, in.width);
            Octet sum = {}, best = {}, winner = {};
            for (int y = down.x; y <= down.y; y++) {
#pragma unroll 2
                for (int x = across.x; x <= across.y; x++) {
                    const Octet value = in.load(in.row(at.example, y * in.width + x), at.channel);
                    sum += value;
#pragma unroll
                    for (int k = 0; k < 8; k++) {
                        if ((y == down.x && x == across.x) || value[k] > best[k] ||
                            isnan(value[k])) {
                            best[k] = value[k];
                            winner[k] = y * in.width + x;
                        }
                    }
                }
            }
            if (keeps_winners) {
                winners.store(at.row, at.channel, winner);
            }
            return is_max ? best : share * sum;
        });
    }

    void backward(Pass &pass) override {
        const ablate_node &node = pass.node(last());
        const Gradient grad = pass.gradient(last());
        const Rows in = pass.value(node.inputs[0]), out = grad.rows;
        const Rows winners = out.in_f32(pass.at<void>(winner_buffer));
        const PoolWindow window(node, in);
        const bool is_max = takes_max(pass.program);
        const float share = is_max ? 1 : 1.0F / static_cast<float>(window.height * window.width);
        write(pass.device, pass.sink(node.inputs[0], grad, share), [=] __device__(const Place &at) {
            const int2 down = window.over(at.position / in.width, window.height, out.height);
            const int2 across = window.over(at.position % in.width, window.width, out.width);
            Octet sum = {};
            for (int y = down.x; y <= down.y; y++) {
                for (int x = across.x; x <= across.y; x++) {
                    const int row = out.row(at.example, y * out.width + x);
                    const Octet term = grad.load(row, at.channel);
                    const Octet winner = is_max ? winners.load(row, at.channel) : Octet{};
                    sum += make_octet(
                        [&](int k) { return !is_max || winner[k] == at.position ? term[k] : 0; });
                }
            }
            return share * sum;
        });
    }
};

} // namespace

std::unique_ptr<Segment> match_pool(const Program &program, ablate_value first) {
    const ablate_op op = program.node(first).op;
    return op == ABLATE_OP_MAX_POOL || op == ABLATE_OP_MEAN_POOL
               ? make_segment<Pool>(first, "pool", true)
               : nullptr;
}

} // namespace graph
