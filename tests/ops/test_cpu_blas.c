/* Products repeat to the bit with any number of threads. It runs with each of OpenBLAS's builds
 * that is installed: one has no locks, and one takes its thread count from OpenMP. */
#include "ops/cpu_test.h"

#include <stdlib.h>
#include <string.h>

enum { STACK = 256, SIDE = 48, DEPTH = 700, REPEATS = 40 };

/* The caller frees the first result, which the repeats have equalled. */
static void *multiply_on(int32_t threads, int repeats) {
    test_device cpu;
    ablate_error error;
    assert_int_equal(test_device_open(&cpu, (device_spec){"cpu", NULL, threads}, &error),
                     ABLATE_OK);
    fixture_reset(&cpu.on, 1);
    const op_device *ops = &cpu.on.ops;
    const ablate_tensor x = fixture_tensor(&cpu.on, ABLATE_SHAPE(STACK, SIDE, DEPTH), 0);
    const ablate_tensor out = fixture_tensor(&cpu.on, ABLATE_SHAPE(STACK, SIDE, SIDE), 0);
    ops->tensor.fill_uniform(ops->handle, x, 1, -1, 1);
    void *first = malloc(ablate_tensor_bytes(out));
    for (int i = 0; i <= repeats; i++) {
        ops->tensor.matmul(ops->handle, out, x, x, ABLATE_TRANSPOSE_B, 1, 0, ABLATE_FP32);
        if (i == 0) {
            memcpy(first, out.data, ablate_tensor_bytes(out));
        }
        assert_int_equal(memcmp(first, out.data, ablate_tensor_bytes(out)), 0);
    }
    test_device_close(&cpu);
    return first;
}

static void threads_change_no_bit(void **state) {
    (void)state;
    void *alone = multiply_on(1, 0);
    void *shared = multiply_on(8, REPEATS);
    assert_int_equal(memcmp(shared, alone, sizeof(float) * STACK * SIDE * SIDE), 0);
    free(shared);
    free(alone);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(threads_change_no_bit)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
