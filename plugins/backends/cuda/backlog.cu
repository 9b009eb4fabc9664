// The way of every op to the GPU: at once, or through the list that is being held.
#include "backlog.cuh"

#include <utility>

namespace {

template <typename... Fields>
void add_to_outline(OpList &list, Fields... fields) {
    (list.outline.append(reinterpret_cast<const char *>(&fields), sizeof fields), ...);
}

cudaStream_t stream_for(const ablate_device *device, bool on_side) {
    return on_side ? device->side.handle : device->main.handle;
}

const std::vector<Parameter> &parameters_of(ablate_device *device, const void *kernel) {
    const auto [known, is_new] = device->backlog->parameters.try_emplace(kernel);
    if (is_new) {
        Parameter next = {};
        while (cudaFuncGetParamInfo(kernel, known->second.size(), &next.offset, &next.bytes) ==
               cudaSuccess) {
            known->second.push_back(next);
        }
        (void)cudaGetLastError(); // that is how the list ends
    }
    return known->second;
}

// All there is, since a kernel's need may grow with its shapes.
void grant_shared_memory(ablate_device *device, const void *kernel) {
    const char *doing = "granting shared memory";
    cudaFuncAttributes own = {};
    check(device, cudaFuncGetAttributes(&own, kernel), doing);
    const auto most =
        static_cast<int>(device->properties.sharedMemPerBlockOptin - own.sharedSizeBytes);
    check(device, cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, most),
          doing);
}

void launch_now(ablate_device *device, const KernelOp &op, void **arguments) {
    const Launch &shape = op.shape;
    cudaLaunchAttribute attributes[2] = {};
    cudaLaunchConfig_t config = {
        shape.grid, shape.block, shape.shared_bytes, stream_for(device, op.on_side), attributes, 0};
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
    check(device, cudaLaunchKernelExC(&config, op.kernel, arguments), "launching a kernel");
}

void launch_now(ablate_device *device, HandOverOp op) {
    const char *doing = "ordering streams";
    check(device, cudaEventRecord(device->handover, stream_for(device, !op.to_side)), doing);
    check(device, cudaStreamWaitEvent(stream_for(device, op.to_side), device->handover), doing);
}

void launch_now(ablate_device *device, const ablate_recording *recording) {
    if (device->is_recording && recording->list.is_whole) {
        launch_ops(device, recording->list);
    } else {
        check(device, cudaGraphLaunch(recording->graph, device->main.handle), "replaying ops");
    }
}

cudaGraphNode_t newest_node(ablate_device *device, cudaStream_t stream) {
#if CUDART_VERSION < 13000
    const auto ask = cudaStreamGetCaptureInfo_v3;
#else
    const auto ask = cudaStreamGetCaptureInfo;
#endif
    cudaStreamCaptureStatus status = {};
    const cudaGraphNode_t *last = nullptr;
    const cudaGraphEdgeData *edges = nullptr;
    size_t count = 0;
    check(device, ask(stream, &status, nullptr, nullptr, &last, &edges, &count), "recording ops");
    if (count != 1) {
        fail(device, "recording ops", "a kernel has no node of its own");
    }
    return device->status == ABLATE_OK ? *last : nullptr;
}

} // namespace

std::vector<void *> arguments_of(ablate_device *device, const OpList &list, const KernelOp &op) {
    std::vector<void *> pointers;
    for (const Parameter &parameter : parameters_of(device, op.kernel)) {
        pointers.push_back(const_cast<char *>(&list.arguments[op.first + parameter.offset]));
    }
    return pointers;
}

void launch_ops(ablate_device *device, const OpList &list, std::vector<cudaGraphNode_t> *nodes) {
    for (const Op &op : list.ops) {
        if (device->status != ABLATE_OK) {
            return;
        }
        if (const auto *kernel = std::get_if<KernelOp>(&op)) {
            launch_now(device, *kernel, arguments_of(device, list, *kernel).data());
            if (nodes != nullptr) {
                nodes->push_back(newest_node(device, stream_for(device, kernel->on_side)));
            }
        } else if (const auto *product = std::get_if<ProductOp>(&op)) {
            launch_product(device, *product);
        } else if (const auto *hand_over = std::get_if<HandOverOp>(&op)) {
            launch_now(device, *hand_over);
        } else {
            launch_now(device, std::get<const ablate_recording *>(op));
        }
    }
}

void flush(ablate_device *device) {
    if (OpList *held = device->backlog->held; held != nullptr && !held->ops.empty()) {
        // The rest of a step can still be a graph, unless it has to join ops that are not in it.
        const bool rest_is_whole = !device->is_recording && !device->side_is_busy;
        launch_ops(device, std::exchange(*held, {.is_whole = rest_is_whole}));
    }
}

cudaStream_t stream_of(ablate_device *device, const Queue &queue) {
    flush(device);
    if (device->backlog->held != nullptr) {
        device->backlog->held->is_whole &= !device->is_recording;
    }
    return queue.handle;
}

void launch_kernel(ablate_device *device, const Queue &queue, const void *kernel,
                   const Launch &shape, void **arguments) {
    if (device->status != ABLATE_OK || shape.grid.x == 0 || shape.grid.y == 0) {
        return;
    }
    if (shape.shared_bytes > 0 && device->granted_kernels.insert(kernel).second) {
        grant_shared_memory(device, kernel);
    }
    KernelOp op = {kernel, shape, &queue == &device->side};
    OpList *list = device->backlog->held;
    if (list == nullptr) {
        launch_now(device, op, arguments);
        return;
    }
    op.first = list->arguments.size();
    for (const Parameter &parameter : parameters_of(device, kernel)) {
        list->arguments.resize(op.first + parameter.offset);
        list->arguments.append(static_cast<const char *>(*arguments++), parameter.bytes);
    }
    op.bytes = list->arguments.size() - op.first;
    list->ops.emplace_back(op);
    add_to_outline(*list, 'k', kernel, shape.grid, shape.block, shape.shared_bytes, shape.cluster,
                   op.on_side);
}

// cuBLAS's nodes cannot be changed, so all of a product is part of the outline.
void submit(ablate_device *device, const ProductOp &op) {
    OpList *list = device->backlog->held;
    if (list == nullptr) {
        launch_product(device, op);
        return;
    }
    list->ops.emplace_back(op);
    add_to_outline(*list, 'p', op.kind, op.alpha, op.beta, op.addend, op.on_side);
    for (const MatrixStack &m : {op.out, op.a, op.b}) {
        add_to_outline(*list, m.data, m.rows, m.columns, m.transposed, m.pitch, m.stride);
    }
}

void submit(ablate_device *device, HandOverOp op) {
    if (OpList *list = device->backlog->held; list != nullptr) {
        list->ops.emplace_back(op);
        add_to_outline(*list, 'h', op.to_side);
    } else {
        launch_now(device, op);
    }
}

void submit(ablate_device *device, const ablate_recording *recording) {
    if (OpList *list = device->backlog->held;
        list != nullptr && recording->list.is_whole && !device->is_recording) {
        list->ops.emplace_back(recording);
        add_to_outline(*list, 'r', recording->number);
    } else if (device->status == ABLATE_OK) {
        (void)stream_of(device, device->main);
        launch_now(device, recording);
    }
}
