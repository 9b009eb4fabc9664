// Dense products through cuBLAS.
#pragma once

#include "device.cuh"

// A stack of dense, row-major matrices.
struct MatrixStack {
    void *data;
    int64_t rows, columns;
    bool transposed = false; // how a product reads it
};

struct ProductKind {
    cudaDataType element;
    cublasComputeType_t compute;
    int32_t stack;
};

// out = alpha a b + beta addend, on the main queue. `addend` has the shape of `out`, or is it.
void multiply(ablate_device *device, const ProductKind &kind, const MatrixStack &out, float alpha,
              const MatrixStack &a, const MatrixStack &b, float beta, const void *addend);
