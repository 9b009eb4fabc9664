// Rotary positions as a node of their own.
#include "tokens/parts.cuh"

namespace graph {
namespace {

// Forwards with `direction` 1, and back with -1.
void rotate(ablate_device *device, const Sink &to, const Gradient &from, const float2 *rotations,
            const Units &units, float direction) {
    write(device, to, [=] __device__(const Place &place) {
        const int half = units.head_width / 2;
        const float2 *of_position =
            rotations + int64_t{place.position} * (units.padded_head_width / 2);
        const Octet own = from.load(place.row, place.channel);
        return make_octet([&](int k) {
            const int channel = min(place.channel + k, units.count() - 1);
            const int within = channel % units.head_width;
            const bool is_first = within < half;
            const float2 by = of_position[is_first ? within : within - half];
            const float partner = from.get(place.row, is_first ? channel + half : channel - half);
            return by.x * own[k] + (is_first ? -direction : direction) * by.y * partner;
        });
    });
}

struct RopeSegment : Segment {
    RotationTable rotations;

    void plan(Program &program) override {
        rotations.plan(program);
    }
    void forward(Pass &pass) override {
        rotate(pass.device, {pass.value(last())}, {pass.value(pass.node(last()).inputs[0])},
               rotations.fill(pass), heads_of(pass.program, last()), 1);
    }
    void backward(Pass &pass) override {
        if (const ablate_value input = pass.node(last()).inputs[0]; pass.needs_grad(input)) {
            const Gradient given = pass.gradient(last());
            rotate(pass.device, pass.sink(input, given), given, rotations.data(pass),
                   heads_of(pass.program, last()), -1);
        }
    }
};

} // namespace

std::unique_ptr<Segment> match_rope(const Program &program, ablate_value first) {
    if (program.node(first).op != ABLATE_OP_ROPE) {
        return nullptr;
    }
    auto segment = make_segment<RopeSegment>(first, "rope", true);
    segment->rotations.rope = first;
    return segment;
}

} // namespace graph
