// The table of the rotary positions.
#include "transformer/kernels.cuh"

namespace transformer {
namespace {

__global__ void find_rotations(float2 *rotations, int context, const Units units, double base) {
    await_inputs();
    const int padded_pairs = units.padded_head_width / 2;
    const int pairs = units.head_width / 2;
    if (const int64_t i = element_index(); i < int64_t{context} * padded_pairs) {
        const int pair = static_cast<int>(i % padded_pairs);
        const double rate = pair < pairs ? pow(base, -static_cast<double>(pair) / pairs) : 0;
        double sine = 0;
        double cosine = 0;
        sincos(static_cast<double>(i / padded_pairs) * rate, &sine, &cosine);
        rotations[i] = {static_cast<float>(cosine), static_cast<float>(sine)};
    }
}

} // namespace

void fill_rotations(ablate_device *device, float2 *rotations, int context, const Units &units,
                    double base) {
    launch(device, device->main, find_rotations,
           over_elements(int64_t{context} * (units.padded_head_width / 2)), rotations, context,
           units, base);
}

} // namespace transformer
