// The probe family's table, its copies and its 16-bit products.
#include "families.cuh"
#include "matmul.cuh"
#include "probe/probe.cuh"

#include <cuda_bf16.h>
#include <cuda_fp16.h>

namespace {

// For a call that may be refused with no harm to the device.
bool succeeded(cudaError_t result) {
    if (result != cudaSuccess) {
        (void)cudaGetLastError();
    }
    return result == cudaSuccess;
}

void enter(ablate_device *device) {
    check(device, cudaSetDevice(device->ordinal), "choosing the GPU");
}

void *pin(ablate_device *, size_t bytes) {
    void *memory = nullptr;
    return succeeded(cudaMallocHost(&memory, bytes)) ? memory : nullptr;
}

void unpin(ablate_device *device, void *memory) {
    if (memory != nullptr) {
        check(device, cudaFreeHost(memory), "freeing pinned memory");
    }
}

bool reach(ablate_device *device, ablate_device *peer) {
    const int other = peer->ordinal;
    int possible = 0;
    if (!succeeded(cudaDeviceCanAccessPeer(&possible, device->ordinal, other)) || possible == 0) {
        return false;
    }
    const cudaError_t result = cudaDeviceEnablePeerAccess(other, 0);
    return succeeded(result) || result == cudaErrorPeerAccessAlreadyEnabled;
}

void copy(ablate_device *device, void *to, const void *from, size_t bytes) {
    check(device,
          cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream_of(device, device->main)),
          "copying");
}

bool has_bf16(const ablate_device *device) {
    return device->properties.major >= 8;
}

const char *half_format(ablate_device *device) {
    return has_bf16(device) ? "bf16" : "fp16";
}

template <typename Half>
__global__ void draw_halves(Half *out, int64_t count, ablate_key key) {
    await_inputs();
    const int64_t i = element_index();
    if (i < count) {
        out[i] = Half(ablate_random_normal(key, static_cast<uint64_t>(i)));
    }
}

template <typename Half>
void fill_as(ablate_device *device, void *out, int64_t count, ablate_key key) {
    launch(device, device->main, draw_halves<Half>, over_elements(count), static_cast<Half *>(out),
           count, key);
}

void fill_halves(ablate_device *device, void *out, int64_t count, ablate_key key) {
    (has_bf16(device) ? fill_as<__nv_bfloat16> : fill_as<__half>)(device, out, count, key);
}

void multiply_halves(ablate_device *device, void *out, const void *a, const void *b, int64_t side) {
    const ProductKind kind = {has_bf16(device) ? CUDA_R_16BF : CUDA_R_16F, CUBLAS_COMPUTE_32F, 1};
    multiply(device, device->main, kind, {out, side, side}, 1, {const_cast<void *>(a), side, side},
             {const_cast<void *>(b), side, side}, 0, out);
}

template <typename Half>
float read_as(ablate_device *device, const void *halves, int64_t index) {
    Half value = {};
    download(device, &value, static_cast<const Half *>(halves) + index, sizeof value);
    return static_cast<float>(value);
}

float read_half(ablate_device *device, const void *halves, int64_t index) {
    return (has_bf16(device) ? read_as<__nv_bfloat16> : read_as<__half>)(device, halves, index);
}

} // namespace

const ablate_probe_ops probe_ops = {
    .enter = enter,
    .pin = pin,
    .unpin = unpin,
    .reach = reach,
    .copy = copy,
    .half_format = half_format,
    .fill_halves = fill_halves,
    .multiply_halves = multiply_halves,
    .read_half = read_half,
    .open_group = open_group,
    .all_reduce = all_reduce,
    .close_group = close_group,
};
