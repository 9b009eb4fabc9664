/* The table of settings, for ablations and sweeps. */
#include "analysis/rig.h"
#include "base/members.h"

#define THREE_SEEDS RIG_COMMAND "[experiment]\nseeds = 3\n"
#define ABLATION THREE_SEEDS "[ablation]\noff = command.a, command.b\n"
#define SWEEP THREE_SEEDS "[sweep]\ncommand.lr = 1, 2, 4\n"

static void an_ablation_is_sorted_by_effect(void **state) {
    (void)state;
    rig run = rig_open(ABLATION);
    rig_add(&run, "baseline", 0, 94.0, 94.1, 94.2);
    rig_add(&run, "no-command.a", 0, 94.1, 94.3, 94.5);
    rig_add(&run, "no-command.b", 0, 93.0, 93.2, 93.1);
    assert_string_equal(rig_print(&run, (print_request){GRID_TEXT}),
                        "study: accuracy, higher is better\n"
                        "\n"
                        "setting       n    mean     sd    diff     se      95% interval  Holm p\n"
                        "------------  -  ------  -----  ------  -----  ----------------  ------\n"
                        "baseline      3  94.100  0.100"
                        "                                                 │\n"
                        "no-command.b  3  93.100  0.100  -1.000  0.058  [-1.248, -0.752]   0.007"
                        "  ██████│\n"
                        "no-command.a  3  94.300  0.200  +0.200  0.058  [-0.048, +0.448]   0.074  "
                        "      │░  "
                        "unresolved: ~5 seeds\n"
                        "\n"
                        "diff: setting minus baseline; paired t test. Holm p: over 2 tests; "
                        "intervals unadjusted.\n"
                        "~N seeds would settle a diff of this size (80% power); the present ones "
                        "settle about 0.31.\n");

    const json_t *rows = rig_data(&run, "rows");
    const json_t *row = row_named(rows, "no-command.a");
    assert_string_equal(member_text(run.data, "metric"), "accuracy");
    assert_string_equal(member_text(row, "test"), "paired");
    assert_false(flag_in(json_object_get(row, "changes"), "command.a"));
    assert_near(number_in(row, "n_pairs"), 3, 0);
    assert_near(number_in(row, "p"), 0.0742, 1e-4);
    row = row_named(rows, "no-command.b");
    assert_near(number_in(row, "p_holm"), 2 * number_in(row, "p"), 1e-12);
    assert_undefined(row_named(rows, "baseline"), "diff");
    assert_undefined(row_named(rows, "baseline"), "test");
    rig_close(&run);
}

static void failures_show_and_break_their_pairs(void **state) {
    (void)state;
    rig run = rig_open(ABLATION);
    rig_add(&run, "baseline", 0, NAN, 94, 96);
    rig_add(&run, "no-command.a", 0, 80, 93, 94);
    rig_add(&run, "no-command.b", 0, 90);
    const json_t *rows = rig_data(&run, "rows");
    assert_near(number_in(row_named(rows, "baseline"), "failed"), 1, 0);
    assert_near(number_in(row_named(rows, "no-command.a"), "mean"), 89, 1e-12);
    assert_near(number_in(row_named(rows, "no-command.a"), "diff"), -1.5, 1e-12);
    assert_near(number_in(row_named(rows, "no-command.b"), "n_pairs"), 0, 0);
    assert_string_equal(member_text(row_named(rows, "no-command.b"), "test"), "paired");
    assert_undefined(row_named(rows, "no-command.b"), "diff");
    assert_contains(rig_text(&run), "baseline: 1 diverged (the loss is NaN); scoring failures as "
                                    "the worst trial, its mean is 90.00.");
    assert_contains(run.printed, "pairs");
    assert_contains(run.printed, "Incomplete: 2 planned trials have no result.");
    rig_close(&run);
}

static void seeds_that_differ_by_design_get_welch(void **state) {
    (void)state;
    rig run = rig_open(THREE_SEEDS "[setting.again]\nexperiment.seeds = 10..12\n");
    json_t *again = json_array_get(json_object_get(run.stored, "settings"), 1);
    (void)json_object_set_new(again, "identity", json_string("baseline"));
    rig_add(&run, "baseline", 0, 1, 2, 3);
    rig_add(&run, "baseline", 10, 4, 5, 6);
    const json_t *row = row_named(rig_data(&run, "rows"), "again");
    assert_string_equal(member_text(row, "test"), "welch");
    assert_near(number_in(row, "diff"), 3, 1e-12);
    assert_near(number_in(row, "se"), sqrt(2.0 / 3), 1e-12);
    assert_undefined(row, "n_pairs");
    assert_contains(rig_text(&run), "Welch's t test");
    rig_close(&run);
}

static void no_variance_gives_no_certainty(void **state) {
    (void)state;
    rig run = rig_open(THREE_SEEDS "[ablation]\noff = command.a, command.b, command.c\n");
    rig_add(&run, "baseline", 0, 94.0, 94.2, 93.7);
    rig_add(&run, "no-command.a", 0, 94.0, 94.2, 93.7);
    rig_add(&run, "no-command.b", 0, 94.1, 94.3, 93.8);
    rig_add(&run, "no-command.c", 0, 10);
    const json_t *rows = rig_data(&run, "rows");
    for (size_t i = 1; i < 4; i++) {
        assert_undefined(json_array_get(rows, i), "p");
        assert_undefined(json_array_get(rows, i), "p_holm");
        assert_undefined(json_array_get(rows, i), "ci_low");
        assert_int_equal(flag_in(json_array_get(rows, i), "identical"), i == 3);
    }
    assert_contains(rig_text(&run), "  one seed\n");
    assert_contains(run.printed, "  no variance\n");
    assert_contains(run.printed, "this change does nothing here");
    rig_close(&run);
}

static void a_sweep_marks_the_best_its_ties_and_the_edge(void **state) {
    (void)state;
    rig run = rig_open(SWEEP);
    rig_add(&run, "command.lr=1", 0, 90.0, 90.2, 90.1);
    rig_add(&run, "command.lr=2", 0, 94.1, 93.9, 94.0);
    rig_add(&run, "command.lr=4", 0, 94.0, 94.2, 94.1);
    const json_t *rows = rig_data(&run, "rows");
    const json_t *best = row_named(rows, "command.lr=4");
    assert_true(flag_in(best, "best") && flag_in(best, "edge"));
    assert_undefined(best, "diff");
    assert_true(flag_in(row_named(rows, "command.lr=2"), "tie"));
    assert_false(flag_in(row_named(rows, "command.lr=1"), "tie"));
    assert_near(number_in(row_named(rows, "command.lr=1"), "diff"), -4, 1e-12);
    assert_contains(rig_text(&run), "an end of the range of command.lr");

    (void)json_object_set_new(run.stored, "goal", json_string("min"));
    assert_true(flag_in(row_named(rig_data(&run, "rows"), "command.lr=1"), "best"));
    rig_close(&run);
}

static void a_setting_that_failed_never_wins(void **state) {
    (void)state;
    rig run = rig_open(SWEEP);
    rig_add(&run, "command.lr=4", 0, 99, 99.5, NAN);
    assert_false(flag_in(row_named(rig_data(&run, "rows"), "command.lr=4"), "best"));

    rig_add(&run, "command.lr=1", 0, 90.0, 90.2, 90.1);
    rig_add(&run, "command.lr=2", 0, 94.1, 93.9, 94.0);
    const json_t *rows = rig_data(&run, "rows");
    assert_true(flag_in(row_named(rows, "command.lr=2"), "best"));
    assert_false(flag_in(row_named(rows, "command.lr=2"), "edge"));
    assert_false(flag_in(row_named(rows, "command.lr=4"), "tie"));
    rig_close(&run);
}

static void each_arm_meets_the_baseline_at_the_same_point(void **state) {
    (void)state;
    rig run = rig_open(THREE_SEEDS "[ablation]\noff = command.a\n[sweep]\ncommand.lr = 1, 2\n");
    rig_add(&run, "baseline command.lr=1", 0, 10);
    rig_add(&run, "baseline command.lr=2", 0, 20);
    rig_add(&run, "no-command.a command.lr=1", 0, 13);
    rig_add(&run, "no-command.a command.lr=2", 0, 12);
    const json_t *rows = rig_data(&run, "rows");
    assert_near(number_in(json_array_get(rows, 1), "diff"), 3, 0);
    assert_near(number_in(json_array_get(rows, 3), "diff"), -8, 0);
    assert_true(flag_in(row_named(rows, "baseline command.lr=2"), "best"));
    assert_true(flag_in(row_named(rows, "no-command.a command.lr=1"), "best"));
    rig_close(&run);
}

static void two_keys_make_a_matrix(void **state) {
    (void)state;
    rig run = rig_open(THREE_SEEDS "[sweep]\ncommand.lr = 1, 2\ncommand.steps = 10, 20\n");
    rig_add(&run, "command.lr=1 command.steps=10", 0, 80, 82, 84);
    rig_add(&run, "command.lr=1 command.steps=20", 0, 90, 93, 93);
    rig_add(&run, "command.lr=2 command.steps=10", 0, 92, 90, 91);
    rig_add(&run, "command.lr=2 command.steps=20", 0, NAN, NAN, NAN);
    assert_contains(rig_print(&run, (print_request){.part = PART_MATRIX}),
                    "command.lr     10     20\n"
                    "----------  -----  -----\n"
                    "1           82.0   92.0*\n"
                    "2           91.0~      !\n");
    rig_close(&run);
}

static void a_target_is_tested_on_the_side_of_the_goal(void **state) {
    (void)state;
    rig run = rig_open(THREE_SEEDS "target = 94\n");
    rig_add(&run, "baseline", 0, 94.1, 94.2, 94.3);
    assert_near(number_in(row_named(rig_data(&run, "rows"), "baseline"), "p_target"), 0.0371, 1e-4);
    assert_contains(rig_text(&run), "one-sided t test for mean \u2265 94");
    (void)json_object_set_new(run.stored, "goal", json_string("min"));
    assert_near(number_in(row_named(rig_data(&run, "rows"), "baseline"), "p_target"), 0.9629, 1e-4);
    rig_close(&run);
}

static void write_pass(const char *path, int started_at, const char *device, const char *rows) {
    char *journal =
        string_printf("{\"format_version\": 1, \"kind\": \"energy\", \"started_at\": %d, "
                      "\"devices\": [{\"name\": \"%s\"}]}\n{\"settings\": [%s]}\n",
                      started_at, device, rows);
    write_file(path, journal);
    free(journal);
}

#define JOULES(identity, joules) "{\"identity\": \"" identity "\", \"trial_j\": " #joules "}"

static void joules_are_the_newest_of_one_type_of_device(void **state) {
    (void)state;
    rig run = rig_open(RIG_COMMAND "[ablation]\noff = command.a\n");
    write_pass("new/journals/a.jsonl", 2, "H100", JOULES("baseline", 20));
    write_pass("old/journals/a.jsonl", 1, "H100", JOULES("baseline", 10));
    write_pass("old/journals/b.jsonl", 3, "A100",
               JOULES("baseline", 30) "," JOULES("no-command.a", 40));
    results *subject = results_new(rig_design(&run), run.store);
    results_read_energies(subject, "new");
    results_read_energies(subject, "old");
    assert_near(results_trial_j(subject, &subject->settings[0], "H100"), 20, 0);
    assert_true(isnan(results_trial_j(subject, &subject->settings[1], "H100")));
    const char *const timed_and_measured[][2] = {{"H100", "H100"}, {"cpu", "A100"}};
    for (size_t i = 0; i < 2; i++) {
        comparisons found =
            comparisons_new(subject, (metric){"accuracy", .device = timed_and_measured[i][0]}, NAN);
        assert_string_equal(found.energy_device, timed_and_measured[i][1]);
        comparisons_free(&found);
    }
    results_free(subject);
    rig_close(&run);
}

static void a_target_is_met_by_a_mean_without_failures(void **state) {
    (void)state;
    rig run = rig_open(RIG_COMMAND "[experiment]\nmetric = accuracy\ngoal = min\ntarget = 0.2\n"
                                   "[sweep]\ncommand.lr = 1..4\n");
    rig_add(&run, "command.lr=1", 0, 0.1, 0.2, 0.3 + 1e-16);
    rig_add(&run, "command.lr=2", 0, 0.1, 0.2, 0.31);
    rig_add(&run, "command.lr=3", 0, 0.1, 0.1, NAN);
    const json_t *rows = rig_data(&run, "rows");
    assert_true(flag_in(row_named(rows, "command.lr=1"), "target_met"));
    assert_false(flag_in(row_named(rows, "command.lr=2"), "target_met"));
    assert_false(flag_in(row_named(rows, "command.lr=3"), "target_met"));
    assert_undefined(row_named(rows, "command.lr=4"), "target_met");
    assert_contains(rig_text(&run), "0.500  yes");
    (void)json_object_set_new(run.stored, "goal", json_string("max"));
    assert_true(flag_in(row_named(rig_data(&run, "rows"), "command.lr=2"), "target_met"));
    rig_close(&run);
}

static void digits_follow_the_standard_error(void **state) {
    (void)state;
    const struct {
        double mean, spread;
        const char *shown;
    } cases[] = {{0.4, 0.0003, " 0.40000  0.00030\n"},
                 {61234, 900, " 61234  900\n"},
                 {3e-12, 1e-13, " 3.000e-12  1.00e-13\n"}};
    for (size_t i = 0; i < 3; i++) {
        rig run = rig_open(THREE_SEEDS);
        const double mean = cases[i].mean;
        rig_add(&run, "baseline", 0, mean - cases[i].spread, mean, mean + cases[i].spread);
        assert_contains(rig_text(&run), cases[i].shown);
        rig_close(&run);
    }
}

static void add_timed(rig *run, trial_record trial, double seconds) {
    rig_add_trial(run, trial, (trial_metric[]){{"accuracy", 90}, {"train_s", seconds}, {0}});
}

static void times_are_kept_apart_by_device_and_sharing(void **state) {
    (void)state;
    rig run = rig_open(THREE_SEEDS "[ablation]\noff = command.a\n");
    add_timed(&run, (trial_record){"baseline", .seed = 0, .device = "H100"}, 1);
    add_timed(&run, (trial_record){"baseline", .seed = 1, .device = "H100", .shared = true}, 2);
    add_timed(&run, (trial_record){"baseline", .seed = 2, .device = "Tesla T4"}, 9);
    add_timed(&run, (trial_record){"no-command.a", .device = "H100", .shared = true}, 3);
    assert_contains(rig_text(&run), "1.00         9.00\n");
    assert_contains(run.printed, "3.00*");
    assert_contains(run.printed, "on (1) H100, (2) Tesla T4. * Taken while trials shared");

    print_request request = {.format = GRID_CSV};
    strings_add(&request.metrics, "train_s");
    assert_contains(rig_print(&run, request), "baseline,{},2,0,,1.5,");
    request.device = "t4";
    assert_contains(rig_print(&run, request), "baseline,{},1,0,,9,");
    strings_free(&request.metrics);
    rig_close(&run);
}

static void a_headline_that_no_trial_reports_is_pointed_out(void **state) {
    (void)state;
    rig run = rig_open(THREE_SEEDS "metric = acc\n");
    rig_add(&run, "baseline", 0, 1, 2, 3);
    assert_contains(rig_text(&run), "No trial reported acc. They have: accuracy.");
    rig_close(&run);
}

static void names_tell_the_goal(void **state) {
    (void)state;
    assert_int_equal(metric_goal_of_name("val_error"), GOAL_MIN);
    assert_int_equal(metric_goal_of_name("eval/Loss"), GOAL_MIN);
    assert_int_equal(metric_goal_of_name("train_s"), GOAL_MIN);
    assert_int_equal(metric_goal_of_name("targets_per_s"), GOAL_MAX);
    assert_int_equal(metric_goal_of_name("val_accuracy"), GOAL_MAX);
    assert_int_equal(metric_goal_of_name("glossiness"), GOAL_UNKNOWN);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(an_ablation_is_sorted_by_effect),
        scratch_test(failures_show_and_break_their_pairs),
        scratch_test(seeds_that_differ_by_design_get_welch),
        scratch_test(no_variance_gives_no_certainty),
        scratch_test(a_sweep_marks_the_best_its_ties_and_the_edge),
        scratch_test(a_setting_that_failed_never_wins),
        scratch_test(each_arm_meets_the_baseline_at_the_same_point),
        scratch_test(two_keys_make_a_matrix),
        scratch_test(a_target_is_tested_on_the_side_of_the_goal),
        scratch_test(joules_are_the_newest_of_one_type_of_device),
        scratch_test(a_target_is_met_by_a_mean_without_failures),
        scratch_test(digits_follow_the_standard_error),
        scratch_test(times_are_kept_apart_by_device_and_sharing),
        scratch_test(a_headline_that_no_trial_reports_is_pointed_out),
        cmocka_unit_test(names_tell_the_goal),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
