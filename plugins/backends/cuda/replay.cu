// The replay family: a recording is a CUDA graph, captured from both queues. It keeps their forks
// and joins, and each kernel's leave to start before the one ahead of it has ended. It also keeps
// the list of its ops, to become part of a whole step's graph.
#include "backlog.cuh"
#include "families.cuh"

#include <utility>

cudaGraph_t capture(ablate_device *device, const std::function<void()> &work) {
    const char *doing = "recording ops";
    // Short kernels in a chain must not wait for deferred ones, so here main has the higher
    // priority. Each kernel keeps its stream's.
    std::swap(device->main.handle, device->side.handle);
    const cudaStream_t stream = device->main.handle;
    cudaGraph_t graph = nullptr;
    // Relaxed, so that an op may still enlarge its scratch, and other threads may do as they like.
    if (device->status == ABLATE_OK &&
        check(device, cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed), doing)) {
        device->is_recording = true;
        work();
        device->is_recording = false;
        check(device, cudaStreamEndCapture(stream, &graph), doing);
    }
    std::swap(device->main.handle, device->side.handle);
    return graph;
}

cudaGraphExec_t instantiate(ablate_device *device, cudaGraph_t graph) {
    cudaGraphExec_t executable = nullptr;
    if (graph != nullptr) {
        const unsigned long long flags = cudaGraphInstantiateFlagUseNodePriority;
        check(device, cudaGraphInstantiate(&executable, graph, flags), "recording ops");
    }
    return executable;
}

namespace {

void discard_recording(ablate_device *device, ablate_recording *recording) {
    if (recording != nullptr) {
        flush(device); // a replay of it may be held back
        if (recording->graph != nullptr) {
            check(device, cudaGraphExecDestroy(recording->graph), "discarding a recording");
        }
        device->recordings--;
        delete recording;
    }
}

ablate_recording *record(ablate_device *device, void (*work)(void *), void *argument) {
    Backlog &backlog = *device->backlog;
    join(device);
    flush(device);
    auto *recording = new ablate_recording{.list = {.is_whole = may_hold_back(device)},
                                           .number = backlog.recordings_made++};
    device->recordings++;
    OpList *before =
        std::exchange(backlog.held, recording->list.is_whole ? &recording->list : nullptr);
    const cudaGraph_t graph = capture(device, [&] {
        work(argument);
        join(device);
        launch_ops(device, recording->list);
    });
    backlog.held = backlog.stream_is_lent ? nullptr : before;
    recording->graph = instantiate(device, graph);
    if (graph != nullptr) {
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
        submit(device, recording);
    }
}

} // namespace

const ablate_replay_ops replay_ops = {
    .record = record,
    .replay = replay,
    .discard = discard_recording,
};
