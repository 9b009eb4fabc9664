// The replay family: a recording is a CUDA graph, captured from both queues. It keeps their forks
// and joins, and each kernel's leave to start before the one ahead of it has ended.
#include "families.cuh"

#include <utility>

struct ablate_recording {
    cudaGraphExec_t graph;
};

namespace {

cudaGraph_t capture(ablate_device *device, void (*work)(void *), void *argument) {
    const char *doing = "recording ops";
    join(device);
    // Short kernels in a chain must not wait for deferred ones, so here main has the higher
    // priority. Each kernel keeps its stream's.
    std::swap(device->main.handle, device->side.handle);
    const cudaStream_t stream = device->main.handle;
    cudaGraph_t graph = nullptr;
    // Relaxed, so that an op may still enlarge its scratch.
    if (device->status == ABLATE_OK &&
        check(device, cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed), doing)) {
        device->is_recording = true;
        work(argument);
        join(device);
        device->is_recording = false;
        check(device, cudaStreamEndCapture(stream, &graph), doing);
    }
    std::swap(device->main.handle, device->side.handle);
    return graph;
}

void discard_recording(ablate_device *device, ablate_recording *recording) {
    if (recording != nullptr) {
        if (recording->graph != nullptr) {
            check(device, cudaGraphExecDestroy(recording->graph), "discarding a recording");
        }
        device->recordings--;
        delete recording;
    }
}

ablate_recording *record(ablate_device *device, void (*work)(void *), void *argument) {
    auto *recording = new ablate_recording{};
    device->recordings++;
    if (const cudaGraph_t graph = capture(device, work, argument); graph != nullptr) {
        const unsigned long long flags = cudaGraphInstantiateFlagUseNodePriority;
        check(device, cudaGraphInstantiate(&recording->graph, graph, flags), "recording ops");
        (void)cudaGraphDestroy(graph);
    }
    if (device->status != ABLATE_OK) {
        discard_recording(device, recording);
        return nullptr;
    }
    return recording;
}

void replay(ablate_device *device, const ablate_recording *recording) {
    join(device); // the graph's deferred ops use the side queue's scratch
    if (device->status == ABLATE_OK) {
        check(device, cudaGraphLaunch(recording->graph, device->main.handle), "replaying ops");
    }
}

} // namespace

const ablate_replay_ops replay_ops = {
    .record = record,
    .replay = replay,
    .discard = discard_recording,
};
