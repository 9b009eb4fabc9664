// Where a pass finds values, and how the terms of a gradient add up.
#include "graph/program.cuh"

#include <cassert>

namespace graph {
namespace {

Rows shaped(const Program &program, ablate_value id, ablate_shape shape, int replicas,
            int examples) {
    const Value &value = program.values[id];
    return {nullptr,
            value.element,
            !program.has_tokens(),
            program.node(id).is_shared ? replicas : replicas * examples,
            shape.height,
            shape.width,
            shape.channels,
            value.pitch};
}

} // namespace

Rows Program::largest(ablate_value value) const {
    return shaped(*this, value, graph.states[value].shape, graph.replicas, graph.examples);
}

Pass::Pass(const Program &program, const ablate_pass &call, bool is_first)
    : device(program.device), program(program), call(call), is_first(is_first),
      gradients(program.values.size()) {}

// Each input's term may need its source measured, a range for itself, and one on the way.
int Pass::most_ranges(const Program &program) {
    return 3 * ABLATE_MAX_INPUTS * program.graph.count;
}

Rows Pass::value(ablate_value id) const {
    Rows rows = shaped(program, id, state(id).shape, call.replicas, call.examples);
    rows.data = program.values[id].is_stored ? at<void>(program.values[id].data) : nullptr;
    return rows;
}

Rows Pass::grad_rows(ablate_value id) const {
    Rows rows = value(id);
    rows.data = at<void>(program.values[id].grad);
    rows.element = program.values[id].grad_element;
    return rows;
}

Range *Pass::new_range() {
    assert(ranges_used < most_ranges(program));
    return at<Range>(program.ranges) + ranges_used++;
}

RangeChoice Pass::choose_range(const Gradient &from, float growth) {
    const Range *guide = from.range;
    if (guide == nullptr) {
        Range *measured = new_range();
        measure(device, measured, from.rows);
        guide = measured;
    }
    return {new_range(), guide, growth, nullptr};
}

Sink Pass::sink(ablate_value id, const Gradient &from, float growth) {
    Sink sink = {grad_rows(id), {}, gradients[id]};
    if (sink.rows.element == Element::f16) {
        sink.choice = choose_range(from, growth);
        sink.choice.old = sink.old.range;
    }
    gradients[id] = {sink.rows, sink.choice.range};
    return sink;
}

void Pass::lend(ablate_value id, const Gradient &term) {
    const Rows own = grad_rows(id);
    if (gradients[id].rows.data == nullptr && term.rows.element == own.element &&
        term.rows.pitch == own.pitch) {
        gradients[id] = term;
    } else {
        copy(device, sink(id, term), term);
    }
}

float *Pass::weights(const ablate_param *param) const {
    return param == nullptr ? nullptr
                            : static_cast<float *>(param->value.data) +
                                  call.first_replica * replica_count(param);
}

ParamGrad Pass::param_grad(const ablate_param *param) {
    if (!trains(param)) {
        return {};
    }
    const bool is_begun = std::ranges::find(begun, param) != begun.end();
    if (is_begun) {
        join(device);
    } else {
        begun.push_back(param);
    }
    return {static_cast<float *>(param->grad.data) + call.first_replica * replica_count(param),
            is_begun || call.accumulate};
}

} // namespace graph
