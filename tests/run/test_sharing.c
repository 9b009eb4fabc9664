/* Trials that share a device as threads of one worker, which several_backend.c simulates. */
#include "run/built_in.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

#define run_study(status, ...) expect_ablate(status, "run", "study.ini", __VA_ARGS__)
#define ROOMY "1000000000000"

static int enter(void **state) {
    const int failed = built_in_enter(state);
    copy_file("backends/mock.so", SEVERAL_BACKEND);
    setenv("ABLATE_PLUGIN_PATH", "mine:backends", 1);
    write_file("devices", "GPU-a\n");
    write_file("card", ROOMY " 0 10 10");
    write_experiment("[ablation]\non = flip\n");
    return failed;
}

#define sharing_test(function) cmocka_unit_test_setup_teardown(function, enter, scratch_leave)

/* In which the fault trick has seen a training begin, since the last call. */
static size_t count_processes(void) {
    char *noted = read_file("trainings");
    strings lines = string_split(noted, "\n");
    strings distinct = {0};
    for (size_t i = 0; i < lines.count; i++) {
        if (!strings_contain(&distinct, lines.items[i])) {
            strings_add(&distinct, lines.items[i]);
        }
    }
    const size_t count = distinct.count;
    strings_free(&distinct);
    strings_free(&lines);
    free(noted);
    assert_int_equal(unlink("trainings"), 0);
    return count;
}

static size_t count_with(const char *status, bool shared) {
    const json_t *records = records_in(FOLDER);
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(records); i++) {
        const json_t *record = json_array_get(records, i);
        count += string_equal(text_in(record, "status"), status) &&
                 json_is_true(json_object_get(record, "shared")) == shared;
    }
    return count;
}

static void threads_give_the_table_of_one_job_and_mark_their_times(void **state) {
    (void)state;
    run_study(0, "--out=alone");
    assert_int_equal(count_processes(), 1);
    assert_contains(run_study(0, "--jobs=3")->err, "3 at a time");
    assert_int_equal(count_processes(), 1);
    assert_int_equal(count_with("ok", true), 6);
    assert_table(FOLDER, table_of("alone"));
}

static void each_device_has_one_process(void **state) {
    (void)state;
    write_file("devices", "GPU-a\nGPU-b\n");
    assert_contains(run_study(0, "--jobs=5")->err, "5 at a time");
    assert_int_equal(count_processes(), 2);
    assert_int_equal(count_with("ok", true), 6);
}

static void a_plugin_of_an_earlier_release_keeps_its_processes(void **state) {
    (void)state;
    copy_file("mine/fault.so", OLD_FAULT_PLUGIN);
    run_study(0, "--jobs=3");
    assert_int_equal(count_processes(), 3);
    assert_contains(run_study(0, "--jobs=auto", "--out=auto")->err, "built for ABI 1.1");
}

static void so_does_one_that_calls_rand_and_any_on_request(void **state) {
    (void)state;
    setenv("ABLATE_PROCESSES", "1", 1);
    run_study(0, "--jobs=2", "--out=asked");
    unsetenv("ABLATE_PROCESSES");
    assert_int_equal(count_processes(), 2);
    copy_file("mine/fault.so", RAND_FAULT_PLUGIN);
    run_study(0, "--jobs=2");
    assert_int_equal(count_processes(), 2);
}

static void each_trial_has_its_own_log_and_globals(void **state) {
    (void)state;
    write_experiment("mode = chatter\n");
    assert_lacks(run_study(0, "--jobs=3")->err, "this is seed");
    for (int seed = 0; seed < 3; seed++) {
        char *log = log_of(FOLDER, record_of(FOLDER, "baseline", seed));
        char *expected = string_printf("this is seed %d\n", seed);
        assert_string_equal(log, expected);
        free(expected);
        free(log);
    }
}

static void assert_only_seed_1_failed(const char *status) {
    assert_string_equal(text_in(record_of(FOLDER, "baseline", 1), "status"), status);
    assert_int_equal(count_with("ok", true), 4);
    assert_int_equal(count_records(FOLDER, NULL), 5);
}

static void after_a_crash_only_the_guilty_trial_fails(void **state) {
    (void)state;
    write_experiment("mode = crash\n");
    run_study(1, "--out=alone", "--seeds=5");
    assert_int_equal(count_processes(), 2);
    const char *said = run_study(1, "--jobs=3", "--seeds=5")->err;
    assert_contains(said, "run again, one at a time, after this: killed by SIGABRT");
    assert_contains(said, "now run one at a time");
    assert_int_equal(count_processes(), 3);
    assert_only_seed_1_failed("crashed");
    char *log = log_of(FOLDER, record_of(FOLDER, "baseline", 1));
    assert_contains(log, "last words\nand a gasp");
    free(log);
    assert_table(FOLDER, table_of("alone"));
}

static void so_it_is_after_a_failure_that_is_reported(void **state) {
    (void)state;
    write_experiment("mode = fail\n");
    run_study(1, "--jobs=3", "--seeds=5");
    assert_only_seed_1_failed("crashed");
}

static void and_after_a_timeout(void **state) {
    (void)state;
    write_experiment("mode = hang\n");
    run_study(1, "--jobs=3", "--seeds=5", "--set=experiment.timeout=1");
    assert_only_seed_1_failed("timeout");
    await_none_living();
}

static void a_setting_that_crashes_in_its_setup_spares_the_others(void **state) {
    (void)state;
    write_experiment("[setting.broken]\ntrick.fault.mode = crash_in_setup\n");
    run_study(1, "--jobs=3");
    assert_int_equal(count_with("crashed", true), 3);
    assert_int_equal(count_with("ok", true), 3);
    assert_int_equal(number_in(row_of(FOLDER, "baseline"), "n"), 3);
}

static void a_lost_device_is_held_against_no_trial(void **state) {
    (void)state;
    write_file("devices", "GPU-a\nGPU-b\n");
    write_file("lost/.keep", "");
    write_file("doomed/GPU-a", "");
    assert_contains(run_study(0, "--jobs=4")->err, "Going on without mock:GPU-a");
    assert_int_equal(count_with("ok", true), 6);
}

static bool both_have_saved(void *unused) {
    (void)unused;
    strings names = file_list(FOLDER "/checkpoints");
    size_t count = 0;
    for (size_t i = 0; i < names.count; i++) {
        count += string_ends_with(names.items[i], ".checkpoint");
    }
    strings_free(&names);
    return count == 2;
}

static void on_a_signal_every_thread_saves(void **state) {
    (void)state;
    write_experiment("");
    write_file("card", ROOMY " 0 100 0");
    process started = start_ablate("run", "study.ini", "--jobs=2", "--seeds=2",
                                   "--set=train.steps=100", "--checkpoint-every=1e-9");
    wait_until(both_have_saved, NULL);
    assert_int_equal(kill(started.pid, SIGINT), 0);
    const char *said = expect_end(128 + SIGINT, started)->err;
    assert_contains(said, "seed 0: stopped with the checkpoint");
    assert_contains(said, "seed 1: stopped with the checkpoint");

    write_file("card", ROOMY);
    run_study(0, "--seeds=2", "--set=train.steps=100", "--out=unbroken");
    assert_contains(run_study(0, "--jobs=2", "--seeds=2", "--set=train.steps=100")->err,
                    "seed 1: found the checkpoint");
    assert_table(FOLDER, table_of("unbroken"));
}

#define TUNED "--jobs=auto", "--seeds=4", "--set=train.steps=12"

static void auto_stops_where_more_jobs_do_not_pay(void **state) {
    (void)state;
    write_experiment("");
    write_file("card", ROOMY " 30 2 80");
    assert_contains(run_study(0, TUNED)->err, ", 2 at a time");
    assert_int_equal(count_with("ok", true), 4);
    write_file("card", ROOMY);
    run_study(0, "--seeds=4", "--set=train.steps=12", "--out=alone");
    assert_table(FOLDER, table_of("alone"));
}

static void auto_leaves_a_full_device_to_one_trial_whose_time_counts(void **state) {
    (void)state;
    write_experiment("");
    write_file("card", ROOMY " 0 40 80");
    assert_lacks(run_study(0, TUNED)->err, "at a time");
    assert_int_equal(count_with("ok", false), 4);
}

static void auto_keeps_within_the_free_memory(void **state) {
    (void)state;
    write_experiment("");
    write_file("card", "1000 5 0 0");
    assert_lacks(run_study(0, TUNED)->err, "at a time");
    assert_int_equal(count_lines("trainings"), 4);
}

static void auto_outlives_a_setting_that_crashes(void **state) {
    (void)state;
    write_experiment("mode = crash\nseed = 0\n");
    run_study(1, TUNED);
    assert_int_equal(count_with("ok", false), 3);
    assert_int_equal(count_with("crashed", false), 1);
}

static bool is_told_of_idling(const char *gauges, const char *out, const char *jobs) {
    write_file("nvml.txt", gauges);
    return strstr(run_study(0, "--sample-every=0.01", "--seeds=2", out, jobs)->err,
                  "it drew 20% of its power limit. --jobs auto") != NULL;
}

static void a_run_that_leaves_the_gpu_idle_says_so(void **state) {
    (void)state;
    setenv("LD_LIBRARY_PATH", MOCK_NVML_FOLDER, 1);
    setenv("MOCK_NVML", "nvml.txt", 1);
    write_file("card", ROOMY " 60 60");
    const char *idle = "gpu GPU-0\npower_limit_mw 700000\npower_mw 140000\n";
    assert_true(is_told_of_idling(idle, "--out=one", "--jobs=1"));
    assert_false(is_told_of_idling(idle, "--out=two", "--jobs=2"));
    write_file("nvml.txt", "gpu GPU-0\npower_limit_mw 700000\npower_mw 650000\n");
    assert_lacks(run_study(0, "--sample-every=0.01", "--seeds=2")->err, "idle");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        sharing_test(threads_give_the_table_of_one_job_and_mark_their_times),
        sharing_test(each_device_has_one_process),
        sharing_test(a_plugin_of_an_earlier_release_keeps_its_processes),
        sharing_test(so_does_one_that_calls_rand_and_any_on_request),
        sharing_test(each_trial_has_its_own_log_and_globals),
        sharing_test(after_a_crash_only_the_guilty_trial_fails),
        sharing_test(so_it_is_after_a_failure_that_is_reported),
        sharing_test(and_after_a_timeout),
        sharing_test(a_setting_that_crashes_in_its_setup_spares_the_others),
        sharing_test(a_lost_device_is_held_against_no_trial),
        sharing_test(on_a_signal_every_thread_saves),
        sharing_test(auto_stops_where_more_jobs_do_not_pay),
        sharing_test(auto_leaves_a_full_device_to_one_trial_whose_time_counts),
        sharing_test(auto_keeps_within_the_free_memory),
        sharing_test(auto_outlives_a_setting_that_crashes),
        sharing_test(a_run_that_leaves_the_gpu_idle_says_so),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
