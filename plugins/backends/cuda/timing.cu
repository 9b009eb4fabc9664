// Timing enqueued work by the device's own clock.
#include "families.cuh"

namespace {

// Holds the stream while the host enqueues. It gives up after some 20 ms, since the host may be
// waiting for the device, as it does when it first loads a kernel.
__global__ void hold_stream(const volatile int *released) {
    await_previous_kernel();
    const long long start = clock64();
    while (*released == 0 && clock64() - start < 40'000'000) {
    }
}

// Reads rather than writes, so that the timed work has no dirty lines to evict.
__global__ void read_through_cache(uint4 *filler, int64_t count) {
    await_inputs();
    const int64_t i = element_index();
    if (i < count && __ldcg(filler + i).x != 0) {
        filler[i].y = 1;
    }
}

void empty_cache(ablate_device *device) {
    const size_t bytes = size_t{3} * device->properties.l2CacheSize;
    if (device->cache_filler == nullptr) {
        device->cache_filler = allocate(device, bytes);
        zero(device, device->cache_filler, bytes);
    }
    const auto count = static_cast<int64_t>(bytes / sizeof(uint4));
    launch(device, device->main, read_through_cache, over_elements(count),
           static_cast<uint4 *>(device->cache_filler), count);
}

} // namespace

double time_work(ablate_device *device, void (*work)(void *), void *argument, bool cold) {
    int *released = nullptr;
    if (!check(device, cudaMallocHost(&released, sizeof *released), "timing")) {
        return NAN;
    }
    cudaEvent_t start = nullptr;
    cudaEvent_t end = nullptr;
    check(device, cudaEventCreate(&start), "timing");
    check(device, cudaEventCreate(&end), "timing");
    *released = 0;
    if (cold) {
        empty_cache(device);
    }
    launch(device, device->main, hold_stream, {1, 1}, released);
    check(device, cudaEventRecord(start, stream_of(device, device->main)), "timing");
    work(argument);
    join(device);
    check(device, cudaEventRecord(end, stream_of(device, device->main)), "timing");
    __atomic_store_n(released, 1, __ATOMIC_RELEASE);

    float milliseconds = NAN;
    check(device, cudaEventSynchronize(end), "running kernels");
    check(device, cudaEventElapsedTime(&milliseconds, start, end), "timing");
    (void)cudaEventDestroy(start);
    (void)cudaEventDestroy(end);
    (void)cudaFreeHost(released);
    return milliseconds / 1000.0;
}
