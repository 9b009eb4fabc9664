/* Runs on several devices, which several_backend.c simulates. */
#include "run/built_in.h"

#include <unistd.h>

#define run_study(status, ...) expect_ablate(status, "run", "study.ini", __VA_ARGS__)
#define SECOND "MIG-7f:1/0"

static int enter(void **state) {
    const int failed = built_in_enter(state);
    copy_file("backends/mock.so", SEVERAL_BACKEND);
    setenv("ABLATE_PLUGIN_PATH", "mine:backends", 1);
    write_file("devices", "GPU-a\n" SECOND "\nGPU-c\n");
    write_file("lost/.keep", "");
    write_experiment("[ablation]\non = flip\n");
    return failed;
}

#define devices_test(function) cmocka_unit_test_setup_teardown(function, enter, scratch_leave)

static size_t count_on(const char *device, bool shared) {
    const json_t *records = records_in(FOLDER);
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(records); i++) {
        const json_t *record = json_array_get(records, i);
        count += string_equal(text_in(record, "device_id"), device) &&
                 string_equal(text_in(record, "status"), "ok") &&
                 json_is_true(json_object_get(record, "shared")) == shared;
    }
    return count;
}

static char *table_on_one_device(void) {
    run_study(0, "--device=mock:GPU-a", "--out=alone");
    assert_int_equal(unlink("trainings"), 0);
    return table_of("alone");
}

static void auto_uses_every_device_and_gives_the_table_of_one(void **state) {
    (void)state;
    char *expected = table_on_one_device();
    assert_contains(run_study(0, "--")->err, "3 at a time");
    assert_true(count_on("mock:GPU-a", false) && count_on("mock:" SECOND, false) &&
                count_on("mock:GPU-c", false));
    assert_int_equal(count_records(FOLDER, NULL), 6);
    assert_table(FOLDER, expected);
}

static void jobs_are_dealt_over_the_devices_that_are_found(void **state) {
    (void)state;
    write_file("lost/" SECOND, "");
    assert_contains(run_study(0, "--device=mock", "--jobs=4")->err, "without mock:" SECOND);
    assert_true(count_on("mock:GPU-a", true) >= 2);
    assert_int_equal(count_on("mock:GPU-a", true) + count_on("mock:GPU-c", false), 6);
}

static void a_lost_device_costs_no_trial(void **state) {
    (void)state;
    char *expected = table_on_one_device();
    write_file("doomed/GPU-a", "");
    assert_contains(run_study(0, "--")->err, "Going on without mock:GPU-a");
    assert_int_equal(count_records(FOLDER, NULL), 6);
    assert_int_equal(count_on("mock:" SECOND, false) + count_on("mock:GPU-c", false), 6);
    assert_table(FOLDER, expected);
}

static void losing_the_last_device_ends_the_run_and_blames_no_setting(void **state) {
    (void)state;
    write_file("devices", "GPU-a\n");
    write_file("doomed/GPU-a", "");
    assert_contains(run_study(1, "--")->err, "fallen off the bus");
    assert_int_equal(count_records(FOLDER, NULL), 0);
}

static void a_crash_on_a_sound_device_is_the_trials_own(void **state) {
    (void)state;
    write_experiment("mode = crash\n");
    assert_lacks(run_study(1, "--")->err, "Going on without");
    assert_string_equal(text_in(record_of(FOLDER, "baseline", 1), "status"), "crashed");
    assert_int_equal(count_records(FOLDER, NULL), 3);
}

static void only_a_named_device_has_to_open(void **state) {
    (void)state;
    write_file("lost/GPU-a", "");
    run_study(2, "--device=mock:GPU-a,mock:GPU-c");
    assert_contains(run_study(0, "--")->err, "Going on without mock:GPU-a");
    write_file("lost/" SECOND, "");
    write_file("lost/GPU-c", "");
    assert_lacks(run_study(2, "--")->err, "Going on without");
}

static void a_command_gets_a_job_on_each_visible_gpu(void **state) {
    (void)state;
    write_study("", "");
    write_file("orders/true-0.1", "show");
    setenv("CUDA_VISIBLE_DEVICES", "GPU-x,7", 1);
    run_study(0, "--device=cuda", "--seeds=2");
    unsetenv("CUDA_VISIBLE_DEVICES");
    char *seen = read_file("gpus");
    assert_contains(seen, "<GPU-x>");
    assert_contains(seen, "<7>");
    free(seen);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        devices_test(auto_uses_every_device_and_gives_the_table_of_one),
        devices_test(jobs_are_dealt_over_the_devices_that_are_found),
        devices_test(a_lost_device_costs_no_trial),
        devices_test(losing_the_last_device_ends_the_run_and_blames_no_setting),
        devices_test(a_crash_on_a_sound_device_is_the_trials_own),
        devices_test(only_a_named_device_has_to_open),
        devices_test(a_command_gets_a_job_on_each_visible_gpu),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
