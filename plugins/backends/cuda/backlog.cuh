// Ops that are noted rather than launched, so that many of them can become one CUDA graph.
#pragma once

#include "matmul.cuh"

#include <ablate/ops/sharing.h>

#include <functional>
#include <string>
#include <variant>

struct ablate_recording;

struct KernelOp {
    const void *kernel;
    Launch shape;
    bool on_side;
    size_t first, bytes; // in its list's `arguments`
};

struct ProductOp {
    ProductKind kind;
    MatrixStack out, a, b;
    float alpha, beta;
    const void *addend;
    bool on_side;
};

// One queue waits for all that the other has so far.
struct HandOverOp {
    bool to_side;
};

using Op = std::variant<KernelOp, ProductOp, HandOverOp, const ablate_recording *>;

struct OpList {
    std::vector<Op> ops;
    std::string outline;   // all that a graph of these ops fixes
    std::string arguments; // the kernels', which a graph lets us change
    bool is_whole = true;  // else some ops that belong to it have been launched
};

struct ablate_recording {
    cudaGraphExec_t graph;
    OpList list;
    uint64_t number; // unlike its address, it is never used again
};

// The graph of steps that have one outline.
struct StepGraph {
    int sightings;
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    std::vector<cudaGraphNode_t> nodes; // for each op that is a kernel
    std::string arguments;              // as the nodes have them now
};

// Where a kernel's parameters lie in its block of arguments.
struct Parameter {
    size_t offset, bytes;
};

struct Backlog {
    OpList *held; // null: ops are launched at once
    OpList step;
    std::unordered_map<std::string, StepGraph> graphs; // by outline
    std::unordered_map<const void *, std::vector<Parameter>> parameters;
    uint64_t recordings_made;
    bool stream_is_lent; // a plugin may launch on it at any time
    bool trains;         // it counts as company for the process's other devices

    int64_t steps;
    cudaEvent_t milestones[2], end; // a thread sleeps while it waits for these
};

// backlog.cu
void submit(ablate_device *device, const ProductOp &op);
void submit(ablate_device *device, HandOverOp op);
void submit(ablate_device *device, const ablate_recording *recording);
// Launches what is held, op by op.
void flush(ablate_device *device);
// With `nodes`, the streams are being captured, and it gets the kernels' nodes.
void launch_ops(ablate_device *device, const OpList &list,
                std::vector<cudaGraphNode_t> *nodes = nullptr);
std::vector<void *> arguments_of(ablate_device *device, const OpList &list, const KernelOp &op);

// matmul.cu
void launch_product(ablate_device *device, const ProductOp &op);

// replay.cu
cudaGraph_t capture(ablate_device *device, const std::function<void()> &work);
cudaGraphExec_t instantiate(ablate_device *device, cudaGraph_t graph);

// sharing.cu
extern const ablate_sharing_ops sharing_ops;
void open_backlog(ablate_device *device);
void close_backlog(ablate_device *device);
// Only in company are ops held back: a trial that has the GPU to itself gains nothing by it.
bool may_hold_back(const ablate_device *device);
void *lend_stream(ablate_device *device);
// Waits for all ops.
void finish(ablate_device *device);
