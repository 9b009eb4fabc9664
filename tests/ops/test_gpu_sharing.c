/* Steps that a GPU holds back and replays, against the same arithmetic on the host. All values are
 * whole numbers, so the sums are exact. */
#include "ops/devices.h"

#include <ablate/ops/replay.h>

#include <stdlib.h>
#include <string.h>

enum { SKIPPED = 77, SIDE = 8, COUNT = SIDE * SIDE, STEPS = 60, PATCH_BYTES = 67 };

typedef struct memory {
    float fresh[COUNT], total[COUNT], doubled[COUNT], identity[COUNT], products[COUNT];
    unsigned char bytes[STEPS * PATCH_BYTES];
} memory;

typedef struct trial {
    const device *gpu;
    const ablate_tensor_ops *ops;
    const ablate_replay_ops *replay;
    ablate_recording *recording;
    memory *there;
    memory expected;
    int step, mismatches;
} trial;

static ablate_tensor matrix(float *data) {
    ablate_tensor tensor = ABLATE_SHAPE(SIDE, SIDE);
    tensor.data = data;
    return tensor;
}

static void compare(trial *self) {
    unsigned char found[sizeof(memory)];
    self->gpu->backend->download(self->gpu->handle, found, self->there, sizeof found);
    if (memcmp(found, (const unsigned char *)&self->expected, sizeof found) != 0) {
        printf("FAILED in step %d\n", self->step);
        self->mismatches++;
    }
}

static void add_product(void *argument) {
    const trial *self = argument;
    memory *there = self->there;
    self->ops->combine(self->gpu->handle, matrix(there->doubled),
                       &(ablate_term){2, matrix(there->total)}, 1);
    self->ops->matmul(self->gpu->handle, matrix(there->products), matrix(there->doubled),
                      matrix(there->identity), 0, 1, 1, ABLATE_FP32);
}

/* From step to step an upload, a factor, an address and a length change. Some steps also wait in
 * their middle, or record anew, and from one on a plugin has the stream. */
static void take_step(void *argument) {
    trial *self = argument;
    const ablate_backend *backend = self->gpu->backend;
    ablate_device *handle = self->gpu->handle;
    memory *there = self->there;
    memory *here = &self->expected;
    const int step = self->step;

    const float factor = (float)(1 + (step % 5));
    for (int i = 0; i < COUNT; i++) {
        here->fresh[i] = (float)(step + i);
        here->total[i] += factor * here->fresh[i];
    }
    backend->upload(handle, there->fresh, here->fresh, sizeof here->fresh);
    const ablate_term terms[] = {{1, matrix(there->total)}, {factor, matrix(there->fresh)}};
    self->ops->combine(handle, matrix(there->total), terms, 2);
    if (step % 7 == 6) {
        compare(self);
    }
    if (step == STEPS - 10) {
        (void)backend->cuda_stream(handle);
    }

    if (step % 20 == 0) {
        self->replay->discard(handle, self->recording);
        self->recording = self->replay->record(handle, add_product, self);
    }
    self->replay->replay(handle, self->recording);
    for (int i = 0; i < COUNT; i++) {
        here->doubled[i] = 2 * here->total[i];
        here->products[i] += here->doubled[i];
    }
    const size_t first = (size_t)step * PATCH_BYTES;
    backend->zero(handle, there->bytes + first, (size_t)step);
    memset(here->bytes + first, 0, (size_t)step);
}

static bool steps_are_right(const device *gpu, ablate_error *error) {
    const ablate_backend *backend = gpu->backend;
    trial self = {gpu, backend->family(gpu->handle, ABLATE_TENSOR_OPS, 1),
                  backend->family(gpu->handle, ABLATE_REPLAY_OPS, 1)};
    memset(self.expected.bytes, 0xff, sizeof self.expected.bytes);
    for (int i = 0; i < COUNT; i += SIDE + 1) {
        self.expected.identity[i] = 1;
    }
    if (backend->allocate(gpu->handle, (void **)&self.there, sizeof(memory), error) != ABLATE_OK) {
        return false;
    }
    backend->upload(gpu->handle, self.there, &self.expected, sizeof(memory));
    gpu->sharing->begin_trial(gpu->handle);
    for (; self.step < STEPS; self.step++) {
        gpu->sharing->step(gpu->handle, take_step, &self);
    }
    compare(&self);
    self.replay->discard(gpu->handle, self.recording);
    backend->release(gpu->handle, self.there);
    return backend->wait(gpu->handle, error) == ABLATE_OK && self.mismatches == 0;
}

int main(void) {
    test_device first;
    ablate_error error = {"the memory is not as expected"};
    const ablate_status status = test_device_open(&first, (device_spec){"cuda"}, &error);
    if (status != ABLATE_OK) {
        printf("%s: %s\n", status == ABLATE_BAD_INPUT ? "skipped" : "FAILED", error.message);
        return status == ABLATE_BAD_INPUT ? SKIPPED : EXIT_FAILURE;
    }
    /* The first is alone, and launches op by op. The second has company. */
    device second = {0};
    const bool right = steps_are_right(&first.opened, &error) &&
                       device_open(&second, first.plugins, &(device_spec){"cuda"}, &error) == 0 &&
                       steps_are_right(&second, &error) && steps_are_right(&second, &error);
    device_close(&second);
    test_device_close(&first);
    puts(right ? "passed" : error.message);
    return right ? EXIT_SUCCESS : EXIT_FAILURE;
}
