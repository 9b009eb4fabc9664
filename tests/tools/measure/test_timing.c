/* `ablate time`, mostly on a script that makes its times up. */
#include "tools/measure/rig.h"

#define compare(status, ...)                                                                       \
    expect_ablate(status, "time", "study.ini", "--window=0", "--warm-up=0", __VA_ARGS__)

/* Without the trick a trial takes $(cat share) percent. Each is 0.5% slower than the last, with a
 * little jitter; and every third is an outlier. */
#define DRIFT                                                                                      \
    "echo $1 $2 >>calls; n=$(wc -l <calls)\n"                                                      \
    "if $1; then share=100; else share=$(cat share); fi\n"                                         \
    "ms=$((share * (1000 + 5 * n + n * n % 7) * (n % 3 ? 1 : 9) / 100))\n"                         \
    "echo \"{\\\"accuracy\\\": 1, \\\"train_s\\\": ${ms}e-3}\"\n"

static void windows_run_in_abba_order_after_a_warm_up(void **state) {
    (void)state;
    write_script("echo $1 | cut -c1 | tr -d '\\n' >>order; echo '{\"accuracy\": 1}'\n");
    assert_contains(compare(0, "--rounds=2", "--trials=1")->out, "wall_s");
    assert_file("order", "ttttttttttftffttfft"); /* t, tttt twice; tf, tfft twice */
}

static void the_ratio_survives_drift_and_outliers(void **state) {
    (void)state;
    write_script(DRIFT);
    write_file("share", "80");
    compare(0, "--rounds=3");
    const json_t *row = json_array_get(rows_of_part("timing"), 0);
    assert_string_equal(text_in(row, "setting"), "no-command.trick");
    assert_string_equal(text_in(row, "versus"), "baseline");
    assert_between(number_in(row, "ratio"), 0.795, 0.805);
    assert_between(0.8, number_in(row, "ci_low"), number_in(row, "ci_high"));
    assert_string_equal(text_in(row, "verdict"), "faster");
    assert_between(number_in(journal_of("time"), "noise_floor"), 1e-6, 0.02);

    compare(0, "--rounds=3", "--baseline=no-command.trick");
    assert_string_equal(text_in(json_array_get(rows_of_part("timing"), 0), "verdict"), "slower");
    write_file("share", "100");
    compare(0, "--rounds=3");
    assert_string_equal(text_in(json_array_get(rows_of_part("timing"), 0), "verdict"),
                        "within noise");
}

static void a_lost_worker_costs_one_comparison(void **state) {
    (void)state;
    write_experiment("seed = 0\n[trick.flip]\n[setting.bad]\ntrick.fault.mode = crash\n"
                     "[setting.nan]\ntrick.fault.mode = nan\n"
                     "[setting.plain]\ntrick.flip.enabled = false\n");
    const char *shown = compare(1, "--rounds=2", "--trials=1", "--device=cpu")->out;
    assert_contains(shown, "bad ended as crashed");
    assert_contains(shown, "nan ended as diverged");
    const json_t *rows = rows_of_part("timing");
    assert_true(json_is_null(json_object_get(json_array_get(rows, 0), "ratio")));
    assert_true(number_in(json_array_get(rows, 2), "ratio") > 0);
}

static void a_sweeps_points_are_compared_with_the_first(void **state) {
    (void)state;
    write_study("", "[sweep]\ncommand.rate = 0.1, 0.2, 0.4\n");
    compare(0, "--rounds=2", "--trials=1");
    const json_t *rows = rows_of_part("timing");
    assert_int_equal(json_array_size(rows), 2);
    assert_string_equal(text_in(json_array_get(rows, 1), "versus"), "command.rate=0.1");

    write_study("", "");
    assert_contains(compare(2, "--")->err, "needs a second setting");
}

static void a_table_tells_when_a_setting_has_changed_since(void **state) {
    (void)state;
    write_study("", ABLATION);
    compare(0, "--rounds=2", "--trials=1");
    expect_ablate(0, "run", "study.ini");
    assert_lacks(expect_ablate(0, "table", FOLDER, "--part=timing")->out, "another version");
    expect_ablate(0, "run", "study.ini", "--set=command.rate=0.2");
    assert_contains(expect_ablate(0, "table", FOLDER, "--part=timing")->out, "another version");
    assert_contains(expect_ablate(2, "table", FOLDER, "--part=energy")->err, "ablate energy");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        rig_test(windows_run_in_abba_order_after_a_warm_up),
        rig_test(the_ratio_survives_drift_and_outliers),
        rig_test(a_lost_worker_costs_one_comparison),
        rig_test(a_sweeps_points_are_compared_with_the_first),
        rig_test(a_table_tells_when_a_setting_has_changed_since),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
