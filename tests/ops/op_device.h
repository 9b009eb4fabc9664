/* An open device with its op tables. */
#ifndef ABLATE_TESTS_OP_DEVICE_H
#define ABLATE_TESTS_OP_DEVICE_H

#include "engine/device.h"

#include <ablate/ops/convnet.h>
#include <ablate/ops/tensor.h>

typedef struct op_device {
    const ablate_backend *backend;
    ablate_device *handle;
    /* Copies, so that a test can plant a fault in one. */
    ablate_tensor_ops tensor;
    ablate_image_ops image;
    ablate_convnet_ops convnet;
} op_device;

/* Borrows the device. ABLATE_BAD_INPUT if it lacks a family. */
ablate_status op_device_bind(op_device *self, const device *opened, ablate_error *error);

#endif
