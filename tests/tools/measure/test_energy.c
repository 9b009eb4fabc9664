/* `ablate energy` on a mock GPU that idles at 10 W. */
#include "tools/measure/rig.h"

#include "base/members.h"

#include <math.h>
#include <signal.h>

#define IDLE "use_percent 0\nprocesses 1\n"
#define COUNTER "energy_mj 0 +10000/s\n"
#define QUICKLY "--window=0", "--trials=2", "--settle=0", "--idle=0.05", "--control=0.02"
#define measure(status, ...)                                                                       \
    expect_ablate(status, "energy", "study.ini", "--device=mock", QUICKLY, __VA_ARGS__)

/* Moves the counter on by 50 kJ with the trick and 20 kJ without: far more than any delay adds. */
#define SPEND                                                                                      \
    "mj=$(sed -n 's/^energy_mj \\([0-9]*\\).*/\\1/p' nvml.txt)\n"                                  \
    "if $1; then mj=$((mj + 50000000)); else mj=$((mj + 20000000)); fi\n"                          \
    "sed -i \"s/^energy_mj [0-9]*/energy_mj $mj/\" nvml.txt\n"                                     \
    "echo '{\"accuracy\": 1, \"train_s\": 2}'\n"

static void assert_windows(const char *expected) {
    const json_t *windows = json_object_get(journal_of("energy"), "windows");
    text kinds = {0};
    for (size_t i = 0; i < json_array_size(windows); i++) {
        text_printf(&kinds, "%s ", text_in(json_array_get(windows, i), "kind"));
    }
    assert_string_equal(text_string(&kinds), expected);
    text_free(&kinds);
}

static void assert_void(const process *ended, const char *reason) {
    assert_contains(ended->out, reason);
    const json_t *row = json_array_get(rows_of_part("energy"), 0);
    assert_true(json_is_null(json_object_get(row, "trial_j")));
}

static void each_setting_gets_its_own_joules(void **state) {
    (void)state;
    write_gauges(COUNTER IDLE "power_limit_mw 700000\n");
    write_script(SPEND);
    setenv("MOCK_FAULT", "flat_product", 1);
    const char *shown = measure(0, "--reference=0.01")->out;
    assert_contains(shown, "Reference on Mock GPU");
    assert_contains(shown, "GPU-0: Mock GPU, power limit 700 W");
    assert_lacks(shown, "Not checked");
    assert_windows("idle reference idle control idle setting idle setting idle ");
    const json_t *rows = rows_of_part("energy");
    assert_between(number_in(json_array_get(rows, 0), "trial_j"), 49500, 50500);
    assert_between(number_in(json_array_get(rows, 1), "trial_j"), 19500, 20500);
    assert_int_equal(number_in(json_array_get(rows, 1), "trials"), 2);
    assert_int_equal(count_records(FOLDER, NULL), 0);
}

static double joules_in_table(size_t row) {
    return member_number(json_array_get(rows_of_part("settings"), row), "trial_j");
}

static void the_settings_table_has_the_newest_joules_of_each_version(void **state) {
    (void)state;
    write_gauges(COUNTER IDLE);
    write_script(SPEND);
    assert_lacks(expect_ablate(0, "run", "study.ini")->out, "trial_j");
    measure(0, "--reference=0", "--setting=baseline");
    assert_contains(expect_ablate(0, "run", "study.ini")->out, "one trial on Mock GPU");
    assert_between(joules_in_table(0), 49500, 50500);
    assert_true(isnan(joules_in_table(1)));

    write_gauges(IDLE);
    assert_void(measure(0, "--"), "has no energy counter");
    assert_between(joules_in_table(0), 49500, 50500);

    write_script("# another version\n" SPEND);
    assert_lacks(expect_ablate(0, "run", "study.ini")->out, "trial_j");
}

static void a_wrong_reference_product_voids_the_pass(void **state) {
    (void)state;
    write_gauges(COUNTER IDLE);
    write_script(SPEND);
    setenv("MOCK_FAULT", "flat_wrong_product", 1);
    assert_void(measure(0, "--reference=0.01", "--setting=baseline"), "product was wrong");
}

static void what_cannot_be_measured_is_not_zero(void **state) {
    (void)state;
    write_script("touch ran\n");
    assert_void(measure(0, "--"), "no GPU that NVML can read");
    write_gauges(IDLE);
    assert_void(measure(0, "--"), "has no energy counter");
    write_gauges("energy_mj 7\n");
    assert_void(measure(0, "--"), "stands still");
    assert_false(file_is_regular("ran"));
    const char *older = expect_ablate(0, "table", FOLDER, "--part=energy", "--older")->out;
    assert_contains(older, "has no energy counter");
    assert_lacks(expect_ablate(0, "table", FOLDER, "--part=energy")->out, "has no energy counter");
}

static void a_busy_gpu_voids_the_built_in_trainers_result(void **state) {
    (void)state;
    write_experiment("");
    write_gauges(COUNTER "use_percent 3 0\n");
    assert_void(measure(0, "--reference=0"), "in use while it should have been idle");
    write_gauges(COUNTER "processes 2\n");
    assert_void(measure(0, "--reference=0"), "another process");
    assert_int_equal(count_lines("trainings"), 2 * (1 + 2 + 2));
}

static void checks_that_cannot_run_are_named(void **state) {
    (void)state;
    write_gauges(COUNTER);
    write_script(SPEND);
    const char *shown = measure(0, "--reference=0", "--setting=baseline")->out;
    assert_contains(shown, "Not checked: the reference load");
    assert_contains(shown, "Not checked: that the GPU was idle");
    assert_contains(shown, "Not checked: that no other process");
    assert_windows("idle control idle setting idle ");
}

static void a_crash_costs_one_setting(void **state) {
    (void)state;
    write_gauges(COUNTER IDLE);
    write_script("if $1; then exit 3; fi\n" SPEND);
    assert_void(measure(1, "--reference=0"), "crashed");
    assert_between(number_in(json_array_get(rows_of_part("energy"), 1), "trial_j"), 19500, 20500);
}

static void an_interruption_keeps_what_was_measured(void **state) {
    (void)state;
    write_gauges(COUNTER IDLE);
    write_script("echo $1 >>calls\nif [ $(wc -l <calls) = 9 ]; then sleep 60; fi\n" SPEND);
    const process started =
        start_ablate("energy", "study.ini", "--device=mock", QUICKLY, "--reference=0");
    await_lines("calls", 9);
    kill(started.pid, SIGINT);
    assert_lacks(expect_end(128 + SIGINT, started)->out, "no-command.trick");
    const json_t *rows = rows_of_part("energy");
    assert_int_equal(json_array_size(rows), 1);
    assert_between(number_in(json_array_get(rows, 0), "trial_j"), 49500, 50500);
}

static void bad_input_leaves_no_folder(void **state) {
    (void)state;
    write_experiment("mode = refuse\n");
    assert_contains(measure(2, "--")->err, "setting 'baseline'");
    assert_contains(measure(2, "--setting=basline")->err, "baseline");
    assert_contains(measure(2, "--out=study.ini")->err, "not a folder");
    assert_contains(expect_ablate(2, "energy", "study.ini", "--device=mock:3")->err, "mock:3");
    assert_contains(expect_ablate(2, "energy", "study.ini", "--device=cuda:0,cuda:1")->err, "one");
    assert_false(file_is_folder("runs"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        rig_test(each_setting_gets_its_own_joules),
        rig_test(the_settings_table_has_the_newest_joules_of_each_version),
        rig_test(a_wrong_reference_product_voids_the_pass),
        rig_test(what_cannot_be_measured_is_not_zero),
        rig_test(a_busy_gpu_voids_the_built_in_trainers_result),
        rig_test(checks_that_cannot_run_are_named),
        rig_test(a_crash_costs_one_setting),
        rig_test(an_interruption_keeps_what_was_measured),
        rig_test(bad_input_leaves_no_folder),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
