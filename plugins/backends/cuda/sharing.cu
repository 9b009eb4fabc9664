// The sharing family. Trials on one GPU have a thread and a pair of streams each, and all go
// through one driver. So a step's ops are held back, and steps with the same outline replay one
// CUDA graph, in which only the kernels whose arguments have changed are patched: mostly the upload
// and the optimizers.
#include "backlog.cuh"

#include <atomic>
#include <cstring>
#include <utility>

namespace {

// Recording a step costs as much as launching several, so it waits to see the step recur.
constexpr int sightings_before_capture = 4;
constexpr size_t most_outlines = 64;
// A thread runs at most twice so many steps ahead. Further on it would spin in the driver, on a
// core that another trial needs.
constexpr int steps_to_a_milestone = 16;

std::atomic<int> training_devices;

bool has_company(const ablate_device *device) {
    return device->backlog->trains && training_devices > 1;
}

void discard_graphs(ablate_device *device) {
    for (const auto &[outline, known] : device->backlog->graphs) {
        if (known.executable != nullptr) {
            (void)cudaGraphExecDestroy(known.executable);
        }
        if (known.graph != nullptr) {
            (void)cudaGraphDestroy(known.graph);
        }
    }
    device->backlog->graphs.clear();
}

// Launches that are enqueued already keep the arguments that they had.
void patch(ablate_device *device, StepGraph &known, const OpList &list) {
    auto node = known.nodes.begin();
    for (const Op &any : list.ops) {
        const auto *op = std::get_if<KernelOp>(&any);
        if (op != nullptr &&
            memcmp(&list.arguments[op->first], &known.arguments[op->first], op->bytes) != 0) {
            std::vector<void *> arguments = arguments_of(device, list, *op);
            const cudaKernelNodeParams fresh = {
                const_cast<void *>(op->kernel), op->shape.grid, op->shape.block,
                static_cast<unsigned>(op->shape.shared_bytes), arguments.data()};
            check(device, cudaGraphExecKernelNodeSetParams(known.executable, *node, &fresh),
                  "changing a recorded kernel's arguments");
        }
        node += op != nullptr ? 1 : 0;
    }
    known.arguments = list.arguments;
}

void launch_step(ablate_device *device, const OpList &list) {
    if (!list.is_whole) {
        launch_ops(device, list);
        return;
    }
    auto &graphs = device->backlog->graphs;
    if (graphs.size() == most_outlines && !graphs.contains(list.outline)) {
        discard_graphs(device);
    }
    StepGraph &known = graphs[list.outline];
    if (++known.sightings == sightings_before_capture) {
        known.graph = capture(device, [&] { launch_ops(device, list, &known.nodes); });
        known.executable = instantiate(device, known.graph);
        known.arguments = list.arguments;
    }
    if (known.executable == nullptr) {
        launch_ops(device, list);
    } else if (device->status == ABLATE_OK) {
        patch(device, known, list);
        check(device, cudaGraphLaunch(known.executable, device->main.handle), "launching a step");
    }
}

void keep_pace(ablate_device *device) {
    Backlog &self = *device->backlog;
    if (++self.steps % steps_to_a_milestone == 0) {
        std::swap(self.milestones[0], self.milestones[1]);
        check(device, cudaEventRecord(self.milestones[0], device->main.handle), "pacing steps");
        check(device, cudaEventSynchronize(self.milestones[1]), "running kernels");
    }
}

void begin_trial(ablate_device *device) {
    training_devices += std::exchange(device->backlog->trains, true) ? 0 : 1;
    discard_graphs(device);
    device->backlog->stream_is_lent = false;
}

void step(ablate_device *device, void (*work)(void *), void *argument) {
    Backlog &self = *device->backlog;
    if (!has_company(device)) {
        work(argument);
        return;
    }
    join(device);
    self.held = may_hold_back(device) ? &self.step : nullptr;
    work(argument);
    join(device);
    self.held = nullptr;
    if (const OpList list = std::exchange(self.step, {}); !list.ops.empty()) {
        launch_step(device, list);
    }
    keep_pace(device);
}

uint64_t free_bytes(ablate_device *device) {
    size_t free = 0;
    size_t total = 0;
    check(device, cudaMemGetInfo(&free, &total), "asking for the free memory");
    return free;
}

} // namespace

void open_backlog(ablate_device *device) {
    Backlog &self = *device->backlog;
    const unsigned flags = cudaEventDisableTiming | cudaEventBlockingSync;
    for (cudaEvent_t *event : {&self.milestones[0], &self.milestones[1], &self.end}) {
        check(device, cudaEventCreateWithFlags(event, flags), "creating events");
    }
}

void close_backlog(ablate_device *device) {
    const Backlog &self = *device->backlog;
    training_devices -= self.trains ? 1 : 0;
    discard_graphs(device);
    for (cudaEvent_t event : {self.milestones[0], self.milestones[1], self.end}) {
        (void)cudaEventDestroy(event);
    }
}

bool may_hold_back(const ablate_device *device) {
    return has_company(device) && !device->backlog->stream_is_lent;
}

void *lend_stream(ablate_device *device) {
    const cudaStream_t stream = stream_of(device, device->main);
    device->backlog->stream_is_lent = true;
    device->backlog->held = nullptr;
    return stream;
}

void finish(ablate_device *device) {
    const char *doing = "running kernels";
    join(device);
    const cudaStream_t stream = stream_of(device, device->main);
    if (has_company(device)) {
        check(device, cudaEventRecord(device->backlog->end, stream), doing);
        check(device, cudaEventSynchronize(device->backlog->end), doing);
    } else {
        check(device, cudaStreamSynchronize(stream), doing);
    }
}

const ablate_sharing_ops sharing_ops = {
    .begin_trial = begin_trial,
    .step = step,
    .free_bytes = free_bytes,
};
