/* The linalg family. LAPACK is column-major, so its columns are our rows. */
#include "blas.h"
#include "device.h"
#include "families.h"
#include "functions.h"
#include "matrix.h"

#include <cblas.h>
#include <string.h>

// NOLINTBEGIN(readability-identifier-naming)
void dsyevd_(const char *job, const char *triangle, const blasint *n, double *a,
             const blasint *stride, double *values, double *work, const blasint *work_count,
             blasint *indices, const blasint *index_count, blasint *info, size_t job_length,
             size_t triangle_length);
void sgeqrf_(const blasint *m, const blasint *n, float *a, const blasint *stride, float *tau,
             float *work, const blasint *work_count, blasint *info);
void sorgqr_(const blasint *m, const blasint *n, const blasint *k, float *a, const blasint *stride,
             const float *tau, float *work, const blasint *work_count, blasint *info);
// NOLINTEND(readability-identifier-naming)

enum {
    QR_BLOCK = 64,
    LONGEST_SIDE = 32000, /* LAPACK counts its workspace in 32 bits */
};

typedef struct linalg_job {
    ablate_tensor out, x, y;
    ablate_function function;
    float c;
} linalg_job;

static float *matrix_at(ablate_tensor stack, int64_t index) {
    return ablate_tensor_at(stack, index).data;
}

static void sum_matrix_columns(const void *argument, const cpu_part *part) {
    const linalg_job *job = argument;
    const int64_t columns = job->x.shape[2];
    const float *x = matrix_at(job->x, part->first);
    double *sums = memset(part->scratch, 0, (size_t)columns * sizeof *sums);
    for (int64_t row = 0; row < job->x.shape[1]; row++, x += columns) {
        for (int64_t i = 0; i < columns; i++) {
            sums[i] += x[i];
        }
    }
    for (int64_t i = 0; i < columns; i++) {
        ((float *)job->out.data)[(part->first * columns) + i] = (float)sums[i];
    }
}

static void sum_columns(ablate_device *device, ablate_tensor out, ablate_tensor x) {
    const linalg_job job = {out, x};
    cpu_for(device, (cpu_loop){sum_matrix_columns, &job, x.shape[0], 1, 2 * x.shape[2]});
}

/* The items are the rows of all matrices. */
static void broadcast_rows(const void *argument, const cpu_part *part) {
    const linalg_job job = *(const linalg_job *)argument;
    const int64_t rows = job.x.shape[1];
    const int64_t columns = job.x.shape[2];
    const int64_t stride = job.y.shape[2] > 1;
    for (int64_t row = part->first; row < part->end; row++) {
        const float *x = (const float *)job.x.data + (row * columns);
        const float *y = matrix_at(job.y, row / rows % job.y.shape[0]) +
                         (row % rows % job.y.shape[1] * job.y.shape[2]);
        float *out = (float *)job.out.data + (row * columns);
        for (int64_t i = 0; i < columns; i++) {
            out[i] = apply_function(job.function, x[i], y[i * stride], job.c);
        }
    }
}

static void broadcast(ablate_device *device, ablate_tensor out, ablate_function function,
                      ablate_tensor x, ablate_tensor y, float c) {
    const linalg_job job = {out, x, y, function, c};
    cpu_for(device,
            (cpu_loop){broadcast_rows, &job, x.shape[0] * x.shape[1], cpu_grain(x.shape[2])});
}

/* The items are the rows of all matrices of `out`. */
static void transpose_rows(const void *argument, const cpu_part *part) {
    const linalg_job *job = argument;
    const int64_t rows = job->x.shape[1];
    const int64_t columns = job->x.shape[2];
    for (int64_t column = part->first; column < part->end; column++) {
        const float *x = matrix_at(job->x, column / columns) + (column % columns);
        float *out = (float *)job->out.data + (column * rows);
        for (int64_t i = 0; i < rows; i++) {
            out[i] = x[i * columns];
        }
    }
}

static void transpose(ablate_device *device, ablate_tensor out, ablate_tensor x) {
    const linalg_job job = {out, x};
    cpu_for(device,
            (cpu_loop){transpose_rows, &job, x.shape[0] * x.shape[2], cpu_grain(x.shape[1])});
}

static float ordered(float key) {
    return isnan(key) ? -INFINITY : key;
}

static void sorting_matrix(ablate_device *device, ablate_tensor out, ablate_tensor keys) {
    (void)device;
    const int64_t n = out.shape[1];
    memset(out.data, 0, ablate_tensor_bytes(out));
    for (int64_t matrix = 0; matrix < out.shape[0]; matrix++) {
        const float *key = (const float *)keys.data + (matrix * n);
        for (int64_t i = 0; i < n; i++) {
            int64_t rank = 0;
            for (int64_t k = 0; k < n; k++) {
                rank +=
                    k < i ? ordered(key[k]) >= ordered(key[i]) : ordered(key[k]) > ordered(key[i]);
            }
            matrix_at(out, matrix)[(rank * n) + i] = 1;
        }
    }
}

static ablate_status prepare_solvers(ablate_device *device, int64_t side, ablate_error *error) {
    (void)device;
    return side <= LONGEST_SIDE ? ABLATE_OK
                                : ablate_fail(error, ABLATE_BAD_INPUT,
                                              "LAPACK takes matrices of up to %d rows, not %lld",
                                              LONGEST_SIDE, (long long)side);
}

static int64_t eigh_work_count(int64_t n) {
    return 1 + (6 * n) + (2 * n * n);
}

static int64_t eigh_index_count(int64_t n) {
    return 3 + (5 * n);
}

static void eigh_matrix(const void *argument, const cpu_part *part) {
    const linalg_job *job = argument;
    const int64_t n = job->x.shape[1];
    float *x = matrix_at(job->x, part->first);
    double *vectors = (void *)part->scratch;
    double *values = vectors + (n * n);
    double *work = values + n;
    blasint info = 0;
    for (int64_t i = 0; i < n * n; i++) {
        vectors[i] = x[i];
        info = isfinite(x[i]) ? info : 1;
    }
    if (info == 0) {
        const blasint side = (blasint)n;
        const blasint work_count = (blasint)eigh_work_count(n);
        const blasint index_count = (blasint)eigh_index_count(n);
        cpu_blas_enter();
        dsyevd_("V", "L", &side, vectors, &side, values, work, &work_count,
                (void *)(work + work_count), &index_count, &info, 1, 1);
        cpu_blas_leave();
    }
    for (int64_t i = 0; i < n * n; i++) {
        x[i] = info == 0 ? (float)vectors[i] : NAN;
    }
    for (int64_t i = 0; i < n; i++) {
        ((float *)job->out.data)[(part->first * n) + i] = info == 0 ? (float)values[i] : NAN;
    }
}

static void eigh(ablate_device *device, ablate_tensor x, ablate_tensor values) {
    const linalg_job job = {values, x};
    const int64_t n = x.shape[1];
    const int64_t doubles = (n * n) + n + eigh_work_count(n) + eigh_index_count(n);
    cpu_for(device, (cpu_loop){eigh_matrix, &job, x.shape[0], 1, 2 * doubles});
}

static void qr_matrix(const void *argument, const cpu_part *part) {
    const linalg_job *job = argument;
    const blasint n = (blasint)job->x.shape[1];
    const blasint work_count = n * QR_BLOCK;
    float *x = matrix_at(job->x, part->first);
    float *tau = part->scratch;
    blasint info = 0;
    cpu_blas_enter();
    sgeqrf_(&n, &n, x, &n, tau, tau + n, &work_count, &info);
    sorgqr_(&n, &n, &n, x, &n, tau, tau + n, &work_count, &info);
    cpu_blas_leave();
}

static void qr(ablate_device *device, ablate_tensor x) {
    const linalg_job job = {.x = x};
    cpu_for(device, (cpu_loop){qr_matrix, &job, x.shape[0], 1, x.shape[1] * (QR_BLOCK + 1)});
}

const ablate_linalg_ops cpu_linalg_ops = {
    .sum_columns = sum_columns,
    .broadcast = broadcast,
    .transpose = transpose,
    .sorting_matrix = sorting_matrix,
    .orthogonalize = cpu_orthogonalize_by_steps,
    .prepare_solvers = prepare_solvers,
    .eigh = eigh,
    .qr = qr,
};
