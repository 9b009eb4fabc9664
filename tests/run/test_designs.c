/* Designs whose later trials depend on earlier results. */
#include "run/fixture.h"

#include <signal.h>

#define RATES "[sweep]\ncommand.rate = 0.05, 0.1, 0.2, 0.4, 0.8\n"
#define RETUNED ABLATION RATES "[select]\nretune = true\nby = val_accuracy\nconfirm = 101..102\n"

/* The trials run since the file `calls` had that many lines, sorted. */
static void assert_calls_after(size_t skipped, const char *expected) {
    char *content = read_file("calls");
    strings calls = string_split(content, "\n");
    assert_true(calls.count >= skipped);
    strings later = {calls.items + skipped, calls.count - skipped};
    strings_sort(&later);
    char *joined = strings_join(&later, " ");
    assert_string_equal(joined, expected);
    free(joined);
    strings_free(&calls);
    free(content);
}

static void kill_at(const char *order) {
    write_file(order, "hang");
    write_file("pids", "");
    process run = start_ablate("run", "study.ini");
    await_lines("pids", 1);
    kill(run.pid, SIGKILL);
    expect_end(128 + SIGKILL, run);
    await_none_living();
    write_file(order, "");
}

static void retuning_chooses_on_validation_and_measures_on_fresh_seeds(void **state) {
    (void)state;
    write_study("", RETUNED);
    assert_contains(expect_ablate(0, "run", "study.ini")->out, "0.4");
    assert_calls_after(30, "false-0.1-101 false-0.1-102 false-0.4-101 false-0.4-102 "
                           "true-0.1-101 true-0.1-102");
    expect_ablate(0, "run", "study.ini");
    assert_int_equal(count_lines("calls"), 36);
}

static void retuning_resumes_in_either_stage(void **state) {
    (void)state;
    write_study("", RETUNED);
    expect_ablate(0, "run", "study.ini", "--out", "unbroken");
    kill_at("orders/false-0.4-1");
    kill_at("orders/false-0.4-102");
    expect_ablate(0, "run", "study.ini");
    assert_int_equal(count_records(FOLDER, NULL), 36);
    assert_table(FOLDER, table_of("unbroken"));
}

static void a_winner_is_confirmed_and_a_failing_point_never_wins(void **state) {
    (void)state;
    write_study("", RATES "[select]\nconfirm = 101..102\n");
    write_file("orders/true-0.8-1", "print {\"accuracy\": NaN}");
    expect_ablate(0, "run", "study.ini");
    assert_int_equal(count_records(FOLDER, "command.rate=0.8"), 3);
    assert_int_equal(count_records(FOLDER, "command.rate=0.1"), 5);
    assert_string_equal(text_in(record_of(FOLDER, "command.rate=0.1", 102), "status"), "ok");
}

static void the_cheapest_setting_that_meets_the_bound_is_confirmed(void **state) {
    (void)state;
    write_study("", RATES "[select]\ncheapest = command.rate\nrequire = accuracy >= 59.5\n"
                          "margin = 1\nconfirm = 101..102\n");
    expect_ablate(0, "run", "study.ini");
    assert_int_equal(count_records(FOLDER, "command.rate=0.05"), 3);
    assert_int_equal(count_records(FOLDER, "command.rate=0.1"), 5);
}

static void the_last_shard_runs_the_later_stage(void **state) {
    (void)state;
    write_study("", RETUNED);
    assert_contains(expect_ablate(0, "run", "study.ini", "--shard", "1/2")->err,
                    "needs 15 trials of other shards");
    assert_int_equal(count_lines("calls"), 15);
    expect_ablate(0, "run", "study.ini", "--shard", "0/2");
    assert_int_equal(count_lines("calls"), 36);
}

static void later_stages_survive_settings_that_never_work(void **state) {
    (void)state;
    write_study("", ABLATION "[sweep]\ncommand.rate = 0.1, 0.4\n[experiment]\ntarget_se = 1\n"
                             "[select]\nretune = true\nby = val_accuracy\nconfirm = 101..102\n");
    write_file("orders/false-0.1", "fail");
    write_file("orders/false-0.4", "fail");
    assert_contains(expect_ablate(1, "run", "study.ini", "--seeds", "7")->out, "no-command.trick");
    assert_int_equal(count_records(FOLDER, "no-command.trick command.rate=0.4"), 5);
    assert_calls_after(24, "false-0.1-101 false-0.1-102 true-0.1-101 true-0.1-102");

    write_file("orders/true-0.1", "fail");
    write_file("orders/true-0.4", "fail");
    assert_contains(expect_ablate(1, "run", "study.ini", "--out", "hopeless")->out, "crashed");
}

static void write_precise_study(const char *rules) {
    char *more = string_printf(ABLATION "[experiment]\n%s", rules);
    write_study("", more);
    free(more);
}

static void target_se_adds_seeds_until_it_is_met(void **state) {
    (void)state;
    write_precise_study("target_se = 0.04\n");
    expect_ablate(0, "run", "study.ini", "--out", "unbroken");
    const json_t *row = row_of("unbroken", "no-command.trick");
    assert_true(number_in(row, "se") <= 0.04);
    assert_in_range(number_in(row, "n_pairs"), 8, 30);
    size_t trials = count_lines("calls");

    kill_at("orders/false-0.1-5");
    expect_ablate(0, "run", "study.ini", "--jobs", "2");
    assert_int_equal(count_records(FOLDER, NULL), trials);
    assert_table(FOLDER, table_of("unbroken"));
    assert_contains(expect_ablate(0, "run", "study.ini")->err, "Nothing to run");
}

static void target_se_stops_at_the_cap(void **state) {
    (void)state;
    write_precise_study("target_se = 0.001\nmax_seeds = 19\n");
    assert_contains(expect_ablate(0, "run", "study.ini")->err, "The seeds ran out");
    assert_int_equal(count_lines("calls"), 38);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(retuning_chooses_on_validation_and_measures_on_fresh_seeds),
        scratch_test(retuning_resumes_in_either_stage),
        scratch_test(a_winner_is_confirmed_and_a_failing_point_never_wins),
        scratch_test(the_cheapest_setting_that_meets_the_bound_is_confirmed),
        scratch_test(the_last_shard_runs_the_later_stage),
        scratch_test(later_stages_survive_settings_that_never_work),
        scratch_test(target_se_adds_seeds_until_it_is_met),
        scratch_test(target_se_stops_at_the_cap),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
