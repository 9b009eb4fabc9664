/* The comparison behind the GPU's op test, run on the CPU: it passes a right back end, and catches
 * and places each kind of fault. */
#include "base/memory.h"
#include "ops/compare.h"
#include "ops/cpu_test.h"
#include "ops/shapes.h"

typedef struct two_devices {
    test_device reference, candidate;
    comparison versus;
    text report;
} two_devices;

static int open_devices(void **state) {
    two_devices *self = memory_new(1, sizeof *self);
    *state = self;
    self->versus.reference = &self->reference.on;
    ablate_error error;
    return test_device_open(&self->reference, (device_spec){"cpu", .threads = 1}, &error) ||
           test_device_open(&self->candidate, (device_spec){"cpu", .threads = 3}, &error);
}

static int close_devices(void **state) {
    two_devices *self = *state;
    comparison_free(&self->versus);
    text_free(&self->report);
    test_device_close(&self->candidate);
    test_device_close(&self->reference);
    free(self);
    return 0;
}

static verdict judge(two_devices *self, const op_case *item) {
    if (!comparison_start(&self->versus, item, 1, &self->report)) {
        return (verdict){.failed = true};
    }
    return comparison_judge(&self->versus, &self->candidate.on, &self->report);
}

static void no_value_depends_on_the_thread_count(void **state) {
    two_devices *self = *state;
    self->candidate.on.bare = true;
    const op_cases cases = cases_up_to(SMALL_CASES);
    bool covered[OP_COUNT] = {0};
    for (size_t i = 0; i < cases.count; i++) {
        const verdict result = judge(self, &cases.items[i]);
        if (result.failed || result.worst != 0) {
            fail_msg("%s\n%s", case_describe(&cases.items[i]), text_string(&self->report));
        }
        covered[cases.items[i].op] = true;
    }
    for (op_id op = 0; op < OP_COUNT; op++) {
        assert_true(covered[op]);
    }
    free(cases.items);
}

/* The faults are planted in a hand-made `map_export`, which is a copy on the CPU. */
static const op_case exported = {OP_IMPORT_EXPORT, .layer = {.in = {4, 3, 5, 8}}};

static void export_but(ablate_tensor values, const void *map, int64_t first_lost,
                       int64_t end_lost) {
    for (int64_t i = 0; i < ablate_tensor_count(values); i++) {
        floats(values)[i] = i >= first_lost && i < end_lost ? 100 : ((const float *)map)[i];
    }
}

static void export_wrong_pixels(ablate_device *handle, ablate_tensor values, const void *map) {
    (void)handle;
    const int64_t line = (2 * 3 + 1) * 5; /* n 2, y 1 */
    export_but(values, map, (line + 3) * 8, (line + 5) * 8);
}

static void export_too_much(ablate_device *handle, ablate_tensor values, const void *map) {
    (void)handle;
    export_but(values, map, 0, 0);
    floats(values)[ablate_tensor_count(values) + 2] = 0;
}

static void import_nothing(ablate_device *handle, void *map, ablate_tensor values) {
    (void)handle;
    (void)map;
    (void)values;
}

static void wrong_values_are_placed(void **state) {
    two_devices *self = *state;
    self->candidate.on.ops.convnet.map_export = export_wrong_pixels;
    assert_true(judge(self, &exported).failed);
    assert_contains(self->report.data, "3.33% wrong (16, 0 NaN)");
    assert_contains(self->report.data, "(2,1,3,0) 100 not ");
    assert_contains(self->report.data, "n 2 of 4; y 1 of 3; x 3-4 of 5; c 0-7 of 8\n");
}

static void an_unwritten_map_is_caught(void **state) {
    two_devices *self = *state;
    assert_false(judge(self, &exported).failed); /* leaves the right values behind */
    self->candidate.on.ops.convnet.map_import = import_nothing;
    assert_true(judge(self, &exported).failed);
    assert_contains(self->report.data, "100% wrong (480, 480 NaN)");
}

static void a_stray_write_is_caught(void **state) {
    two_devices *self = *state;
    self->candidate.on.ops.convnet.map_export = export_too_much;
    assert_true(judge(self, &exported).failed);
    assert_contains(self->report.data, "a write at +8 bytes from the end");
}

/* Right but for the last bit, which changes as that of an unordered sum might. */
static void fill_unsteadily(ablate_device *handle, ablate_tensor out, ablate_key key,
                            float deviation) {
    (void)handle;
    static bool again;
    const float value = deviation * ablate_random_normal(key, 0);
    floats(out)[0] = again ? nextafterf(value, 9) : value;
    again = !again;
}

static void bits_that_change_between_runs_are_caught(void **state) {
    two_devices *self = *state;
    self->candidate.on.ops.tensor.fill_normal = fill_unsteadily;
    assert_true(judge(self, &(op_case){OP_FILL_NORMAL, .tensors = {{1, 1, 1}}}).failed);
    assert_contains(self->report.data, "a second run differs");
}

static void fill_too_wide(ablate_device *handle, ablate_tensor out, ablate_key key,
                          float deviation) {
    (void)handle;
    for (int64_t i = 0; i < ablate_tensor_count(out); i++) {
        floats(out)[i] = 1.001F * deviation * ablate_random_normal(key, (uint64_t)i);
    }
}

static void an_error_past_the_tolerance_is_caught(void **state) {
    two_devices *self = *state;
    self->candidate.on.ops.tensor.fill_normal = fill_too_wide;
    const verdict result = judge(self, &(op_case){OP_FILL_NORMAL, .tensors = {{1, 9, 9}}});
    assert_true(result.failed && result.worst > 1 && result.worst < 10);
}

#define device_test(function) cmocka_unit_test_setup_teardown(function, open_devices, close_devices)

int main(void) {
    const struct CMUnitTest tests[] = {
        device_test(no_value_depends_on_the_thread_count),
        device_test(wrong_values_are_placed),
        device_test(an_unwritten_map_is_caught),
        device_test(a_stray_write_is_caught),
        device_test(bits_that_change_between_runs_are_caught),
        device_test(an_error_past_the_tolerance_is_caught),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
