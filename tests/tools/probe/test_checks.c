/* The checks, at small sizes, on the mock back end and the mock NVML. */
#include "base/members.h"
#include "probe/minimum.h"
#include "probe/record.h"
#include "support/support.h"

#include <math.h>
#include <stdlib.h>

#define SOUND_GPU(number)                                                                          \
    "gpu GPU-" #number "\npower_limit_mw 700000\npcie_generation 5\npcie_width 16\n"               \
    "pcie_max_generation 5\npcie_max_width 16\nthrottle_reasons 4\ncorrected_errors 9000\n"        \
    "clock_mhz 1500\ntemperature_c 60\npower_mw 690000\n"

static const probe_sizes small = {64, 4096, 4096, 4096, 3};

/* `script` is NULL for a machine without NVML. */
static json_t *probe_mock(const char *gpus, const char *fault, const char *script, double burn_s) {
    setenv("MOCK_GPUS", gpus, 1);
    setenv("MOCK_FAULT", fault, 1);
    setenv("MOCK_NVML", script ? "nvml.txt" : "absent", 1);
    write_file("nvml.txt", script ? script : "");
    registry *plugins = registry_new();
    ablate_error error;
    assert_int_equal(registry_add_folder(plugins, MOCK_BACKEND_FOLDER, &error), ABLATE_OK);
    const probe_request request = {"mock", .matmul_s = 0.02, .burn_s = burn_s, .sizes = &small};
    json_t *record = NULL;
    assert_int_equal(probe_measure(&record, plugins, &request, &error), ABLATE_OK);
    registry_close(plugins);
    return record;
}

#define assert_figure(record, name, expected)                                                      \
    assert_true(fabs(member_number(record, name) - (expected)) < 1e-6)

static const json_t *device_of(const json_t *record, size_t index) {
    return json_array_get(json_object_get(record, "devices"), index);
}

static void a_sound_machine_passes_every_check(void **state) {
    (void)state;
    json_t *record =
        probe_mock("3", "", "driver 580.1\n" SOUND_GPU(2) SOUND_GPU(0) SOUND_GPU(1), 0.02);
    for (int check = 0; check < CHECK_COUNT; check++) {
        if (check != CHECK_STRAGGLERS) { /* which a busy machine can make */
            assert_int_equal(record_verdict(record, (probe_check)check), VERDICT_OK);
        }
    }
    for (int figure = 0; figure < FIGURE_COUNT; figure++) {
        const bool scripted = figure != FIGURE_UNCORRECTED_ERRORS && figure != FIGURE_PCIE_REPLAYS;
        assert_int_equal(!isnan(member_number(record, probe_figures[figure].name)), scripted);
    }
    assert_figure(record, "device_count", 3);
    assert_figure(record, "host_to_device_gb_s", 50);
    assert_figure(record, "device_to_host_gb_s", 25);
    assert_figure(record, "memory_gb_s", 2000);
    assert_figure(record, "peer_gb_s", 100);
    assert_figure(device_of(record, 0), "peer_gb_s", 300);
    assert_figure(record, "power_capped_samples", 1);
    assert_figure(record, "corrected_errors", 0);
    assert_string_equal(member_or_empty(record, "driver"), "580.1");
    assert_string_equal(member_or_empty(device_of(record, 2), "uuid"), "GPU-2");
    json_decref(record);
}

static void faults_that_the_driver_shows_are_warnings(void **state) {
    (void)state;
    json_t *record =
        probe_mock("2", "",
                   SOUND_GPU(0) "gpu GPU-1\npcie_generation 4\npcie_width 16\n"
                                "pcie_max_generation 5\nthrottle_reasons 0x24 0x48\n"
                                "clock_mhz 900 1100\ntemperature_c 91 88\ncorrected_errors 7 10\n",
                   1.01);
    assert_int_equal(record_verdict(record, CHECK_PCIE), VERDICT_WARNING);
    assert_string_equal(record_note(record, CHECK_PCIE), "mock:1: the link is capable of Gen5 x16");
    assert_int_equal(record_verdict(record, CHECK_BURN), VERDICT_WARNING);
    assert_int_equal(record_verdict(record, CHECK_ERRORS), VERDICT_WARNING);
    assert_figure(record, "pcie_generation", 4);
    assert_figure(record, "heat_throttled_samples", 2);
    assert_figure(record, "hardware_throttled_samples", 1);
    assert_figure(device_of(record, 1), "power_capped_samples", 1);
    assert_figure(record, "burn_clock_mhz", 900);
    assert_figure(record, "burn_temperature_c", 91);
    assert_figure(record, "corrected_errors", 3);
    assert_true(isnan(member_number(record, "burn_power_w")));
    assert_true(record_is_valid(record));
    json_decref(record);
}

static void what_cannot_run_is_skipped_and_what_is_wrong_is_invalid(void **state) {
    (void)state;
    static const struct {
        const char *gpus, *fault;
        probe_figure figure;
        verdict expected;
        const char *note;
    } cases[] = {
        {"1", "", FIGURE_PCIE_WIDTH, VERDICT_SKIPPED, "NVML"},
        {"1", "", FIGURE_CORRECTED_ERRORS, VERDICT_SKIPPED, "NVML"},
        {"1", "", FIGURE_PEER, VERDICT_SKIPPED, "two GPUs"},
        {"1", "", FIGURE_STRAGGLER, VERDICT_SKIPPED, "two GPUs"},
        {"1", "no_pinning", FIGURE_HOST_TO_DEVICE, VERDICT_SKIPPED, "pinned"},
        {"2", "no_peers", FIGURE_PEER, VERDICT_SKIPPED, "no direct path"},
        {"2", "no_nccl", FIGURE_ALL_REDUCE, VERDICT_SKIPPED, "not installed"},
        {"2", "wrong_sum", FIGURE_ALL_REDUCE, VERDICT_INVALID, "sum is wrong"},
        {"2", "wrong_product", FIGURE_MATMUL, VERDICT_INVALID, "mock:1: the product is wrong"},
        {"2", "zero_gradient", FIGURE_TRAINING, VERDICT_INVALID, "mock:1: the gradient vanished"},
        {"2", "lost", FIGURE_MEMORY, VERDICT_INVALID, "mock:1: it fell off the bus"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        json_t *record = probe_mock(cases[i].gpus, cases[i].fault, NULL, 0.01);
        const figure_info *figure = &probe_figures[cases[i].figure];
        assert_contains(record_note(record, figure->check), cases[i].note);
        assert_int_equal(record_verdict(record, figure->check), cases[i].expected);
        assert_true(json_is_null(json_object_get(record, figure->name)));
        assert_int_equal(record_is_valid(record), cases[i].expected != VERDICT_INVALID);
        json_decref(record);
    }
}

static void the_slow_gpu_is_the_straggler(void **state) {
    (void)state;
    json_t *record = probe_mock("3", "slow", NULL, 0);
    const double behind = member_number(device_of(record, 2), "straggler_percent");
    assert_true(behind > 100);
    assert_figure(record, "straggler_percent", behind);
    assert_figure(record, "train_tflops", member_number(device_of(record, 2), "train_tflops"));
    json_decref(record);
}

static void a_minimum_needs_a_measurement_that_reaches_it(void **state) {
    (void)state;
    json_t *record = probe_mock("1", "", NULL, 0);
    json_t *minimum = json_object();
    ablate_error error;
    assert_int_equal(minimum_add(minimum, "memory_gb_s=2000", &error), ABLATE_OK);
    assert_int_equal(minimum_judge(minimum, record, &error), ABLATE_OK);
    assert_int_equal(minimum_add(minimum, "device_to_host_gb_s = 28.5", &error), ABLATE_OK);
    assert_int_equal(minimum_add(minimum, "pcie_generation=5", &error), ABLATE_OK);
    assert_int_equal(minimum_judge(minimum, record, &error), ABLATE_BAD_INPUT);
    assert_contains(error.message, "device_to_host_gb_s is 25, under 28.5");
    assert_contains(error.message, "pcie_generation was not measured");
    assert_lacks(error.message, "memory_gb_s");
    json_decref(minimum);
    json_decref(record);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(a_sound_machine_passes_every_check),
        scratch_test(faults_that_the_driver_shows_are_warnings),
        scratch_test(what_cannot_run_is_skipped_and_what_is_wrong_is_invalid),
        scratch_test(the_slow_gpu_is_the_straggler),
        scratch_test(a_minimum_needs_a_measurement_that_reaches_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
