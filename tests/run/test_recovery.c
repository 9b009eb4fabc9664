/* Nothing lost: failures, signals, full disks, and several runners. */
#include "run/fixture.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

/* The table of a run that nothing disturbs. */
static char *unbroken_table(const char *seeds) {
    write_study("", ABLATION);
    expect_ablate(0, "run", "study.ini", "--seeds", seeds, "--out", "unbroken");
    write_file("calls", "");
    return table_of("unbroken");
}

static void failures_stand_until_they_are_retried(void **state) {
    (void)state;
    char *unbroken = unbroken_table("3");
    write_file("orders/true-0.1-1", "fail");
    write_file("orders/false-0.1-2", "print {\"accuracy\": NaN}");
    expect_ablate(1, "run", "study.ini");
    assert_contains(expect_ablate(1, "run", "study.ini")->err, "--retry-failed");
    assert_int_equal(count_lines("calls"), 6);
    expect_ablate(1, "run", "study.ini", "--retry-failed");
    assert_int_equal(count_lines("calls"), 8);
    write_file("orders/true-0.1-1", "");
    write_file("orders/false-0.1-2", "");
    expect_ablate(0, "run", "study.ini", "--retry-failed");
    assert_int_equal(count_lines("calls"), 10);
    assert_table(FOLDER, unbroken);
}

static void a_setting_that_keeps_failing_stops_early(void **state) {
    (void)state;
    char *unbroken = unbroken_table("12");
    write_file("orders/false-0.1", "fail");
    for (int again = 0; again < 2; again++) {
        assert_contains(expect_ablate(1, "run", "study.ini", "--seeds", "12")->err,
                        "Stopped no-command.trick early");
        assert_int_equal(count_records(FOLDER, "no-command.trick"), 5);
        assert_int_equal(count_records(FOLDER, "baseline"), 12);
    }
    write_file("orders/false-0.1", "");
    expect_ablate(0, "run", "study.ini", "--seeds", "12", "--retry-failed");
    assert_table(FOLDER, unbroken);
}

static pid_t parent_of(pid_t pid) {
    char *path = string_printf("/proc/%d/status", (int)pid);
    char *facts = read_file(path);
    pid_t parent = (pid_t)strtol(strstr(facts, "PPid:") + strlen("PPid:"), NULL, 10);
    free(facts);
    free(path);
    return parent;
}

/* Starts a run that stops in its fourth trial, and notes the worker's id with the others'. */
static process start_and_block(const char *order, size_t processes) {
    write_file("orders/true-0.1-1", order);
    write_file("pids", "");
    process run = start_ablate("run", "study.ini");
    await_lines("pids", processes);
    pid_t worker = noted_pid(0);
    while (parent_of(worker) != run.pid) {
        worker = parent_of(worker);
    }
    FILE *pids = fopen("pids", "ae");
    fprintf(pids, "%d\n", (int)worker);
    assert_int_equal(fclose(pids), 0);
    return run;
}

static void a_signal_leaves_no_process_and_loses_no_trial(void **state) {
    (void)state;
    char *unbroken = unbroken_table("3");
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGKILL};
    signal(SIGHUP, SIG_DFL);
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        process run = start_and_block("family hang", 3);
        assert_int_equal(count_living(), 4);
        /* Ctrl-C, like a shell's `kill %1`, goes to the whole group. */
        kill(-run.pid, signals[i]);
        expect_end(128 + signals[i], run);
        if (signals[i] == SIGKILL) {
            await_none_living();
        }
        assert_int_equal(count_living(), 0);
        assert_int_equal(count_records(FOLDER, NULL), 3);
    }
    write_file("orders/true-0.1-1", "");
    write_file("calls", "");
    expect_ablate(0, "run", "study.ini");
    assert_int_equal(count_lines("calls"), 3);
    assert_table(FOLDER, unbroken);
}

static void a_trial_that_dies_of_the_runs_own_signal_has_not_crashed(void **state) {
    (void)state;
    write_study("", ABLATION);
    process run = start_and_block("gate", 1);
    /* Held up, the runner finds the trial's death before the signal. */
    kill(run.pid, SIGSTOP);
    kill(noted_pid(0), SIGTERM);
    kill(noted_pid(1), SIGTERM);
    await_none_living();
    kill(run.pid, SIGTERM);
    kill(run.pid, SIGCONT);
    expect_end(128 + SIGTERM, run);
    assert_int_equal(count_records(FOLDER, NULL), 3);
}

static void a_killed_worker_costs_one_trial(void **state) {
    (void)state;
    write_study("", ABLATION);
    process run = start_and_block("hang", 1);
    kill(noted_pid(1), SIGKILL);
    expect_end(1, run);
    assert_int_equal(count_living(), 0);
    assert_contains(text_in(record_of(FOLDER, "baseline", 1), "cause"), "SIGKILL");
    assert_int_equal(count_records(FOLDER, NULL), 6);
}

static void kills_at_any_moment_end_in_the_same_table(void **state) {
    (void)state;
    char *unbroken = unbroken_table("20");
    for (unsigned kills = 0; kills < 16; kills++) {
        size_t calls = count_lines("calls");
        process run = start_ablate("run", "study.ini", "--seeds", "20", "--jobs", "2");
        if (kills >= 8 && count_records(FOLDER, NULL) < 30) {
            await_lines("calls", calls + 1);
        }
        usleep(700 * (kills % 8));
        kill(run.pid, SIGKILL);
        process_wait(&run);
        process_free(&run);
    }
    expect_ablate(0, "run", "study.ini", "--seeds", "20");
    assert_int_equal(count_records(FOLDER, NULL), 40);
    assert_table(FOLDER, unbroken);
}

static void a_half_written_record_is_run_again(void **state) {
    (void)state;
    char *unbroken = unbroken_table("3");
    expect_ablate(0, "run", "study.ini");
    strings names = file_list(FOLDER "/trials");
    char *path = path_join(FOLDER "/trials", names.items[0]);
    char *records = read_file(path);
    write_bytes(path, records, strlen(records) - 40);
    expect_ablate(0, "run", "study.ini");
    assert_int_equal(count_lines("calls"), 7);
    assert_table(FOLDER, unbroken);
    free(records);
    free(path);
    strings_free(&names);
}

/* A limit on the size of files makes writes fail as a full disk does. `blocks` are of 512 bytes. */
static const char *run_with_little_room(const char *blocks) {
    const char *const words[] = {
        "sh",           "-c",   "ulimit -f $1; exec \"$0\" run study.ini --seeds 20",
        ABLATE_PROGRAM, blocks, NULL};
    return expect_end(1, process_start(words))->err;
}

static void a_full_disk_stops_the_run_and_loses_nothing(void **state) {
    (void)state;
    char *unbroken = unbroken_table("20");
    assert_contains(run_with_little_room("1"), "cannot save results");
    assert_int_equal(count_lines("calls"), 0);

    assert_contains(run_with_little_room("8"), "cannot save results");
    size_t saved = count_records(FOLDER, NULL);
    assert_in_range(saved, 5, 20);
    assert_int_equal(count_lines("calls"), saved + 1);

    write_file("orders/true-0.1", "chatter fail");
    assert_contains(run_with_little_room("8"), "cannot save the log");
    write_file("orders/true-0.1", "");
    expect_ablate(0, "run", "study.ini", "--seeds", "20");
    assert_int_equal(count_records(FOLDER, NULL), 40);
    assert_table(FOLDER, unbroken);
}

static void two_runners_divide_the_work_while_tables_are_read(void **state) {
    (void)state;
    char *unbroken = unbroken_table("3");
    process first = start_and_block("gate", 1);
    assert_true(number_in(row_of(FOLDER, "no-command.trick"), "n") == 2);
    process second = start_ablate("run", "study.ini");
    await_lines("calls", 6);
    write_file("gate", "");
    expect_end(0, first);
    expect_end(0, second);
    assert_int_equal(count_lines("calls"), 6);
    assert_table(FOLDER, unbroken);
}

static void a_runner_takes_over_from_one_that_dies(void **state) {
    (void)state;
    char *unbroken = unbroken_table("3");
    process first = start_and_block("gate", 1);
    process second = start_ablate("run", "study.ini");
    await_lines("calls", 6);
    write_file("orders/true-0.1-1", "");
    kill(first.pid, SIGKILL);
    expect_end(128 + SIGKILL, first);
    expect_end(0, second);
    await_none_living();
    assert_table(FOLDER, unbroken);
}

static void shards_merge_into_the_whole_however_often(void **state) {
    (void)state;
    char *unbroken = unbroken_table("4");
    expect_ablate(0, "run", "study.ini", "--seeds", "4", "--shard", "0/3", "--out", "a");
    expect_ablate(0, "run", "study.ini", "--seeds", "4", "--shard", "1/3", "--out", "b");
    expect_ablate(0, "run", "study.ini", "--seeds", "4", "--shard", "2/3", "--out", "c");
    assert_int_equal(count_lines("calls"), 8);
    expect_ablate(0, "run", "study.ini", "--seeds", "4", "--shard", "0/2", "--out", "overlap");
    const char *const merge[] = {"cp", "-r", "a/.", "b/.", "c/.", "overlap/.", "a/.", "all", NULL};
    write_file("all/.keep", "");
    for (int again = 0; again < 2; again++) {
        expect_end(0, process_start(merge));
    }
    assert_contains(expect_ablate(0, "run", "study.ini", "--seeds", "4", "--out", "all")->err,
                    "Nothing to run");
    assert_int_equal(remove("study.ini"), 0);
    assert_table("all", unbroken);
}

static void no_process_outlives_a_runner_and_its_worker_killed_together(void **state) {
    (void)state;
    write_study("", ABLATION);
    for (int inner = 0; inner < 2; inner++) {
        process run = start_and_block("family hang", 3);
        pid_t worker = noted_pid(3);
        for (pid_t at = noted_pid(0); inner && at != noted_pid(3); at = parent_of(at)) {
            worker = at;
        }
        kill(run.pid, SIGSTOP); /* so that it cannot clear up in between */
        kill(worker, SIGKILL);
        kill(run.pid, SIGKILL);
        expect_end(128 + SIGKILL, run);
        await_none_living();
    }
}

static void a_suspension_is_no_timeout(void **state) {
    (void)state;
    write_study("", "timeout = 1\n");
    process run = start_and_block("gate", 1);
    kill(run.pid, SIGSTOP);
    usleep(1200000);
    kill(run.pid, SIGCONT);
    usleep(100000);
    write_file("gate", "");
    expect_end(0, run);
}

static void records_that_vanish_in_mid_run_stop_it(void **state) {
    (void)state;
    static const char *const deeds[] = {"sed -i '' r/trials/*", "rm r/trials/*",
                                        "truncate -s 0 r/trials/*",
                                        "rm $(ls -tr r/trials/* | head -1)"};
    write_file("study.ini", "[command]\nrun = sh -c '[ {seed} != 3 ] || sh deed; cat result'\n");
    write_file("result", "{\"accuracy\": 1}");
    for (size_t i = 0; i < COUNT_OF(deeds); i++) {
        expect_end(0, process_start((const char *const[]){"rm", "-rf", "r", NULL}));
        expect_ablate(0, "run", "study.ini", "--out=r", "--seeds=1");
        write_file("deed", deeds[i]);
        assert_contains(expect_ablate(1, "run", "study.ini", "--out=r", "--seeds=4")->err,
                        "run again for the trials that it lacks");
        write_file("deed", "");
        expect_ablate(0, "run", "study.ini", "--out=r", "--seeds=4");
        assert_true(number_in(row_of("r", "baseline"), "n") == 4);
    }
}

static void trials_that_cannot_be_listed_are_not_taken_for_none(void **state) {
    (void)state;
    write_study("", "");
    write_file(FOLDER "/plans/.keep", "");
    assert_int_equal(symlink("trials", FOLDER "/trials"), 0);
    assert_contains(expect_ablate(1, "run", "study.ini")->err, "trials: cannot list it");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(failures_stand_until_they_are_retried),
        scratch_test(a_setting_that_keeps_failing_stops_early),
        scratch_test(a_signal_leaves_no_process_and_loses_no_trial),
        scratch_test(a_trial_that_dies_of_the_runs_own_signal_has_not_crashed),
        scratch_test(a_killed_worker_costs_one_trial),
        scratch_test(kills_at_any_moment_end_in_the_same_table),
        scratch_test(a_half_written_record_is_run_again),
        scratch_test(a_full_disk_stops_the_run_and_loses_nothing),
        scratch_test(two_runners_divide_the_work_while_tables_are_read),
        scratch_test(a_runner_takes_over_from_one_that_dies),
        scratch_test(shards_merge_into_the_whole_however_often),
        scratch_test(no_process_outlives_a_runner_and_its_worker_killed_together),
        scratch_test(a_suspension_is_no_timeout),
        scratch_test(records_that_vanish_in_mid_run_stop_it),
        scratch_test(trials_that_cannot_be_listed_are_not_taken_for_none),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
