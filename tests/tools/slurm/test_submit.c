/* `ablate submit` with stand-ins for Slurm's commands; check-slurm uses the real ones. */
#include "run/built_in.h"

#include <sys/stat.h>
#include <unistd.h>

#define submit(status, ...) expect_ablate(status, "submit", "study.ini", __VA_ARGS__)

static void write_tool(const char *path, const char *commands) {
    char *script = string_printf("#!/bin/sh\n%s\n", commands);
    write_file(path, script);
    assert_int_equal(chmod(path, 0755), 0);
    free(script);
}

/* PATH has nothing else, so no real cluster is ever asked. */
static int enter(void **state) {
    const int failed = built_in_enter(state);
    write_tool("bin/sbatch", "echo \"$*\" >words; for last; do :; done; printf %s \"$last\" "
                             ">submitted; echo 'Welcome'; echo '77;site'");
    setenv("PATH", "bin", 1);
    return failed;
}

#define submit_test(function) cmocka_unit_test_setup_teardown(function, enter, scratch_leave)

static void run_task(const char *index) {
    char *script = read_file("submitted");
    setenv("SLURM_ARRAY_TASK_ID", index, 1);
    expect_end(0, process_start((const char *const[]){script, NULL}));
    free(script);
}

static void a_dry_run_prints_the_script_and_writes_nothing(void **state) {
    (void)state;
    write_study("", ABLATION);
    const char *script =
        submit(0, "--dry-run", "--partition=gpu,long", "--account=my \"lab\" #1", "--gpus=h100:2",
               "--time=1-12", "--cpus=4", "--memory=16G", "--seeds=100", "--at-once=2",
               "--sbatch=--qos=low", "--checkpoint-every=90s")
            ->out;
    assert_contains(script, "#SBATCH --array=0-7%2\n#SBATCH --partition=gpu,long\n"
                            "#SBATCH --account=\"my \\\"lab\\\" #1\"\n#SBATCH --gres=gpu:h100:2\n"
                            "#SBATCH --time=1-12\n#SBATCH --mem=16G\n#SBATCH --cpus-per-task=4\n");
    assert_contains(script, "#SBATCH --qos=low\n");
    assert_contains(script, "--device=cuda");
    assert_contains(script, "--checkpoint-every=90s");
    assert_int_not_equal(access("runs", F_OK), 0);
    assert_int_not_equal(access("submitted", F_OK), 0);
}

static void the_array_fits_the_trials_and_the_site(void **state) {
    (void)state;
    write_study("", ABLATION);
    assert_contains(submit(0, "--dry-run", "--seeds=2")->out, "--array=0-3\n");
    assert_contains(submit(0, "--dry-run", "--seeds=900", "--tasks=5000")->out, "--array=0-1000\n");
    write_tool("bin/scontrol",
               "echo 'MaxArraySize   = 40'; echo 'Parameters = a,max_array_tasks=5'");
    const char *script = submit(0, "--dry-run", "--seeds=900")->out;
    assert_contains(script, "--array=0-4\n");
    assert_contains(script, "$SLURM_ARRAY_TASK_ID/5\"");
    write_tool("bin/scontrol", "echo 'MaxArraySize = 0'");
    assert_contains(submit(2, "--dry-run")->err, "no job arrays");
}

static void what_cannot_work_is_refused_and_leaves_nothing(void **state) {
    (void)state;
    write_study("", ABLATION);
    assert_contains(submit(2, "--time=soon")->err, "--time takes");
    assert_contains(submit(2, "--checkpoint-every=-1")->err, "takes a time");
    assert_contains(submit(2, "--gpus=-1")->err, "--gpus takes");
    assert_contains(submit(2, "--account=a\ntouch marker")->err, "control character");
    assert_contains(submit(2, "--sbatch=--qos low")->err, "--NAME=VALUE");
    assert_contains(submit(2, "--out=runs/a\\b")->err, "backslash");
    assert_contains(submit(2, "--device=cdua")->err, "cuda");
    assert_contains(submit(2, "--set=command.depends=absent.py")->err, "no file matches");
    write_tool("bin/sbatch", "echo 'no such account' >&2; exit 1");
    assert_contains(submit(2, "--")->err, "no such account");
    assert_int_equal(unlink("bin/sbatch"), 0);
    assert_contains(submit(2, "--")->err, "cannot run sbatch");
    assert_int_not_equal(access("runs", F_OK), 0);
}

static void tasks_run_the_files_as_they_were_and_count_as_a_local_run(void **state) {
    (void)state;
    const char *out = "it's $(echo >marker) `echo >marker`";
    write_experiment("file = notes.txt\n");
    write_file("recipes/notes.txt", "beside the parent");
    assert_int_equal(rename("study.ini", "recipes/base.ini"), 0);
    const char *study = "[experiment]\nextends = recipes/base.ini\n[ablation]\non = flip\n";
    write_file("study.ini", study);
    assert_string_equal(submit(0, "--out", out, "--device=cpu", "--tasks=2", "--seeds=2")->out,
                        "77\n");

    write_file("study.ini", "[broken");
    assert_int_equal(rename("recipes/base.ini", "away.ini"), 0);
    rebuild("mine/fault.so");
    run_task("0");
    assert_int_equal(count_records(out, NULL), 2);
    run_task("1");
    assert_int_equal(count_records(out, NULL), 4);
    assert_int_not_equal(access("marker", F_OK), 0);

    write_file("study.ini", study);
    assert_int_equal(rename("away.ini", "recipes/base.ini"), 0);
    copy_file("mine/fault.so", FAULT_PLUGIN);
    assert_contains(
        expect_ablate(0, "run", "study.ini", "--out", out, "--device=cpu", "--seeds=2")->err,
        "Nothing to run");
}

static void a_damaged_frozen_file_is_bad_input(void **state) {
    (void)state;
    write_file("a.frozen.json", "{\"version\": 1}");
    assert_contains(expect_ablate(2, "check", "a.frozen.json")->err, "not a frozen experiment");
}

/* Only there do they beat variables such as SBATCH_ACCOUNT. */
static void flags_go_on_the_command_line_too(void **state) {
    (void)state;
    write_study("", "");
    submit(0, "--account=my lab", "--sbatch=--qos=low");
    char *words = read_file("words");
    assert_contains(words, " --array=0-2 --account=my lab ");
    assert_contains(words, " --qos=low ");
    free(words);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        submit_test(a_dry_run_prints_the_script_and_writes_nothing),
        submit_test(the_array_fits_the_trials_and_the_site),
        submit_test(what_cannot_work_is_refused_and_leaves_nothing),
        submit_test(tasks_run_the_files_as_they_were_and_count_as_a_local_run),
        scratch_test(a_damaged_frozen_file_is_bad_input),
        submit_test(flags_go_on_the_command_line_too),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
