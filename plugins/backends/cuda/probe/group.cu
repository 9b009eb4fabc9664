// Sums across GPUs by NCCL, which is loaded at run time so that nothing else depends on it.
#include "probe/probe.cuh"

#include <dlfcn.h>

#include <memory>
#include <vector>

namespace {

// The constants and signatures of NCCL 2. Its functions return 0 for success.
constexpr int nccl_float32 = 7;
constexpr int nccl_sum = 0;

struct Nccl {
    int (*start)(void **communicators, int count, const int *ordinals);
    int (*destroy)(void *communicator);
    int (*begin_calls)();
    int (*end_calls)();
    int (*all_reduce)(const void *from, void *to, size_t count, int type, int operation,
                      void *communicator, cudaStream_t stream);
    const char *(*describe)(int result);
};

template <typename Function>
bool find(Function *&function, void *library, const char *name) {
    function = reinterpret_cast<Function *>(dlsym(library, name));
    return function != nullptr;
}

// It is never unloaded, as its threads and its kernels outlive a group.
bool load(Nccl &nccl) {
    void *library = dlopen("libnccl.so.2", RTLD_NOW | RTLD_LOCAL);
    return library != nullptr && find(nccl.start, library, "ncclCommInitAll") &&
           find(nccl.destroy, library, "ncclCommDestroy") &&
           find(nccl.begin_calls, library, "ncclGroupStart") &&
           find(nccl.end_calls, library, "ncclGroupEnd") &&
           find(nccl.all_reduce, library, "ncclAllReduce") &&
           find(nccl.describe, library, "ncclGetErrorString");
}

} // namespace

struct ablate_device_group {
    std::vector<ablate_device *> devices;
    std::vector<void *> communicators;
    Nccl nccl;
};

ablate_status open_group(ablate_device_group **opened, ablate_device *const *devices, int32_t count,
                         ablate_error *error) {
    *opened = nullptr;
    auto group = std::make_unique<ablate_device_group>();
    if (!load(group->nccl)) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "NCCL (libnccl.so.2) is not installed");
    }
    group->devices.assign(devices, devices + count);
    group->communicators.resize(count);
    std::vector<int> ordinals;
    for (ablate_device *device : group->devices) {
        ordinals.push_back(device->ordinal);
    }
    const int result = group->nccl.start(group->communicators.data(), count, ordinals.data());
    if (result != 0) {
        return ablate_fail(error, ABLATE_FAILED, "NCCL cannot start: %s",
                           group->nccl.describe(result));
    }
    *opened = group.release();
    return ABLATE_OK;
}

void all_reduce(ablate_device_group *group, void *const *buffers, int64_t count) {
    const Nccl &nccl = group->nccl;
    const auto note = [&](ablate_device *device, int result) {
        if (result != 0) {
            fail(device, "summing across GPUs", nccl.describe(result));
        }
    };
    note(group->devices[0], nccl.begin_calls());
    for (size_t i = 0; i < group->devices.size(); i++) {
        ablate_device *device = group->devices[i];
        note(device,
             nccl.all_reduce(buffers[i], buffers[i], static_cast<size_t>(count), nccl_float32,
                             nccl_sum, group->communicators[i], stream_of(device, device->main)));
    }
    note(group->devices[0], nccl.end_calls());
}

void close_group(ablate_device_group *group) {
    for (void *communicator : group->communicators) {
        (void)group->nccl.destroy(communicator);
    }
    delete group;
}
