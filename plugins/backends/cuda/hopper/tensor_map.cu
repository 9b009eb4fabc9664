#include "hopper/tensor_map.cuh"

namespace hopper {
namespace {

using Encoder = decltype(&cuTensorMapEncodeTiled);

// Looked up at run time, so that the plugin loads on a machine without a driver, and can say so.
Encoder find_encoder() {
    void *function = nullptr;
    (void)cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, 12000,
                                           cudaEnableDefault, nullptr);
    return reinterpret_cast<Encoder>(function);
}

} // namespace

CUtensorMap describe_map(ablate_device *device, const Map &map, Box box) {
    static const Encoder encode = find_encoder();
    const auto wide = [](int value) { return static_cast<cuuint64_t>(value); };
    const auto narrow = [](int value) { return static_cast<cuuint32_t>(value); };
    const cuuint64_t sides[] = {wide(map.pitch), wide(map.batch), wide(map.width),
                                wide(map.height)};
    const cuuint64_t image_bytes = sizeof(half) * map.pitch;
    const cuuint64_t strides[] = {image_bytes, image_bytes * map.batch,
                                  image_bytes * map.batch * map.width};
    const cuuint32_t box_sides[] = {narrow(box.channels), narrow(box.images), narrow(box.pixels),
                                    1};
    const cuuint32_t steps[] = {1, 1, 1, 1};
    CUtensorMap description = {};
    if (encode == nullptr ||
        encode(&description, CU_TENSOR_MAP_DATA_TYPE_FLOAT16, 4, map.data, sides, strides,
               box_sides, steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
               box.channels == 64 ? CU_TENSOR_MAP_SWIZZLE_128B : CU_TENSOR_MAP_SWIZZLE_64B,
               CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
               CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) != CUDA_SUCCESS) {
        fail(device, "describing a map for TMA", "the driver refused it");
    }
    return description;
}

} // namespace hopper
