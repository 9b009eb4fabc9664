#include "ops/devices.h"

#include "loader/registry.h"

#include <stdlib.h>

ablate_status test_device_open(test_device *self, device_spec spec, ablate_error *error) {
    *self = (test_device){0};
    if (!spec.kernels && string_after(spec.name, "cuda")) {
        spec.kernels = getenv("ABLATE_TEST_KERNELS");
    }
    ablate_status status = registry_open(&self->plugins, error);
    if (status == ABLATE_OK) {
        status = device_open(&self->opened, self->plugins, &spec, error);
    }
    if (status == ABLATE_OK) {
        status = op_device_bind(&self->on.ops, &self->opened, error);
    }
    if (status != ABLATE_OK) {
        test_device_close(self);
    }
    return status;
}

void test_device_close(test_device *self) {
    fixture_free(&self->on);
    device_close(&self->opened);
    registry_close(self->plugins);
}
