// Failures, memory, queues and launches.
#include "device.cuh"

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

cudaStream_t stream_of(ablate_device *, const Queue &queue) {
    return queue.handle;
}

void zero(ablate_device *device, void *memory, size_t bytes) {
    check(device, cudaMemsetAsync(memory, 0, bytes, device->main.handle), "zeroing memory");
}

static void hand_over(ablate_device *device, const Queue &from, const Queue &to) {
    check(device, cudaEventRecord(device->handover, from.handle), "ordering streams");
    check(device, cudaStreamWaitEvent(to.handle, device->handover), "ordering streams");
}

Queue &fork(ablate_device *device) {
    hand_over(device, device->main, device->side);
    device->side_is_busy = true;
    return device->side;
}

void join(ablate_device *device) {
    if (device->side_is_busy) {
        hand_over(device, device->side, device->main);
        device->side_is_busy = false;
    }
}

void launch_kernel(ablate_device *device, const Queue &queue, const void *kernel,
                   const Launch &shape, void **arguments) {
    if (device->status != ABLATE_OK || shape.grid.x == 0 || shape.grid.y == 0) {
        return;
    }
    if (shape.shared_bytes > 0 && device->granted_kernels.insert(kernel).second) {
        // All there is, since a kernel's need may grow with its shapes.
        cudaFuncAttributes own = {};
        check(device, cudaFuncGetAttributes(&own, kernel), "granting shared memory");
        const size_t most = device->properties.sharedMemPerBlockOptin - own.sharedSizeBytes;
        check(device,
              cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                   static_cast<int>(most)),
              "granting shared memory");
    }
    cudaLaunchAttribute attributes[2] = {};
    cudaLaunchConfig_t config = {shape.grid,   shape.block, shape.shared_bytes,
                                 queue.handle, attributes,  0};
    if (device->path == KernelPath::hopper) {
        cudaLaunchAttribute &early = attributes[config.numAttrs++];
        early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
        early.val.programmaticStreamSerializationAllowed = 1;
    }
    if (shape.cluster > 1) {
        cudaLaunchAttribute &cluster = attributes[config.numAttrs++];
        cluster.id = cudaLaunchAttributeClusterDimension;
        cluster.val.clusterDim = {shape.cluster, 1, 1};
    }
    check(device, cudaLaunchKernelExC(&config, kernel, arguments), "launching a kernel");
}
