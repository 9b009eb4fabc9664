// The instances of Hopper's 3x3 convolution for the gradient by the input.
#include "hopper/taps_3x3.cuh"

namespace hopper {

int convolve_backward(ablate_device *device, const Convolution &job) {
    if (kind_of(job) == Kind::backward) {
        return convolve_plain<Kind::backward>(device, job);
    }
    return launch_cheapest<Kind::merge, TileShape<15, 16>, TileShape<7, 32>, TileShape<3, 64>,
                           TileShape<2, 80>, TileShape<16, 16>, TileShape<8, 32>, TileShape<4, 64>>(
        device, job, Taps3x3{});
}

} // namespace hopper
