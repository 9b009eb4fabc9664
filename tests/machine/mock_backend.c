/* The back end "mock": the CPU posing as GPUs mock:0, mock:1 and so on, with the UUIDs GPU-0,
 * GPU-1... Its copies move nothing, and take the time that the rates below give.
 *
 * MOCK_GPUS says how many there are (default 1). MOCK_FAULT is one of: no_pinning, no_peers,
 * no_nccl, wrong_sum; or, for the last GPU alone: slow, wrong_product, zero_gradient, lost.
 * With flat_product or flat_wrong_product, a product is instant, and assumes constant matrices. */
#include <ablate/ops/probe.h>
#include <ablate/ops/tensor.h>

#include <assert.h>
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MOST_GPUS = 8 };
static const double inward_gb_s = 50, outward_gb_s = 25, local_gb_s = 1000;
static const double peer_gb_s = 300; /* divided by 1 + the number of the GPU that copies */

typedef struct mock_gpu {
    ablate_device *_Atomic handle;
    ablate_device_info info;
    char uuid[16];
    const ablate_tensor_ops *plain;
    ablate_tensor_ops tensor;
    void *pinned;
    bool has_peer;
    double copy_seconds;
} mock_gpu;

struct ablate_device_group {
    int32_t count;
};

/* The handles are the CPU's own, so that its ops serve unchanged; the rest must live here. */
static mock_gpu gpus[MOST_GPUS]; // NOLINT(*-avoid-non-const-global-variables)

static const ablate_backend *cpu(void) {
    const ablate_plugin *entry = dlsym(dlopen(CPU_BACKEND, RTLD_NOW), ABLATE_ENTRY_SYMBOL);
    return entry->hooks;
}

static mock_gpu *gpu_of(ablate_device *device) {
    mock_gpu *gpu = gpus;
    while (gpu->handle != device) {
        gpu++;
    }
    return gpu;
}

static int32_t device_count(void) {
    const char *count = getenv("MOCK_GPUS");
    return count ? (int32_t)strtol(count, NULL, 10) : 1;
}

static bool visible_id(char id[ABLATE_DEVICE_ID_BYTES], int32_t index) {
    (void)snprintf(id, ABLATE_DEVICE_ID_BYTES, "%d", index);
    return index < device_count();
}

static bool has_fault(const char *name) {
    const char *fault = getenv("MOCK_FAULT");
    return fault && strcmp(fault, name) == 0;
}

static bool suffers(ablate_device *device, const char *name) {
    return has_fault(name) && gpu_of(device) - gpus == device_count() - 1;
}

static void matmul(ablate_device *device, ablate_tensor out, ablate_tensor a, ablate_tensor b,
                   unsigned transpose, float alpha, float beta, ablate_precision precision) {
    if (has_fault("flat_product") || has_fault("flat_wrong_product")) {
        const float entry = *(float *)a.data * *(float *)b.data * (float)a.shape[a.rank - 1];
        const ablate_term term = {has_fault("flat_product") ? entry : 0.9 * entry};
        gpu_of(device)->plain->combine(device, out, &term, 1);
        return;
    }
    if (suffers(device, "slow")) {
        nanosleep(&(struct timespec){.tv_nsec = 10000000}, NULL);
    }
    alpha = transpose && suffers(device, "zero_gradient") ? 0 : alpha;
    gpu_of(device)->plain->matmul(device, out, a, b, transpose, alpha, beta, precision);
}

static ablate_status open_device(ablate_device **opened, const ablate_device_request *request,
                                 ablate_error *error) {
    const long number = request->id ? strtol(request->id, NULL, 10) : 0;
    if (number < 0 || number >= device_count() || number >= MOST_GPUS) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "there is no GPU mock:%ld", number);
    }
    const ablate_status status = cpu()->open(opened, &(ablate_device_request){.threads = 1}, error);
    if (status == ABLATE_OK) {
        mock_gpu *gpu = &gpus[number];
        gpu->handle = *opened;
        (void)snprintf(gpu->uuid, sizeof gpu->uuid, "GPU-%ld", number);
        gpu->info = (ablate_device_info){.name = "Mock GPU", .kernels = "mock", .uuid = gpu->uuid};
        gpu->plain = cpu()->family(*opened, ABLATE_TENSOR_OPS, ABLATE_TENSOR_OPS_REVISION);
        gpu->tensor = *gpu->plain;
        gpu->tensor.matmul = matmul;
        gpu->has_peer = false;
    }
    return status;
}

static void close_device(ablate_device *device) {
    gpu_of(device)->handle = NULL;
    cpu()->close(device);
}

static const ablate_device_info *describe(ablate_device *device) {
    gpu_of(device)->info.peak_bytes = cpu()->info(device)->peak_bytes;
    return &gpu_of(device)->info;
}

static ablate_status report(ablate_device *device, ablate_error *error) {
    return suffers(device, "lost") ? ablate_fail(error, ABLATE_FAILED, "it fell off the bus")
                                   : cpu()->wait(device, error);
}

static double time_work(ablate_device *device, void (*work)(void *), void *argument, bool cold) {
    gpu_of(device)->copy_seconds = 0;
    const double seconds = cpu()->time(device, work, argument, cold);
    return gpu_of(device)->copy_seconds > 0 ? gpu_of(device)->copy_seconds : seconds;
}

static void enter(ablate_device *device) {
    (void)device;
}

static void *pin(ablate_device *device, size_t bytes) {
    return gpu_of(device)->pinned = has_fault("no_pinning") ? NULL : malloc(bytes);
}

static void unpin(ablate_device *device, void *memory) {
    gpu_of(device)->pinned = NULL;
    free(memory);
}

static bool reach(ablate_device *device, ablate_device *peer) {
    (void)peer;
    return gpu_of(device)->has_peer = !has_fault("no_peers");
}

static void copy(ablate_device *device, void *to, const void *from, size_t bytes) {
    mock_gpu *gpu = gpu_of(device);
    double rate = gpu->has_peer ? peer_gb_s / (double)(1 + (gpu - gpus)) : local_gb_s;
    rate = from == gpu->pinned ? inward_gb_s : rate;
    rate = to == gpu->pinned ? outward_gb_s : rate;
    gpu->copy_seconds += (double)bytes / rate / 1e9;
}

static ablate_status open_group(ablate_device_group **group, ablate_device *const *devices,
                                int32_t count, ablate_error *error) {
    (void)devices;
    if (has_fault("no_nccl") || !(*group = malloc(sizeof **group))) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "NCCL is not installed");
    }
    (*group)->count = count;
    return ABLATE_OK;
}

static void all_reduce(ablate_device_group *group, void *const *buffers, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        float sum = 0;
        for (int32_t each = has_fault("wrong_sum"); each < group->count; each++) {
            sum += ((float *)buffers[each])[i];
        }
        for (int32_t each = 0; each < group->count; each++) {
            ((float *)buffers[each])[i] = sum;
        }
    }
}

static void close_group(ablate_device_group *group) {
    free(group);
}

static const char *half_format(ablate_device *device) {
    (void)device;
    return "bf16";
}

static uint16_t narrow(float value) {
    uint32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    return (uint16_t)((bits + 0x8000U) >> 16U);
}

static float read_half(ablate_device *device, const void *halves, int64_t index) {
    (void)device;
    const uint32_t bits = (uint32_t)((const uint16_t *)halves)[index] << 16U;
    float value = 0;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static void fill_halves(ablate_device *device, void *out, int64_t count, ablate_key key) {
    (void)device;
    for (int64_t i = 0; i < count; i++) {
        ((uint16_t *)out)[i] = narrow(ablate_random_normal(key, (uint64_t)i));
    }
}

static void multiply_halves(ablate_device *device, void *out, const void *a, const void *b,
                            int64_t side) {
    const int64_t count = side * side;
    ablate_tensor wide = ABLATE_SHAPE(3, side, side);
    float *values = wide.data = calloc(3 * (size_t)count, sizeof *values);
    assert(values);
    for (int64_t i = 0; i < count; i++) {
        values[i] = read_half(device, a, i);
        values[count + i] = read_half(device, b, i);
    }
    matmul(device, ablate_tensor_at(wide, 2), ablate_tensor_at(wide, 0), ablate_tensor_at(wide, 1),
           0, suffers(device, "wrong_product") ? 0.9F : 1, 0, ABLATE_FP32);
    for (int64_t i = 0; i < count; i++) {
        ((uint16_t *)out)[i] = narrow(values[2 * count + i]);
    }
    free(values);
}

static const void *find_family(ablate_device *device, const char *name, uint32_t revision) {
    static const ablate_probe_ops probe_ops = {enter,     pin,         unpin,       reach,
                                               copy,      half_format, fill_halves, multiply_halves,
                                               read_half, open_group,  all_reduce,  close_group};
    if (strcmp(name, ABLATE_TENSOR_OPS) == 0) {
        return &gpu_of(device)->tensor;
    }
    return strcmp(name, ABLATE_PROBE_OPS) == 0 ? &probe_ops : cpu()->family(device, name, revision);
}

static ablate_backend backend; // NOLINT(*-avoid-non-const-global-variables)

__attribute__((constructor)) static void borrow_from_cpu(void) {
    backend = *cpu();
    backend.rank = -1;
    backend.open = open_device;
    backend.close = close_device;
    backend.info = describe;
    backend.wait = report;
    backend.time = time_work;
    backend.family = find_family;
    backend.visible_id = visible_id;
}

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_BACKEND(backend),
    .name = "mock",
    .summary = "The CPU, posing as GPUs",
};
