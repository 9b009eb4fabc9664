/* `ablate table` and `ablate export`, through the real program. */
#include "analysis/rig.h"
#include "base/members.h"
#include "base/memory.h"
#include "store/trial_writer.h"

/* A retuned ablation of a toy script, with a crash and an earlier version of the experiment, as
 * format version 1 stored it. Every release must read it, so it must never be rewritten. */
static const char version1[] = ABLATE_SOURCE_DIR "/tests/analysis/version1";

static json_t *parse_and_free(process result) {
    assert_status(result, 0);
    json_t *data = json_loads(result.out, 0, NULL);
    assert_non_null(data);
    process_free(&result);
    return data;
}

#define table_as_json(...) parse_and_free(run_ablate("table", "--format", "json", __VA_ARGS__))

static double field_of(const json_t *data, const char *setting, const char *field) {
    return number_in(row_named(json_object_get(data, "rows"), setting), field);
}

static void a_version_1_folder_opens(void **state) {
    (void)state;
    json_t *data = table_as_json(version1);
    assert_int_equal(json_array_size(json_object_get(data, "rows")), 6);
    assert_near(field_of(data, "baseline command.lr=2", "mean"), 93.72, 1e-9);
    assert_near(field_of(data, "baseline command.lr=8", "failed"), 1, 0);
    assert_near(field_of(data, "no-command.a command.lr=4", "diff"), -0.16, 1e-9);
    const json_t *fresh = json_object_get(data, "fresh");
    assert_near(number_in(row_named(fresh, "no-command.a command.lr=8"), "diff"), -0.2033, 1e-4);
    assert_near(number_in(row_named(fresh, "no-command.a"), "diff"), -1.4, 1e-9);
    json_decref(data);
}

/* But for the changes, of which a name tells only the sweep's. */
static void assert_same_rows(const json_t *a, const json_t *b, const char *table) {
    const json_t *rows = json_object_get(a, table);
    assert_true(json_array_size(rows) > 0);
    assert_int_equal(json_array_size(rows), json_array_size(json_object_get(b, table)));
    for (size_t i = 0; i < json_array_size(rows); i++) {
        json_t *row = json_array_get(rows, i);
        const json_t *other = row_named(json_object_get(b, table), member_text(row, "setting"));
        (void)json_object_set(row, "changes", json_object_get(other, "changes"));
        assert_true(json_equal(row, other));
    }
}

static void table_reads_back_what_export_wrote(void **state) {
    (void)state;
    process exported = run_ablate("export", version1);
    assert_status(exported, 0);
    assert_non_null(
        string_after(exported.out, "setting,seed,status,accuracy,val_accuracy,train_s,"));
    assert_contains(exported.out, "\nbaseline command.lr=8,1,crashed,,,,");
    write_file("trials.csv", exported.out);
    process_free(&exported);

    /* A CSV does not say which metric picks the winners, so this is the one that did. */
    json_t *direct = table_as_json(version1, "--metric", "val_accuracy");
    json_t *again = table_as_json("trials.csv", "--metric", "val_accuracy");
    assert_same_rows(direct, again, "rows");
    assert_same_rows(direct, again, "fresh");
    json_decref(direct);
    json_decref(again);
}

/* Records two seeds of a baseline and of one other setting, whose identities end with `version`. */
static void record_run(const char *folder, const char *other, const char *version,
                       uint64_t first_seed, double result) {
    const char *names[] = {"baseline", other};
    ablate_error error;
    trial_writer *writer = NULL;
    assert_int_equal(trial_writer_open(&writer, folder, &error), ABLATE_OK);
    json_t *settings = json_array();
    for (size_t i = 0; i < 2; i++) {
        char *identity = string_printf("%c%s", names[i][0], version);
        (void)json_array_append_new(settings, json_pack("{s:s, s:s, s:s, s:s?}", "name", names[i],
                                                        "arm", names[i], "identity", identity,
                                                        "versus", i ? "baseline" : NULL));
        for (uint64_t seed = first_seed; seed < first_seed + 2; seed++) {
            const trial_metric score = {"accuracy", result + (double)(i * seed)};
            const trial_record trial = {names[i], identity, seed, .metrics = &score,
                                        .metric_count = 1};
            assert_int_equal(trial_writer_append(writer, &trial, NULL, &error), ABLATE_OK);
        }
        free(identity);
    }
    json_t *stored =
        json_pack("{s:s, s:[I, I], s:o}", "reference", "baseline", "seeds", (json_int_t)first_seed,
                  (json_int_t)first_seed + 1, "settings", settings);
    assert_int_equal(trial_writer_store_plan(writer, stored, &error), ABLATE_OK);
    assert_int_equal(trial_writer_close(writer, &error), ABLATE_OK);
    json_decref(stored);
}

static void older_results_are_kept_apart_and_can_be_shown(void **state) {
    (void)state;
    record_run("run", "x", "1", 0, 50);
    record_run("run", "x", "2", 0, 90);
    process newest = run_ablate("table", "run");
    assert_contains(newest.err, "left out 4 trials of earlier versions");
    assert_contains(newest.out, "baseline  2  90.00");
    assert_lacks(newest.out, "@");
    process_free(&newest);

    json_t *all = table_as_json("run", "--older");
    assert_near(field_of(all, "baseline", "n"), 2, 0);
    assert_near(field_of(all, "baseline@b1", "diff"), -40, 0);
    assert_near(field_of(all, "x@x1", "diff"), 0.5, 0);
    json_decref(all);
}

static void folders_merge_without_counting_twice(void **state) {
    (void)state;
    record_run("a", "x", "1", 0, 90);
    record_run("b", "y", "1", 1, 90);
    json_t *data = table_as_json("a", "b", "./a");
    assert_near(field_of(data, "baseline", "n"), 3, 0);
    assert_near(field_of(data, "x", "diff"), 0.5, 0);
    assert_near(field_of(data, "y", "diff"), 1.5, 0);
    json_decref(data);
}

static void records_without_their_plan_still_give_a_table(void **state) {
    (void)state;
    record_run("run", "x", "1", 0, 50);
    record_run("run", "x", "2", 0, 90);
    assert_int_equal(rename("run/plans", "elsewhere"), 0);
    json_t *data = table_as_json("run");
    assert_near(field_of(data, "baseline", "mean"), 90, 0);
    assert_near(field_of(data, "x", "diff"), 0.5, 0);
    json_decref(data);
}

#define RESULTS                                                                                    \
    "setting,seed,lr,accuracy,loss\nsgd,0,1,90,2\nsgd,1,1,92,3\nadam,0,2,93,1\nadam,1,2,96,1.5\n"

static void flags_choose_metrics_baseline_and_seeds(void **state) {
    (void)state;
    write_file("a.csv", RESULTS);
    json_t *data = table_as_json("a.csv");
    assert_near(field_of(data, "sgd", "diff"), -3.5, 0);
    json_decref(data);

    data = table_as_json("a.csv", "--goal", "min", "--seeds", "1..1");
    assert_near(field_of(data, "adam", "diff"), 4, 0);
    json_decref(data);

    data = table_as_json("a.csv", "--metric", "LOSS,lr", "--metric", "accuracy", "--baseline",
                         "sgd", "--target", "2.5");
    assert_int_equal(json_array_size(data), 3);
    assert_near(field_of(json_array_get(data, 0), "adam", "diff"), -1.25, 0);
    assert_near(field_of(json_array_get(data, 0), "sgd", "p_target"), 0.5, 1e-12);
    assert_near(field_of(json_array_get(data, 2), "adam", "diff"), 3.5, 0);
    json_decref(data);
}

static void a_csv_without_shared_seeds_gets_welch(void **state) {
    (void)state;
    static const char *const files[] = {
        "setting,x\nbaseline,1\nbaseline,2\nb,4\nb,6\n",
        "setting,seed,x\nbaseline,0,1\nbaseline,1,2\nb,2,4\nb,3,6\n",
    };
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        write_file("a.csv", files[i]);
        json_t *data = table_as_json("a.csv");
        assert_string_equal(member_text(row_named(json_object_get(data, "rows"), "b"), "test"),
                            "welch");
        assert_near(field_of(data, "b", "diff"), 3.5, 0);
        json_decref(data);
    }
}

static void a_csv_in_utf16_with_a_nan_is_read(void **state) {
    (void)state;
    text wide = {0};
    text_add(&wide, "\xff\xfe");
    for (const char *at = "setting;x\r\na;1,5\r\na;nan\r\nb;1\r\n"; *at; at++) {
        text_add_bytes(&wide, (char[]){*at, 0}, 2);
    }
    write_bytes("a.csv", wide.data, wide.length);
    text_free(&wide);
    json_t *data = table_as_json("a.csv");
    assert_near(field_of(data, "a", "mean"), 1.5, 0);
    assert_near(field_of(data, "a", "failed"), 1, 0);
    assert_true(flag_in(row_named(json_object_get(data, "rows"), "b"), "best"));
    json_decref(data);
}

static void an_export_keeps_the_goal_and_the_target(void **state) {
    (void)state;
    write_file("study.ini", "[experiment]\nseeds = 2\nmetric = score\ngoal = min\ntarget = -0.5\n"
                            "[command]\nrun = echo '{\"accuracy\": 1, \"score\": {seed}}'\n");
    json_t *direct = parse_and_free(run_ablate("run", "study.ini", "--format=json"));
    process exported = run_ablate("export", "runs/study");
    write_file("trials.csv", exported.out);
    process_free(&exported);
    json_t *again = table_as_json("trials.csv");
    assert_string_equal(json_string_value(json_object_get(again, "metric")), "score");
    assert_string_equal(json_string_value(json_object_get(again, "goal")), "min");
    assert_near(field_of(again, "baseline", "p_target"), field_of(direct, "baseline", "p_target"),
                0);
    json_decref(direct);
    json_decref(again);
}

static void a_gap_in_the_first_row_does_not_change_the_headline(void **state) {
    (void)state;
    write_file("a.csv", "setting,f1,loss\na,,1\na,5,2\n");
    json_t *data = table_as_json("a.csv");
    assert_near(field_of(data, "a", "mean"), 5, 0);
    json_decref(data);
}

static void a_csv_shows_its_design_in_its_names(void **state) {
    (void)state;
    write_file("grid.csv", "setting,x\nw=8 16 lr=2,4\nw=8 16 lr=1,3\nw=4 lr=2,2\nw=4 lr=1,1\n");
    process result = run_ablate("table", "grid.csv", "--part", "matrix", "--format", "csv");
    assert_string_equal(result.out, "w,1,2\n8 16,3,4\n4,1,2\n");
    process_free(&result);

    write_file("cube.csv", "setting,seed,x\nbaseline,0,10\nno-a,0,9\nno-b,0,8\nno-a+no-b,0,2\n");
    result = run_ablate("table", "cube.csv", "--part", "effects", "--format", "csv");
    assert_contains(result.out, "\nno-a \u00d7 no-b,,2,1,-5,");
    process_free(&result);
}

static void names_that_differ_only_in_case_are_pointed_out(void **state) {
    (void)state;
    write_file("a.csv", "setting,x\nsgd,1\nSGD,2\n");
    process result = run_ablate("table", "a.csv");
    assert_status(result, 0);
    assert_contains(result.err, "'sgd' and 'SGD' differ only in letter case");
    process_free(&result);
}

static void bad_input_is_named_and_prints_no_table(void **state) {
    (void)state;
    write_file("a.csv", RESULTS);
    write_file("empty.csv", "setting,x\n");
    write_file("folder/file", "");
    static const char *const cases[][3] = {
        {"a.csv", "--metric=acuracy", "did you mean 'accuracy'?"},
        {"a.csv", "--baseline=adan", "did you mean 'adam'?"},
        {"a.csv", "--target=9,4", "'9,4' is not a number"},
        {"a.csv", "--seeds=x", "--seeds"},
        {"a.csv", "--device=H100", "no trial has the device 'H100'"},
        {"a.csv", "--part=effects", "has no table 'effects'"},
        {"missing", "--older", "missing"},
        {"folder", "--older", "folder: not a run folder"},
        {"empty.csv", "--older", "empty.csv: there are no trials"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        process result = run_ablate("table", cases[i][0], cases[i][1]);
        assert_status(result, 2);
        assert_contains(result.err, cases[i][2]);
        assert_string_equal(result.out, "");
        process_free(&result);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(a_version_1_folder_opens),
        scratch_test(table_reads_back_what_export_wrote),
        scratch_test(older_results_are_kept_apart_and_can_be_shown),
        scratch_test(folders_merge_without_counting_twice),
        scratch_test(records_without_their_plan_still_give_a_table),
        scratch_test(flags_choose_metrics_baseline_and_seeds),
        scratch_test(a_csv_without_shared_seeds_gets_welch),
        scratch_test(a_csv_in_utf16_with_a_nan_is_read),
        scratch_test(an_export_keeps_the_goal_and_the_target),
        scratch_test(a_gap_in_the_first_row_does_not_change_the_headline),
        scratch_test(a_csv_shows_its_design_in_its_names),
        scratch_test(names_that_differ_only_in_case_are_pointed_out),
        scratch_test(bad_input_is_named_and_prints_no_table),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
