#include "ops/cpu_test.h"

#include "base/memory.h"

static test_device *device_of(fixture *on) {
    return (test_device *)((char *)on - offsetof(test_device, on));
}

int cpu_enter(void **state) {
    test_device *cpu = memory_new(1, sizeof *cpu);
    ablate_error error;
    if (test_device_open(cpu, (device_spec){"cpu", .threads = 3}, &error) != ABLATE_OK) {
        print_error("%s\n", error.message);
        free(cpu);
        return -1;
    }
    cpu->on.bare = true;
    *state = &cpu->on;
    return 0;
}

int cpu_leave(void **state) {
    test_device *cpu = device_of(*state);
    test_device_close(cpu);
    free(cpu);
    return 0;
}

void check_near(double actual, double expected, double allowed, const char *file, int line) {
    if (!(fabs(actual - expected) <= allowed * fmax(1, fabs(expected)))) {
        print_error("%.9g is not within %g of %.9g\n", actual, allowed, expected);
        _fail(file, line);
    }
}

ablate_tensor tensor_with(fixture *on, ablate_tensor shape, const float *values) {
    shape.data = fixture_upload(on, values, ablate_tensor_bytes(shape));
    return shape;
}
