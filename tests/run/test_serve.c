/* `serve = true`, through the Python module: one process for many trials, with every guarantee. */
#include "run/fixture.h"

#include <signal.h>

/* `body` starts the function that trains. Each process notes its id in the file `pids`. */
static void write_server(const char *body, const char *more) {
    char *script = string_printf("import ablate, os, subprocess, sys, time\n"
                                 "def note(pid): print(pid, file=open('pids', 'a'), flush=True)\n"
                                 "note(os.getpid())\n"
                                 "print('{\"accuracy\": -1}')\n"
                                 "def train(keys):\n"
                                 "    seed = keys['seed']\n"
                                 "    %s\n"
                                 "    return {'accuracy': seed + keys['lr']}\n"
                                 "ablate.serve(train)\n",
                                 body);
    char *study = string_printf("[experiment]\nseeds = 3\nmetric = accuracy\n[command]\n"
                                "run = '" PYTHON "' -B train.py\nserve = true\nlr = 0.5\n%s",
                                more);
    write_file("train.py", script);
    write_file("study.ini", study);
    free(study);
    free(script);
}

static const char *cause_of(int seed) {
    return text_in(record_of(FOLDER, "baseline", seed), "cause");
}

static void one_process_gets_each_trials_keys(void **state) {
    (void)state;
    write_server("assert os.environ['ABLATE_OUT'] == keys['out'] and not sys.stdin.read(); "
                 "print(repr({**keys, 'out': 0}), file=open(keys['out'] + '/keys', 'w')); "
                 "print('{\"epoch\": 1, \"accuracy\": 0}'); print('seed', seed, end='')",
                 "width = 8\nscale = 2.0\nname = a b\ntrick = True\n" ABLATION);
    assert_lacks(expect_ablate(0, "run", "study.ini", "--save", "curves")->err, "warning");
    assert_int_equal(count_lines("pids"), 1);
    assert_int_equal(count_living(), 0);
    const json_t *record = record_of(FOLDER, "no-command.trick", 2);
    assert_true(number_in(record, "accuracy") == 2.5);
    char *log = log_of(FOLDER, record);
    assert_contains(log, "seed 2");
    assert_lacks(log, "seed 1");
    char *keys = string_printf(FOLDER "/saved/no-command.trick-%.8s-seed2/keys",
                               text_in(record, "identity"));
    assert_file(keys, "{'lr': 0.5, 'width': 8, 'scale': 2.0, 'name': 'a b', 'trick': False, "
                      "'seed': 2, 'out': 0}\n");
    free(keys);
    free(log);
    assert_contains(expect_ablate(0, "trial", "study.ini", "--seed", "7")->out, "7.5");
}

static void a_failure_costs_one_trial_and_its_process(void **state) {
    (void)state;
    write_server("if seed == 1: raise ValueError('no good')\n"
                 "    if seed == 2: os.kill(os.getpid(), 11)\n"
                 "    if seed == 3: print('{\"accuracy\": 1}'); sys.exit(0)\n"
                 "    if seed == 4: return {'accuracy': float('nan')}\n"
                 "    if seed == 5: print('{\"accuracy\": 1}'); return None\n"
                 "    if seed == 6: note(subprocess.Popen(['sleep', '99'], "
                 "start_new_session=True).pid); time.sleep(99)",
                 "timeout = 1\n");
    expect_ablate(1, "run", "study.ini", "--seeds", "8");
    assert_contains(cause_of(1), "ValueError: no good");
    assert_contains(cause_of(2), "SIGSEGV");
    assert_contains(cause_of(3), "in the middle of a trial");
    assert_contains(cause_of(4), "not finite");
    assert_contains(cause_of(5), "not a dict of metrics");
    assert_contains(cause_of(6), "within 1 s");
    assert_true(number_in(record_of(FOLDER, "baseline", 7), "accuracy") == 7.5);
    assert_int_equal(count_lines("pids"), 7);
    assert_int_equal(count_living(), 0);
}

static void imports_count_in_no_trials_time(void **state) {
    (void)state;
    write_server("pass", "timeout = 0.5\n");
    write_file("subprocess.py", "import time; time.sleep(0.8)");
    expect_ablate(0, "run", "study.ini", "--seeds", "1");
    assert_true(number_in(record_of(FOLDER, "baseline", 0), "wall_s") < 0.8);
}

static void a_killed_run_leaves_no_server(void **state) {
    (void)state;
    write_server("if seed == 1: note(subprocess.Popen(['sleep', '99']).pid); time.sleep(99)", "");
    process run = start_ablate("run", "study.ini");
    await_lines("pids", 2);
    kill(run.pid, SIGKILL);
    expect_end(128 + SIGKILL, run);
    await_none_living();
    assert_int_equal(count_records(FOLDER, NULL), 1);
}

static void an_edit_stops_the_run_though_the_server_has_the_old_code(void **state) {
    (void)state;
    write_server("import helper\n    if seed == 1: open('helper.py', 'w').write('x = 2')", "");
    write_file("helper.py", "x = 1");
    assert_contains(expect_ablate(1, "run", "study.ini")->err, "helper.py changed during the run");
    assert_int_equal(count_records(FOLDER, NULL), 1);
}

static void a_program_that_does_not_serve_is_told_so(void **state) {
    (void)state;
    write_study("", "serve = true\n");
    assert_contains(expect_ablate(1, "run", "study.ini")->err, "starts anew for each trial");
    assert_contains(cause_of(0), "must call ablate.serve");
    write_study("{serve}", "serve = true\n");
    expect_ablate(0, "run", "study.ini");
}

int main(void) {
    setenv("PYTHONPATH", ABLATE_SOURCE_DIR "/python", 1);
    const struct CMUnitTest tests[] = {
        scratch_test(one_process_gets_each_trials_keys),
        scratch_test(a_failure_costs_one_trial_and_its_process),
        scratch_test(imports_count_in_no_trials_time),
        scratch_test(a_killed_run_leaves_no_server),
        scratch_test(an_edit_stops_the_run_though_the_server_has_the_old_code),
        scratch_test(a_program_that_does_not_serve_is_told_so),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
