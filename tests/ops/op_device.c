#include "ops/op_device.h"

ablate_status op_device_bind(op_device *self, const device *opened, ablate_error *error) {
    const ablate_backend *backend = opened->backend;
    ablate_device *handle = opened->handle;
    const ablate_tensor_ops *tensor =
        backend->family(handle, ABLATE_TENSOR_OPS, ABLATE_TENSOR_OPS_REVISION);
    const ablate_image_ops *image =
        backend->family(handle, ABLATE_IMAGE_OPS, ABLATE_IMAGE_OPS_REVISION);
    const ablate_convnet_ops *convnet =
        backend->family(handle, ABLATE_CONVNET_OPS, ABLATE_CONVNET_OPS_REVISION);
    if (!tensor || !image || !convnet) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "the back end '%s' lacks the tensor, image or convnet ops",
                           opened->backend_name);
    }
    *self = (op_device){backend, handle, *tensor, *image, *convnet};
    return ABLATE_OK;
}
