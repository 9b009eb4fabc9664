/* Devices for tests, from the back ends of the build tree that holds the running program. */
#ifndef ABLATE_TESTS_DEVICES_H
#define ABLATE_TESTS_DEVICES_H

#include "ops/fixture.h"

typedef struct test_device {
    struct registry *plugins;
    device opened;
    fixture on;
} test_device;

/* Leaves nothing to close on failure. */
ablate_status test_device_open(test_device *self, device_spec spec, ablate_error *error);
void test_device_close(test_device *self);

#endif
