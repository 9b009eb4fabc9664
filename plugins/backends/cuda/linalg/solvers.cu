// Eigenvectors and QR through cuSOLVER, whose columns are our rows. It is large and few trials need
// it, so it is loaded on demand, and the build does without its headers.
#include "backlog.cuh"
#include "families.cuh"

#include <dlfcn.h>

#include <algorithm>
#include <string>

struct Solvers {
    using Handle = void *;
    Handle handle;
    std::unordered_set<int64_t> warm_sides;

    int (*create)(Handle *);
    int (*destroy)(Handle);
    int (*set_stream)(Handle, cudaStream_t);
    int (*syevd_size)(Handle, int, int, int, const double *, int, const double *, int *);
    int (*syevd)(Handle, int, int, int, double *, int, double *, double *, int, int *);
    int (*geqrf_size)(Handle, int, int, float *, int, int *);
    int (*geqrf)(Handle, int, int, float *, int, float *, float *, int, int *);
    int (*orgqr_size)(Handle, int, int, int, const float *, int, const float *, int *);
    int (*orgqr)(Handle, int, int, int, float *, int, const float *, float *, int, int *);
};

namespace {

constexpr int with_vectors = 1, lower_triangle = 0;
constexpr int64_t longest_side = 16384; // the workspace is counted in 32 bits

bool succeeded(ablate_device *device, int status) {
    if (status != 0) {
        fail(device, "calling cuSOLVER", ("status " + std::to_string(status)).c_str());
    }
    return device->status == ABLATE_OK;
}

// The library stays loaded, as its kernels are registered with the driver.
ablate_status load_solvers(ablate_device *device, ablate_error *error) {
    const std::string name = "libcusolver.so." + std::to_string(CUDART_VERSION / 1000 - 1);
    void *library = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
    Solvers found = {};
    const auto bind = [&]<typename Function>(Function &function, const char *symbol) {
        function = reinterpret_cast<Function>(dlsym(library, symbol));
        return function != nullptr;
    };
    if (library == nullptr || !bind(found.create, "cusolverDnCreate") ||
        !bind(found.destroy, "cusolverDnDestroy") ||
        !bind(found.set_stream, "cusolverDnSetStream") ||
        !bind(found.syevd_size, "cusolverDnDsyevd_bufferSize") ||
        !bind(found.syevd, "cusolverDnDsyevd") ||
        !bind(found.geqrf_size, "cusolverDnSgeqrf_bufferSize") ||
        !bind(found.geqrf, "cusolverDnSgeqrf") ||
        !bind(found.orgqr_size, "cusolverDnSorgqr_bufferSize") ||
        !bind(found.orgqr, "cusolverDnSorgqr")) {
        return ablate_fail(
            error, ABLATE_BAD_INPUT,
            "it needs cuSOLVER, from the CUDA toolkit (%s); put that on LD_LIBRARY_PATH",
            dlerror());
    }
    if (const int status = found.create(&found.handle); status != 0) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "cannot start cuSOLVER (status %d); is the GPU full?", status);
    }
    device->solvers = new Solvers(found);
    succeeded(device, found.set_stream(found.handle, stream_of(device, device->main)));
    return ABLATE_OK;
}

const Solvers *loaded_solvers(ablate_device *device) {
    if (device->solvers == nullptr) {
        fail(device, "calling cuSOLVER", "prepare_solvers has not been called");
    }
    return device->status == ABLATE_OK ? device->solvers : nullptr;
}

struct Verdict {
    int is_not_finite, info;
};

// One block. cuSOLVER may fail on NaN, where a trial has merely diverged, so it gets none.
__global__ void widen_matrix(double *out, Verdict *verdict, const float *x, int64_t count) {
    await_inputs();
    bool is_finite = true;
#pragma unroll 8
    for (int64_t i = threadIdx.x; i < count; i += blockDim.x) {
        const float value = x[i];
        is_finite = is_finite && isfinite(value);
        out[i] = isfinite(value) ? value : 0;
    }
    const int is_not_finite = __syncthreads_or(!is_finite);
    if (threadIdx.x == 0) {
        *verdict = {is_not_finite, 0};
    }
}

// `wide` has the n values after the vectors.
__global__ void narrow_eigenpairs(float *vectors, float *values, const double *wide,
                                  const Verdict *verdict, int64_t n) {
    await_inputs();
    const int64_t i = element_index();
    if (i < n * n + n) {
        const bool is_sound = verdict->is_not_finite == 0 && verdict->info == 0;
        (i < n * n ? vectors[i] : values[i - n * n]) = is_sound ? static_cast<float>(wide[i]) : NAN;
    }
}

// Hands out the queue's scratch in aligned pieces.
struct Pieces {
    size_t bytes = 0;

    size_t add(size_t more) {
        const size_t start = bytes;
        bytes += round_up(more, 256);
        return start;
    }
};

} // namespace

void eigh(ablate_device *device, ablate_tensor x, ablate_tensor values) {
    const Solvers *solvers = loaded_solvers(device);
    const auto n = static_cast<int>(x.shape[1]);
    const int64_t count = int64_t{n} * n;
    int work_count = 0;
    const auto *any = static_cast<const double *>(device->main.scratch);
    if (solvers == nullptr ||
        !succeeded(device, solvers->syevd_size(solvers->handle, with_vectors, lower_triangle, n,
                                               any, n, any, &work_count))) {
        return;
    }
    Pieces pieces;
    const size_t wide_at = pieces.add((count + n) * sizeof(double));
    const size_t work_at = pieces.add(work_count * sizeof(double));
    const size_t verdict_at = pieces.add(sizeof(Verdict));
    char *memory = static_cast<char *>(scratch(device, device->main, pieces.bytes));
    for (int64_t i = 0; i < x.shape[0] && device->status == ABLATE_OK; i++) {
        auto *wide = reinterpret_cast<double *>(memory + wide_at);
        auto *verdict = reinterpret_cast<Verdict *>(memory + verdict_at);
        float *matrix = floats(x) + i * count;
        launch(device, device->main, widen_matrix, {dim3(1), dim3(1024)}, wide, verdict, matrix,
               count);
        flush(device);
        succeeded(device, solvers->syevd(solvers->handle, with_vectors, lower_triangle, n, wide, n,
                                         wide + count, reinterpret_cast<double *>(memory + work_at),
                                         work_count, &verdict->info));
        launch(device, device->main, narrow_eigenpairs, over_elements(count + n), matrix,
               floats(values) + i * n, wide, verdict, n);
    }
}

void qr(ablate_device *device, ablate_tensor x) {
    const Solvers *solvers = loaded_solvers(device);
    const auto n = static_cast<int>(x.shape[1]);
    int to_factor = 0;
    int to_form = 0;
    if (solvers == nullptr ||
        !succeeded(device, solvers->geqrf_size(solvers->handle, n, n, floats(x), n, &to_factor)) ||
        !succeeded(device, solvers->orgqr_size(solvers->handle, n, n, n, floats(x), n, floats(x),
                                               &to_form))) {
        return;
    }
    const int work_count = std::max(to_factor, to_form);
    Pieces pieces;
    const size_t tau_at = pieces.add(n * sizeof(float));
    const size_t work_at = pieces.add(work_count * sizeof(float));
    const size_t info_at = pieces.add(sizeof(int));
    char *memory = static_cast<char *>(scratch(device, device->main, pieces.bytes));
    flush(device);
    for (int64_t i = 0; i < x.shape[0] && device->status == ABLATE_OK; i++) {
        auto *tau = reinterpret_cast<float *>(memory + tau_at);
        auto *work = reinterpret_cast<float *>(memory + work_at);
        auto *info = reinterpret_cast<int *>(memory + info_at);
        float *matrix = floats(x) + i * n * n;
        if (succeeded(device, solvers->geqrf(solvers->handle, n, n, matrix, n, tau, work,
                                             work_count, info))) {
            succeeded(device, solvers->orgqr(solvers->handle, n, n, n, matrix, n, tau, work,
                                             work_count, info));
        }
    }
}

// Kernels load when they are first launched, so both solvers run once on a matrix of this side.
ablate_status prepare_solvers(ablate_device *device, int64_t side, ablate_error *error) {
    if (side > longest_side) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "cuSOLVER takes matrices of up to %lld rows, not %lld",
                           static_cast<long long>(longest_side), static_cast<long long>(side));
    }
    ablate_status status = device->solvers != nullptr ? ABLATE_OK : load_solvers(device, error);
    if (status != ABLATE_OK || device->solvers->warm_sides.contains(side)) {
        return status;
    }
    ablate_tensor trial = {nullptr, ABLATE_F32, 3, {1, side, side}};
    status = allocate_counted(device, &trial.data, (side * side + side) * sizeof(float), error);
    if (status == ABLATE_OK) {
        tensor_ops.fill_uniform(device, trial, 0, -1, 1);
        eigh(device, trial, {floats(trial) + side * side, ABLATE_F32, 1, {side}});
        qr(device, trial);
        check(device, cudaStreamSynchronize(stream_of(device, device->main)),
              "warming cuSOLVER up");
        release(device, trial.data);
        device->solvers->warm_sides.insert(side);
    }
    return status;
}

void close_solvers(ablate_device *device) {
    if (device->solvers != nullptr) {
        (void)device->solvers->destroy(device->solvers->handle);
        delete device->solvers;
    }
}
