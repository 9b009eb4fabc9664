/* What the cmocka tests of the CPU back end share. On the CPU, tensors are host memory. */
#ifndef ABLATE_TESTS_CPU_TEST_H
#define ABLATE_TESTS_CPU_TEST_H

#include "ops/devices.h"
#include "support/support.h"

/* A test whose state is a `fixture *` on a CPU device of three threads. */
#define cpu_test(function) cmocka_unit_test_setup_teardown(function, cpu_enter, cpu_leave)
int cpu_enter(void **state);
int cpu_leave(void **state);

/* Within `allowed` times the larger of 1 and |expected|. NaN fails. */
#define assert_near(actual, expected, allowed)                                                     \
    check_near(actual, expected, allowed, __FILE__, __LINE__)
void check_near(double actual, double expected, double allowed, const char *file, int line);

static inline float *floats(ablate_tensor tensor) {
    return tensor.data;
}

/* A copy of `values` with that shape. */
ablate_tensor tensor_with(fixture *on, ablate_tensor shape, const float *values);

#endif
