#include "matrix.h"

#include "blas.h"
#include "device.h"

#include <cblas.h>
#include <string.h>

/* The Fortran name, because GSL brings a slow cblas_sgemm into the program, and the loader would
 * bind that name to it rather than to OpenBLAS. */
// NOLINTNEXTLINE(readability-identifier-naming)
void sgemm_(const char *transpose_a, const char *transpose_b, const blasint *m, const blasint *n,
            const blasint *k, const float *alpha, const float *a, const blasint *a_stride,
            const float *b, const blasint *b_stride, const float *beta, float *c,
            const blasint *c_stride);

enum { ROWS_PER_PART = 256 };

/* Rows `first` to `end - 1` of the product. Fortran sees each matrix transposed: out' = b' a'. */
static void multiply_rows(float *out, const float *a, const float *b, cpu_product product,
                          int64_t first, int64_t end) {
    const bool turn_a = product.transpose & ABLATE_TRANSPOSE_A;
    const bool turn_b = product.transpose & ABLATE_TRANSPOSE_B;
    const blasint rows = (blasint)(end - first);
    const blasint columns = (blasint)product.columns;
    const blasint depth = (blasint)product.depth;
    const blasint a_stride = turn_a ? (blasint)product.rows : depth;
    const blasint b_stride = turn_b ? depth : columns;
    cpu_blas_enter();
    sgemm_(turn_b ? "T" : "N", turn_a ? "T" : "N", &columns, &rows, &depth, &product.alpha, b,
           &b_stride, a + first * (turn_a ? 1 : depth), &a_stride, &product.beta,
           out + first * columns, &columns);
    cpu_blas_leave();
}

void cpu_multiply(float *out, const float *a, const float *b, cpu_product product) {
    multiply_rows(out, a, b, product, 0, product.rows);
}

double cpu_length(const float *x, int64_t count) {
    double squares = 0;
    for (int64_t i = 0; i < count; i++) {
        squares += (double)x[i] * x[i];
    }
    return sqrt(squares);
}

typedef struct matmul_job {
    float *out;
    const float *a, *b;
    cpu_product product;
    int64_t bands; /* of rows, in each matrix */
} matmul_job;

static void multiply_band(const void *argument, const cpu_part *part) {
    const matmul_job *job = argument;
    const cpu_product product = job->product;
    const int64_t matrix = part->first / job->bands;
    const int64_t first = part->first % job->bands * ROWS_PER_PART;
    multiply_rows(job->out + matrix * product.rows * product.columns,
                  job->a + matrix * product.rows * product.depth,
                  job->b + matrix * product.depth * product.columns, product, first,
                  cpu_min(first + ROWS_PER_PART, product.rows));
}

void cpu_matmul(ablate_device *device, ablate_tensor out, ablate_tensor a, ablate_tensor b,
                unsigned transpose, float alpha, float beta, ablate_precision precision) {
    (void)precision;
    const int64_t rows = out.shape[out.rank - 2];
    const int64_t depth = a.shape[a.rank - (transpose & ABLATE_TRANSPOSE_A ? 2 : 1)];
    const matmul_job job = {
        .out = out.data,
        .a = a.data,
        .b = b.data,
        .product = {rows, out.shape[out.rank - 1], depth, transpose, alpha, beta},
        .bands = (rows + ROWS_PER_PART - 1) / ROWS_PER_PART,
    };
    const int64_t matrices = out.rank == 3 ? out.shape[0] : 1;
    cpu_for(device, (cpu_loop){multiply_band, &job, .count = matrices * job.bands});
}

typedef struct orthogonalize_job {
    const ablate_tensor *tensors;
    const float *coefficients;
    int steps;
    int stride; /* of the coefficients, from step to step */
} orthogonalize_job;

/* A tall X takes the same step as X = a X + X (b A + c A A) with A = X' X, which is smaller. */
static void newton_schulz_step(float *x, int64_t rows, int64_t columns, const float coefficients[3],
                               float *scratch) {
    const bool wide = rows <= columns;
    const int64_t side = cpu_min(rows, columns);
    float *gram = scratch;
    float *polynomial = gram + side * side;
    float *old = polynomial + side * side;

    cpu_multiply(gram, x, x,
                 (cpu_product){side, side, cpu_max(rows, columns),
                               wide ? ABLATE_TRANSPOSE_B : ABLATE_TRANSPOSE_A, .alpha = 1});
    memcpy(polynomial, gram, (size_t)(side * side) * sizeof(float));
    cpu_multiply(
        polynomial, gram, gram,
        (cpu_product){side, side, side, .alpha = coefficients[2], .beta = coefficients[1]});
    memcpy(old, x, (size_t)(rows * columns) * sizeof(float));
    cpu_multiply(x, wide ? polynomial : old, wide ? old : polynomial,
                 (cpu_product){rows, columns, side, .alpha = 1, .beta = coefficients[0]});
}

/* The items are the replicas of all tensors. */
static void orthogonalize_matrix(const void *argument, const cpu_part *part) {
    const orthogonalize_job *job = argument;
    const ablate_tensor *tensor = job->tensors;
    int64_t replica = part->first;
    for (; replica >= tensor->shape[0]; tensor++) {
        replica -= tensor->shape[0];
    }
    const ablate_tensor matrix = ablate_tensor_at(*tensor, replica);
    const int64_t count = ablate_tensor_count(matrix);
    float *x = matrix.data;
    const float scale = (float)(1 / (cpu_length(x, count) + 1e-7));
    for (int64_t i = 0; i < count; i++) {
        x[i] *= scale;
    }
    for (int step = 0; step < job->steps; step++) {
        newton_schulz_step(x, matrix.shape[0], count / matrix.shape[0],
                           job->coefficients + (ptrdiff_t)step * job->stride, part->scratch);
    }
}

static void orthogonalize(ablate_device *device, orthogonalize_job job, int count) {
    const ablate_tensor *tensors = job.tensors;
    cpu_loop loop = {orthogonalize_matrix, &job};
    for (int i = 0; i < count; i++) {
        const int64_t elements = ablate_tensor_count(ablate_tensor_at(tensors[i], 0));
        const int64_t side = cpu_min(tensors[i].shape[1], elements / tensors[i].shape[1]);
        loop.count += tensors[i].shape[0];
        loop.scratch_floats = cpu_max(loop.scratch_floats, 2 * side * side + elements);
    }
    cpu_for(device, loop);
}

void cpu_orthogonalize(ablate_device *device, const ablate_tensor *tensors, int count,
                       const float coefficients[3], int steps) {
    orthogonalize(device, (orthogonalize_job){tensors, coefficients, steps, 0}, count);
}

void cpu_orthogonalize_by_steps(ablate_device *device, const ablate_tensor *tensors, int count,
                                const float *coefficients, int steps) {
    orthogonalize(device, (orthogonalize_job){tensors, coefficients, steps, 3}, count);
}
