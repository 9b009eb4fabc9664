// Copies between the forms of a value.
#include "graph/rows.cuh"

namespace graph {
namespace {

__device__ int64_t dense_index(const Rows &rows, const Place &place) {
    return (int64_t{place.example} * rows.positions() + place.position) * rows.channels +
           place.channel;
}

__global__ void export_elements(float *to, Gradient from, bool adds) {
    await_inputs();
    const Rows &rows = from.rows;
    const int64_t i = element_index();
    const int64_t row = i / rows.channels;
    if (row < rows.count()) {
        const int example = static_cast<int>(row) / rows.positions();
        const int position = static_cast<int>(row) % rows.positions();
        ParamGrad{to, adds}.set(i, from.get(rows.row(example, position), i - row * rows.channels));
    }
}

__global__ void find_peak(Range *range, Rows rows) {
    await_inputs();
    const int octets = rows.pitch / 8;
    const int64_t i = element_index();
    const Octet octet = i / octets < rows.count() ? rows.load(i / octets, i % octets * 8) : Octet{};
    float peak = 0;
    for (const float value : octet.values) {
        peak = fmaxf(peak, fabsf(value));
    }
    raise_peak(range, peak);
    if (i == 0) {
        range->scale = 1;
    }
}

} // namespace

void copy(ablate_device *device, const Sink &to, const Gradient &from) {
    write(device, to, [=] __device__(const Place &at) { return from.load(at.row, at.channel); });
}

void import_dense(ablate_device *device, const Sink &to, const float *from) {
    const Rows rows = to.rows;
    write(device, to, [=] __device__(const Place &at) {
        const float *first = from + dense_index(rows, at);
        return make_octet([&](int k) { return at.channel + k < rows.channels ? first[k] : 0; });
    });
}

void export_dense(ablate_device *device, float *to, const Gradient &from, bool adds) {
    launch(device, device->main, export_elements,
           over_elements(int64_t{from.rows.count()} * from.rows.channels), to, from, adds);
}

void measure(ablate_device *device, Range *range, const Rows &rows) {
    launch(device, device->main, find_peak, over_elements(int64_t{rows.count()} * rows.pitch / 8),
           range, rows);
}

} // namespace graph
