/* Nothing mixed: what makes a trial a new one, and what does not. */
#include "run/fixture.h"

#include <fcntl.h>
#include <sys/stat.h>

/* Runs study.ini, which must start that many trials. */
#define expect_calls(count, ...) check_calls(count, expect_ablate(0, "run", __VA_ARGS__))
static const char *check_calls(size_t count, const process *run) {
    assert_int_equal(count_lines("calls"), count);
    write_file("calls", "");
    return run->err;
}

static void more_seeds_and_settings_add_to_the_folder(void **state) {
    (void)state;
    write_study("", "");
    expect_calls(3, "study.ini");
    assert_contains(expect_calls(0, "study.ini"), "Nothing to run");
    expect_calls(2, "study.ini", "--seeds", "5");
    write_study("", "timeout = 100 ; neither this nor a comment is a change\n" ABLATION);
    assert_lacks(expect_calls(5, "study.ini", "--seeds", "5"), "changed");
    assert_true(number_in(row_of(FOLDER, "no-command.trick"), "n_pairs") == 5);
}

static void a_changed_value_starts_afresh_and_the_old_results_stay(void **state) {
    (void)state;
    write_study("", "");
    expect_calls(3, "study.ini");
    char *before = table_of(FOLDER);
    assert_contains(expect_calls(2, "study.ini", "--set", "command.rate=0.2", "--seeds", "2"),
                    "command.rate: 0.1 -> 0.2");
    assert_true(number_in(row_of(FOLDER, "baseline"), "n") == 2);
    assert_float_equal(number_in(row_of(FOLDER, "baseline"), "mean"), 60, 0.2);
    assert_contains(expect_ablate(0, "table", FOLDER, "--older")->out, "baseline@");
    expect_calls(0, "study.ini");
    assert_table(FOLDER, before);
}

static void files_that_the_words_name_count_by_content(void **state) {
    (void)state;
    write_study("train.py --config=net.yaml out-{seed}.txt", "");
    write_file("train.py", "one");
    write_file("net.yaml", "one");
    expect_calls(3, "study.ini");
    write_file("train.py", "one");
    write_file("out-0.txt", "a trial's own");
    expect_calls(0, "study.ini");

    struct stat before;
    assert_int_equal(stat("train.py", &before), 0);
    write_file("train.py", "two");
    assert_int_equal(
        utimensat(AT_FDCWD, "train.py", (struct timespec[]){before.st_atim, before.st_mtim}, 0), 0);
    const char *said = expect_calls(3, "study.ini");
    assert_contains(said, "file train.py changed");
    assert_lacks(said, "net.yaml");
    write_file("net.yaml", "two");
    assert_contains(expect_calls(3, "study.ini"), "file net.yaml changed");
    assert_true(number_in(row_of(FOLDER, "baseline"), "n") == 3);
}

static void depends_takes_globs_folders_and_exceptions(void **state) {
    (void)state;
    write_study("", "depends = **/*.py, configs, !configs/cache\n");
    write_file("top.py", "");
    write_file("src/deep/model.py", "");
    write_file("configs/a/b.txt", "");
    expect_calls(1, "study.ini", "--seeds", "1");
    write_file("src/notes.txt", "");
    write_file("configs/cache/x", "");
    write_file("configs/__pycache__/x.pyc", "");
    write_file(".venv/x.py", "");
    write_file(FOLDER "/copy.py", "");
    expect_calls(0, "study.ini", "--seeds", "1");
    static const char *const changes[][2] = {
        {"top.py", "file top.py changed"},
        {"src/deep/model.py", "file src/deep/model.py changed"},
        {"configs/a/b.txt", "file configs/a/b.txt changed"},
        {"src/new.py", "file src/new.py is new"},
    };
    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        write_file(changes[i][0], "edited");
        assert_contains(expect_calls(1, "study.ini", "--seeds", "1"), changes[i][1]);
    }
}

static void a_moved_project_keeps_its_results(void **state) {
    (void)state;
    write_study("train.py", "depends = *.py\n");
    write_file("train.py", "");
    expect_calls(3, "study.ini");
    copy_file("elsewhere/renamed.ini", "study.ini");
    copy_file("elsewhere/train.py", "train.py");
    assert_contains(expect_ablate(0, "run", "elsewhere/renamed.ini", "--out", FOLDER)->err,
                    "Nothing to run");
}

static void an_edit_in_mid_run_stops_it(void **state) {
    (void)state;
    write_study("train.py", "");
    write_file("train.py", "one");
    write_file("orders/true-0.1-1", "gate");
    process run = start_ablate("run", "study.ini");
    await_lines("pids", 1);
    write_file("train.py", "edited");
    write_file("gate", "");
    assert_contains(expect_end(1, run)->err, "train.py changed during the run");
    assert_int_equal(count_records(FOLDER, NULL), 1);
}

static void an_output_can_be_left_out_of_the_identity(void **state) {
    (void)state;
    write_study("best.pt", "");
    write_file("orders/true-0.1", "write");
    assert_contains(expect_calls(3, "study.ini"), "add !best.pt to command.depends");
    write_study("best.pt", "depends = !best.pt\n");
    assert_lacks(expect_calls(1, "study.ini", "--seeds", "4"), "best.pt");
}

static void equal_settings_run_once(void **state) {
    (void)state;
    write_study("", "[setting.same]\ncommand.rate = 0.1\n");
    expect_calls(3, "study.ini", "--jobs", "2");
    assert_true(number_in(row_of(FOLDER, "same"), "n") == 3);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(more_seeds_and_settings_add_to_the_folder),
        scratch_test(a_changed_value_starts_afresh_and_the_old_results_stay),
        scratch_test(files_that_the_words_name_count_by_content),
        scratch_test(depends_takes_globs_folders_and_exceptions),
        scratch_test(a_moved_project_keeps_its_results),
        scratch_test(an_edit_in_mid_run_stops_it),
        scratch_test(an_output_can_be_left_out_of_the_identity),
        scratch_test(equal_settings_run_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
