/* Any program as the trainer: what it is given, and what is made of its output. */
#include "run/fixture.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

static void runs_each_trial_and_prints_the_table(void **state) {
    (void)state;
    write_study("", ABLATION);
    const process *run = expect_ablate(0, "run", "study.ini");
    assert_contains(run->out, "no-command.trick");
    assert_lacks(run->out, "[6/6]");
    assert_contains(run->err, "[6/6] ");
    assert_lacks(run->err, "\r");
    assert_file("calls", "true-0.1-0\nfalse-0.1-0\nfalse-0.1-1\ntrue-0.1-1\n"
                         "true-0.1-2\nfalse-0.1-2\n");
    assert_float_equal(number_in(row_of(FOLDER, "no-command.trick"), "diff"), -5, 0.4);
    const json_t *record = record_of(FOLDER, "baseline", 2);
    assert_true(number_in(record, "wall_s") > 0);
    assert_true(number_in(record, "since_start_s") > number_in(record, "wall_s"));
    assert_null(json_object_get(record, "shared"));

    run = expect_ablate(0, "run", "study.ini", "--format", "json");
    json_t *table = json_loads(run->out, 0, NULL);
    assert_string_equal(text_in(table, "metric"), "accuracy");
    json_decref(table);
}

static void values_stay_one_word_and_output_is_logged(void **state) {
    (void)state;
    write_study("{note}", "note = a b $(touch x)|y\n");
    assert_int_equal(rename("study.ini", "moved.ini"), 0);
    copy_file("project/study.ini", "moved.ini");
    write_file("project/orders/true-0.1", "show");
    expect_ablate(0, "run", "project/study.ini", "--seeds", "1");
    assert_int_equal(count_lines("project/calls"), 1);
    assert_false(file_is_regular("project/x"));
    char *log = log_of(FOLDER, record_of(FOLDER, "baseline", 0));
    assert_contains(log, "word <a b $(touch x)|y>\n");
    assert_contains(log, "a remark\n");
    assert_contains(log, "{\"accuracy\": ");
    free(log);
}

static void the_last_json_object_holds_the_metrics(void **state) {
    (void)state;
    write_study("", "");
    write_file("orders/true-0.1-0",
               "print {\"accuracy\": 1}\n{\"accuracy\": 2}\r\n[3]\n{oops\nbye");
    write_file(
        "orders/true-0.1-1",
        "print 50%\r {\"accuracy\": 3, \"test\": {\"f1\": 4}, \"x\": NaN, \"s\": \"\\\"inf\"}");
    write_file("orders/true-0.1-2", "chatter");
    write_file("orders/true-0.1-3", "handover");
    expect_ablate(0, "run", "study.ini", "--seeds", "4");
    assert_true(number_in(record_of(FOLDER, "baseline", 0), "accuracy") == 2);
    assert_true(number_in(record_of(FOLDER, "baseline", 1), "test.f1") == 4);
    assert_string_equal(text_in(record_of(FOLDER, "baseline", 1), "status"), "ok");
    assert_true(number_in(record_of(FOLDER, "baseline", 2), "accuracy") > 60);
}

static void each_failure_costs_one_trial_and_has_its_cause(void **state) {
    (void)state;
    static const struct {
        const char *order, *status, *cause;
    } cases[] = {
        {"abort", "crashed", "killed by SIGABRT"},
        {"fail", "crashed", "exited with status 3: ValueError: no good"},
        {"print {\"accuracy\": NaN}", "diverged", "accuracy is not finite"},
        {"print {\"accuracy\": 10, \"loss\": -Infinity}", "diverged", "loss is not finite"},
        {"print {\"accuracy\": 9}\n{\"accuracy\": 1e999}", "diverged", "accuracy is not finite"},
        {"print {\"accuracy\": null}", "diverged", "accuracy is not finite"},
        {"print {'accuracy': 9}", "crashed", "no line that is a JSON object"},
        {"print {\"acuracy\": 9}", "crashed", "no number 'accuracy'; did you mean 'acuracy'?"},
    };
    write_study("", "");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *path = string_printf("orders/true-0.1-%zu", i);
        write_file(path, cases[i].order);
        free(path);
    }
    const process *run = expect_ablate(1, "run", "study.ini", "--seeds", "10");
    assert_contains(run->err, "ValueError: no good (log: " FOLDER "/logs/");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const json_t *record = record_of(FOLDER, "baseline", (int)i);
        assert_string_equal(text_in(record, "status"), cases[i].status);
        assert_contains(text_in(record, "cause"), cases[i].cause);
    }
    const json_t *row = row_of(FOLDER, "baseline");
    assert_true(number_in(row, "n") == 2 && number_in(row, "failed") == 8);
}

static void a_diverged_trial_is_a_result(void **state) {
    (void)state;
    write_study("", "");
    write_file("orders/true-0.1-1", "print {\"accuracy\": nan}");
    expect_ablate(0, "run", "study.ini");
    assert_true(number_in(row_of(FOLDER, "baseline"), "failed") == 1);
}

static void the_time_limit_ends_the_whole_family(void **state) {
    (void)state;
    write_study("", "[setting.slow]\ncommand.rate = 0.2\ncommand.timeout = 2\n");
    write_file("orders/true-0.2-1", "family hang");
    expect_ablate(1, "run", "study.ini", "--seeds", "1..2");
    assert_string_equal(text_in(record_of(FOLDER, "slow", 1), "status"), "timeout");
    assert_contains(text_in(record_of(FOLDER, "slow", 1), "cause"), "within 2 s");
    assert_int_equal(count_lines("pids"), 3);
    assert_int_equal(count_living(), 0);
    assert_true(number_in(row_of(FOLDER, "baseline"), "n") == 2);
}

static void what_a_finished_trial_leaves_running_is_ended(void **state) {
    (void)state;
    write_study("", "");
    write_file("orders/true-0.1-0", "family gate");
    process run = start_ablate("run", "study.ini");
    await_lines("pids", 3);
    write_file("gate", "");
    expect_end(0, run);
    assert_int_equal(count_living(), 0);
}

static void each_job_gets_a_device_of_its_own(void **state) {
    (void)state;
    write_study("", "");
    write_file("orders/true-0.1", "show gate");
    setenv("CUDA_VISIBLE_DEVICES", "4,GPU-5b", 1);
    process run =
        start_ablate("run", "study.ini", "--seeds", "3", "--device", "cuda:0,cuda:1,cuda:MIG-x/1");
    await_lines("pids", 3);
    write_file("gate", "");
    expect_end(0, run);
    char *gpus = read_file("gpus");
    assert_contains(gpus, "<4>");
    assert_contains(gpus, "<GPU-5b>");
    assert_contains(gpus, "<MIG-x/1>");
    free(gpus);
    assert_null(json_object_get(record_of(FOLDER, "baseline", 1), "shared"));
    assert_string_equal(text_in(record_of(FOLDER, "baseline", 1), "device_id"), "cuda:1");
    assert_contains(expect_ablate(2, "run", "study.ini", "--device", "cuda:2")->err, "no GPU 2");

    assert_int_equal(remove("gpus"), 0);
    expect_ablate(0, "run", "study.ini", "--seeds", "4", "--device", "cpu");
    expect_ablate(0, "run", "study.ini", "--seeds", "5");
    unsetenv("CUDA_VISIBLE_DEVICES");
    expect_ablate(0, "run", "study.ini", "--seeds", "7", "--device", "cuda:3", "--jobs", "2");
    assert_file("gpus", "<>\n<4,GPU-5b>\n<3>\n<3>\n");
    assert_true(json_is_true(json_object_get(record_of(FOLDER, "baseline", 6), "shared")));
}

static void bad_input_runs_and_writes_nothing(void **state) {
    (void)state;
    static const char *const cases[][3] = {
        {"--device", "gpu", "did you mean 'cuda'?"},
        {"--device", "cdua", "did you mean 'cuda'?"},
        {"--device", "cpu,cuda:0", "of one kind"},
        {"--device", "cuda:", "not of the form"},
        {"--jobs", "0", "from 1 to 256"},
        {"--shard", "2/2", "I from 0 to N - 1"},
        {"--shard", "1", "I from 0 to N - 1"},
        {"--out", "study.ini", "is a file"},
        {"--set", "command.depends=src/*.py", "no file matches 'src/*.py'"},
        {"--set", "command.run=./absent {seed} {trick} {rate}", "'./absent' is not an executable"},
        {"--set", "command.run=study.ini {seed} {trick} {rate}", "in PATH"},
    };
    write_study("", "");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const process *run = expect_ablate(2, "run", "study.ini", cases[i][0], cases[i][1]);
        assert_contains(run->err, cases[i][2]);
        assert_string_equal(run->out, "");
    }
    assert_false(file_is_regular("calls") || file_is_folder("runs"));
}

static void a_name_stays_text_in_files_and_on_the_terminal(void **state) {
    (void)state;
    write_study("{note}",
                "note = x\n[sweep]\ncommand.note = ../../up, \xe2\x80\xaeover\xe2\x80\xac\n");
    const process *run = expect_ablate(0, "run", "study.ini", "--seeds", "1");
    assert_lacks(run->err, "\xe2\x80\xaeover\xe2\x80\xac");
    assert_contains(text_in(record_of(FOLDER, "command.note=../../up", 0), "log"),
                    "/command.note=.._.._up-");
}

static void a_terminal_gets_a_bar(void **state) {
    (void)state;
    int terminal = posix_openpt(O_RDWR | O_NOCTTY);
    assert_true(terminal >= 0 && grantpt(terminal) == 0 && unlockpt(terminal) == 0);
    write_study("", "");
    write_file("orders/true-0.1-1", "gate");
    setenv("TERM", "xterm", 1);
    process run = process_start((const char *const[]){
        "sh", "-c", "exec \"$0\" run study.ini 2>\"$1\"", ABLATE_PROGRAM, ptsname(terminal), NULL});
    await_lines("pids", 1);
    text shown = {0};
    char byte = 0;
    while (!strstr(text_string(&shown), " left") && read(terminal, &byte, 1) == 1) {
        text_add_char(&shown, byte);
    }
    write_file("gate", "");
    expect_end(0, run);
    assert_contains(shown.data, "\r[########----------------] 1/3, ");
    assert_lacks(shown.data, "[1/3");
    text_free(&shown);
    close(terminal);
}

static void trial_shows_the_output_and_records_nothing(void **state) {
    (void)state;
    write_study("", ABLATION);
    write_file("orders/false-0.1-7", "show");
    write_file("orders/true-0.1-0", "fail");
    const process *trial = expect_ablate(0, "trial", "study.ini", "--setting", "no-command.trick",
                                         "--seed", "7", "--format", "csv");
    assert_contains(trial->out, "setting,seed,status,accuracy,val_accuracy");
    assert_contains(trial->out, "no-command.trick,7,ok,5");
    assert_contains(trial->err, "a remark");
    assert_contains(expect_ablate(1, "trial", "study.ini")->err, "exited with status 3");
    assert_contains(expect_ablate(2, "trial", "study.ini", "--setting", "baselin")->err,
                    "did you mean 'baseline'?");
    assert_contains(expect_ablate(2, "trial", "study.ini", "--seed", "-1")->err, "--seed takes");
    assert_false(file_is_folder("runs"));
}

static void each_trial_has_a_folder_and_may_leave_a_curve(void **state) {
    (void)state;
    write_file("project/study.ini", "[experiment]\nseeds = 2\nmetric = score\n[command]\nrun = sh "
                                    "train.sh {seed} {out} {setting}\n[setting.twin]\n");
    write_file("project/train.sh",
               "[ \"$2\" = \"$ABLATE_OUT\" ] || exit 9; [ $1 = 0 ] || echo $3 >\"$2/name\"\n"
               "for i in 1 2; do echo \"{\\\"step\\\": $i, \\\"score\\\": $i$1}\"; done");
    assert_lacks(expect_ablate(0, "run", "project/study.ini")->err, "is the same as");
    char *stem = string_printf(FOLDER "/saved/twin-%.8s-seed",
                               text_in(record_of(FOLDER, "twin", 1), "identity"));
    char *paths[] = {string_printf("%s1/name", stem), string_printf("%s0", stem),
                     string_printf("%s1.curve.json", stem), stem};
    assert_file(paths[0], "twin\n");
    assert_false(file_is_folder(paths[1]) || file_is_regular(paths[2]));
    expect_ablate(0, "run", "project/study.ini", "--save", "curves");
    assert_file(paths[2], "{\"format_version\":1,\"step\":[1.0,2.0],\"score\":[11.0,21.0]}\n");
    assert_contains(expect_ablate(0, "run", "project/study.ini", "--save", "curves")->err,
                    "Nothing to run");
    assert_contains(expect_ablate(2, "run", "project/study.ini", "--save", "weights")->err,
                    "{out}");
    expect_ablate(0, "report", FOLDER);
    char *page = read_file(FOLDER "/report.html");
    assert_contains(page, "score by step");
    free(page);
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        free(paths[i]);
    }
}

static void the_run_folder_may_have_any_name(void **state) {
    (void)state;
    write_file("study.ini",
               "[command]\nrun = sh -c 'echo {\\\"a\\\": {seed}} | tee \"$0/x\"' {out}\n");
    expect_ablate(0, "run", "study.ini", "--seeds=1", "--out", "caf\xe9 dir");
    assert_true(number_in(record_of("caf\xe9 dir", "baseline", 0), "a") == 0);
}

static void jobs_that_would_share_the_first_gpu_draw_a_warning(void **state) {
    (void)state;
    write_study("", "");
    setenv("CUDA_VISIBLE_DEVICES", "2,5", 1);
    assert_contains(expect_ablate(0, "run", "study.ini", "--jobs=2")->err, "--device cuda gives");
    assert_lacks(expect_ablate(0, "run", "study.ini")->err, "--device");
    assert_lacks(expect_ablate(0, "run", "study.ini", "--jobs=2", "--device=cuda")->err,
                 "--device");
    unsetenv("CUDA_VISIBLE_DEVICES");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(runs_each_trial_and_prints_the_table),
        scratch_test(values_stay_one_word_and_output_is_logged),
        scratch_test(the_last_json_object_holds_the_metrics),
        scratch_test(each_failure_costs_one_trial_and_has_its_cause),
        scratch_test(a_diverged_trial_is_a_result),
        scratch_test(the_time_limit_ends_the_whole_family),
        scratch_test(what_a_finished_trial_leaves_running_is_ended),
        scratch_test(each_job_gets_a_device_of_its_own),
        scratch_test(bad_input_runs_and_writes_nothing),
        scratch_test(a_name_stays_text_in_files_and_on_the_terminal),
        scratch_test(a_terminal_gets_a_bar),
        scratch_test(trial_shows_the_output_and_records_nothing),
        scratch_test(each_trial_has_a_folder_and_may_leave_a_curve),
        scratch_test(the_run_folder_may_have_any_name),
        scratch_test(jobs_that_would_share_the_first_gpu_draw_a_warning),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
