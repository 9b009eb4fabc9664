/* Tensors: borrowed views of dense, row-major memory on the trial's device. */
#ifndef ABLATE_TENSOR_H
#define ABLATE_TENSOR_H

#include <stddef.h>
#include <stdint.h>

#define ABLATE_MAX_RANK 6

typedef enum ablate_dtype {
    ABLATE_F32 = 0,
    ABLATE_I32,
    ABLATE_U8,
    ABLATE_U16,
} ablate_dtype;

/* Fixed; passed by value. `data` is a device pointer: only ops and kernels may follow it. */
typedef struct ablate_tensor {
    void *data;
    ablate_dtype dtype;
    int32_t rank;
    int64_t shape[ABLATE_MAX_RANK];
} ablate_tensor;

/* An fp32 tensor of the given sides, without memory yet: `ABLATE_SHAPE(rows, columns)`. C only. */
#define ABLATE_SHAPE(...)                                                                          \
    ((ablate_tensor){.rank = (int32_t)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)),        \
                     .shape = {__VA_ARGS__}})

static inline size_t ablate_dtype_bytes(ablate_dtype dtype) {
    if (dtype == ABLATE_U8) {
        return 1;
    }
    return dtype == ABLATE_U16 ? 2 : 4;
}

static inline int64_t ablate_tensor_count(ablate_tensor tensor) {
    int64_t count = 1;
    for (int32_t axis = 0; axis < tensor.rank; axis++) {
        count *= tensor.shape[axis];
    }
    return count;
}

static inline size_t ablate_tensor_bytes(ablate_tensor tensor) {
    return (size_t)ablate_tensor_count(tensor) * ablate_dtype_bytes(tensor.dtype);
}

/* Entries `first` to `first + count - 1` of the leading axis. */
static inline ablate_tensor ablate_tensor_slice(ablate_tensor tensor, int64_t first,
                                                int64_t count) {
    tensor.shape[0] = 1;
    tensor.data = (char *)tensor.data + (size_t)first * ablate_tensor_bytes(tensor);
    tensor.shape[0] = count;
    return tensor;
}

/* Entry `index` of the leading axis, without that axis. */
static inline ablate_tensor ablate_tensor_at(ablate_tensor tensor, int64_t index) {
    tensor = ablate_tensor_slice(tensor, index, 1);
    tensor.rank--;
    for (int32_t axis = 0; axis < tensor.rank; axis++) {
        tensor.shape[axis] = tensor.shape[axis + 1];
    }
    return tensor;
}

/* The same elements along one axis. */
static inline ablate_tensor ablate_tensor_flat(ablate_tensor tensor) {
    tensor.shape[0] = ablate_tensor_count(tensor);
    tensor.rank = 1;
    return tensor;
}

/* The start of a buffer's memory with another shape, which must not need more of it. */
static inline ablate_tensor ablate_tensor_reshape(ablate_tensor buffer, ablate_tensor shape) {
    shape.data = buffer.data;
    shape.dtype = buffer.dtype;
    return shape;
}

#endif
