#include "grayscale.h"

static __global__ void gray_kernel(gray_job job) {
    const int64_t pixel = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
    if (pixel < job.pixels) {
        gray_pixel(job, pixel);
    }
}

// On the trial's stream the kernel runs in order with the host's ops, so nothing has to wait.
const char *gray_launch(gray_job job, void *stream) {
    constexpr int threads = 256;
    const auto blocks = static_cast<unsigned>((job.pixels + threads - 1) / threads);
    gray_kernel<<<blocks, threads, 0, static_cast<cudaStream_t>(stream)>>>(job);
    const cudaError_t status = cudaGetLastError();
    return status == cudaSuccess ? nullptr : cudaGetErrorString(status);
}
