// Failures, memory, and the order of the queues.
#include "backlog.cuh"

#include <algorithm>

void fail(ablate_device *device, const char *doing, const char *cause) {
    if (device->status == ABLATE_OK) {
        device->status = ablate_fail(&device->error, ABLATE_FAILED, "%s, while %s: %s",
                                     device->properties.name, doing, cause);
    }
}

bool check(ablate_device *device, cudaError_t result, const char *doing) {
    if (result != cudaSuccess) {
        fail(device, doing, cudaGetErrorString(result));
    }
    return device->status == ABLATE_OK;
}

void *allocate(ablate_device *device, size_t bytes) {
    void *memory = nullptr;
    if (device->status == ABLATE_OK) {
        device->status = allocate_counted(device, &memory, bytes, &device->error);
    }
    return memory;
}

ablate_status allocate_counted(ablate_device *device, void **memory, size_t bytes,
                               ablate_error *error) {
    const cudaError_t result = cudaMalloc(memory, std::max<size_t>(bytes, 1));
    if (result == cudaErrorMemoryAllocation) {
        (void)cudaGetLastError();
        size_t free = 0;
        size_t total = 0;
        (void)cudaMemGetInfo(&free, &total);
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "too little GPU memory: %zu MiB more are needed, and %s has %zu of %zu "
                           "MiB free; use a smaller batch or model, or free the GPU",
                           ceil_div(bytes, 1 << 20), device->properties.name, free >> 20,
                           total >> 20);
    }
    if (result != cudaSuccess) {
        return ablate_fail(error, ABLATE_FAILED, "cannot allocate GPU memory: %s",
                           cudaGetErrorString(result));
    }
    device->allocations[*memory] = bytes;
    device->held_bytes += bytes;
    device->info.peak_bytes = std::max<uint64_t>(device->info.peak_bytes, device->held_bytes);
    return ABLATE_OK;
}

void release(ablate_device *device, void *memory) {
    if (memory != nullptr) {
        flush(device);
        device->held_bytes -= device->allocations[memory];
        device->allocations.erase(memory);
        check(device, cudaFree(memory), "freeing memory");
    }
}

void *scratch(ablate_device *device, Queue &queue, size_t bytes) {
    if (bytes > queue.scratch_bytes) {
        if (device->recordings == 0) { // or else when the device is closed
            release(device, queue.scratch);
        }
        queue.scratch = allocate(device, bytes);
        queue.scratch_bytes = bytes;
    }
    return queue.scratch;
}

// A kernel, which unlike a memset may overlap with its neighbours and change its place in a graph.
static __global__ void zero_bytes(char *memory, int64_t bytes) {
    await_inputs();
    constexpr int64_t word = sizeof(uint4);
    const int64_t first = element_index() * word - reinterpret_cast<intptr_t>(memory) % word;
    if (first >= 0 && first + word <= bytes) {
        *reinterpret_cast<uint4 *>(memory + first) = {};
        return;
    }
    for (int64_t i = max(first, int64_t{0}); i < min(first + word, bytes); i++) {
        memory[i] = 0;
    }
}

void zero(ablate_device *device, void *memory, size_t bytes) {
    const auto count = static_cast<int64_t>(bytes);
    launch(device, device->main, zero_bytes, over_elements(count / int64_t{sizeof(uint4)} + 2),
           static_cast<char *>(memory), count);
}

Queue &fork(ablate_device *device) {
    submit(device, HandOverOp{.to_side = true});
    device->side_is_busy = true;
    return device->side;
}

void join(ablate_device *device) {
    if (device->side_is_busy) {
        submit(device, HandOverOp{.to_side = false});
        device->side_is_busy = false;
    }
}
