// TMA's description of a map.
#pragma once

#include "convnet/layout.cuh"

#include <cuda.h>

namespace hopper {

// A box of one row of a map. In shared memory it is [pixels][images][channels], swizzled.
struct Box {
    int channels; // 32 or 64
    int images, pixels;
};

CUtensorMap describe_map(ablate_device *device, const Map &map, Box box);

} // namespace hopper
