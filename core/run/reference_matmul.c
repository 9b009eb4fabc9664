#include "run/reference_matmul.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/status.h"

#include <ablate/ops/tensor.h>

enum { SIDE = 4096, ENTRIES = SIDE * SIDE };

static bool is_all_ones(const device *target, ablate_tensor product) {
    AUTO_FREE float *host = memory_new(ENTRIES, sizeof *host);
    target->backend->download(target->handle, host, product.data, ablate_tensor_bytes(product));
    size_t ones = 0;
    for (size_t i = 0; i < ENTRIES; i++) {
        ones += host[i] == 1.0F;
    }
    return ones == ENTRIES;
}

ablate_status reference_matmul_run(reference_matmul *load, const device *target, double seconds,
                                   ablate_error *error) {
    const ablate_backend *backend = target->backend;
    const ablate_tensor_ops *ops = backend->family(target->handle, ABLATE_TENSOR_OPS, 1);
    if (!ops) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "the back end '%s' lacks the tensor ops",
                           target->backend_name);
    }
    ablate_tensor all = ABLATE_SHAPE(3, SIDE, SIDE);
    TRY(backend->allocate(target->handle, &all.data, ablate_tensor_bytes(all), error));
    const ablate_tensor product = ablate_tensor_at(all, 2);
    ops->combine(target->handle, all, &(ablate_term){.scale = 1.0 / 64}, 1);
    *load = (reference_matmul){0};
    const double start = clock_seconds();
    ablate_status status = ABLATE_OK;
    do {
        ops->matmul(target->handle, product, ablate_tensor_at(all, 0), ablate_tensor_at(all, 1), 0,
                    1, 0, ABLATE_FP32);
        status = backend->wait(target->handle, error);
        load->tflop += 2e-12 * SIDE * ENTRIES;
        load->seconds = clock_seconds() - start;
    } while (status == ABLATE_OK && load->seconds < seconds);
    load->exact = status == ABLATE_OK && is_all_ones(target, product);
    backend->release(target->handle, all.data);
    return status;
}
