// Which kernel a convolution runs on.
#include "window/window.cuh"

#include <algorithm>

namespace window {

Kernel choose_kernel(const ablate_device *device, const Window &window, bool transposed,
                     const Map &in, const Map &out) {
    constexpr int64_t least_narrow_elements = 1 << 22; // to fill its large tiles
    const int64_t elements = std::max(in.elements(), out.elements());
    if (device->path == KernelPath::hopper && suits_hopper(window) && in.pitch >= 32 &&
        out.pitch > 32 && (in.pitch > 32 || elements > least_narrow_elements)) {
        return Kernel::hopper;
    }
    const bool is_narrow = window.groups > 1 || out.pitch <= 32 || in.pitch <= 32;
    return is_narrow && fits_narrow(device, window, transposed, in, out) ? Kernel::narrow
                                                                         : Kernel::tiled;
}

int convolve(ablate_device *device, const Job &job) {
    switch (job.filters.bands.kernel) {
    case Kernel::narrow:
        return convolve_narrow(device, job);
    case Kernel::hopper:
        return convolve_on_hopper(device, job);
    default:
        return convolve_tiled(device, job);
    }
}

} // namespace window
