/* Dense products of row-major matrices. */
#ifndef ABLATE_CPU_MATRIX_H
#define ABLATE_CPU_MATRIX_H

#include <ablate/ops/tensor.h>

/* out [rows][columns] = alpha a [rows][depth] b [depth][columns] + beta out, where `transpose`
 * says which operands are stored the other way round. */
typedef struct cpu_product {
    int64_t rows, columns, depth;
    unsigned transpose;
    float alpha, beta;
} cpu_product;

/* On the calling thread. */
void cpu_multiply(float *out, const float *a, const float *b, cpu_product product);

/* The tensor family's ops of these names. */
void cpu_matmul(ablate_device *device, ablate_tensor out, ablate_tensor a, ablate_tensor b,
                unsigned transpose, float alpha, float beta, ablate_precision precision);
void cpu_orthogonalize(ablate_device *device, const ablate_tensor *tensors, int count,
                       const float coefficients[3], int steps);
/* The linalg family's. */
void cpu_orthogonalize_by_steps(ablate_device *device, const ablate_tensor *tensors, int count,
                                const float *coefficients, int steps);

/* Euclidean. */
double cpu_length(const float *x, int64_t count);

#endif
