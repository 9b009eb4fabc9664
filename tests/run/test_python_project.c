/* What a Python program imports counts in its identity, though no word of `run` names it. */
#include "run/fixture.h"

#include <sys/stat.h>
#include <unistd.h>

static void write_command(const char *run, const char *more) {
    char *study = string_printf("[experiment]\nseeds = 1\n[command]\nrun = %s\n%s", run, more);
    write_file("project/study.ini", study);
    write_file("project/train.py", "print('{\"accuracy\": 1}')");
    free(study);
}

#define expect_said(part) assert_contains(expect_ablate(0, "run", "project/study.ini")->err, part)

/* Puts a new virtual environment first in PATH, and links `site` to its packages. */
static void activate(const char *scratch, const char *name) {
    static const char script[] =
        "import glob, os, sys, venv; venv.create(sys.argv[1], symlinks=True); "
        "os.symlink(*glob.glob(sys.argv[1] + '/lib/*/site-packages'), 'site')";
    (void)unlink("site");
    expect_end(0, process_start((const char *const[]){PYTHON, "-c", script, name, NULL}));
    char *path = string_printf("%s/%s/bin:/usr/bin:/bin", scratch, name);
    setenv("PATH", path, 1);
    free(path);
}

static void packages_count_wherever_they_are_installed(void **state) {
    write_command("python3 -m train", "");
    activate(*state, "one");
    write_file("site/torch-2.1.dist-info/RECORD",
               "torch/nn.py,sha256=a,1\n../../../bin/torchrun,sha256=one,1\n");
    expect_said("Python's packages and 1 file in /");
    activate(*state, "two");
    write_file("site/torch-2.1.dist-info/RECORD",
               "torch/nn.py,sha256=a,1\n../../../bin/torchrun,sha256=two,1\n");
    expect_said("Nothing to run");
    write_file("site/torch-2.1.dist-info/RECORD", "torch/nn.py,sha256=b,1\n");
    expect_said("package torch changed");
    write_file("site/ipython-8.dist-info/RECORD", "IPython/a.py,sha256=b,1\n");
    expect_said("package ipython is new");
    write_command("python3 -m train", "depends = !ipython\n");
    expect_said("Nothing to run");
}

static void modules_outside_the_project_count(void **state) {
    activate(*state, "env");
    write_command("sh -c 'python3 train.py --seed {seed}'", "");
    char *origin =
        string_printf("{\"url\": \"file://%s/my%%20lib\", \"dir_info\": {\"editable\": true}}",
                      (const char *)*state);
    write_file("site/mine-1.dist-info/direct_url.json", origin);
    free(origin);
    setenv("PYTHONPATH", "../common", 1);
    static const char *const changes[][2] = {{"my lib/mine/net.py", "module mine/net.py changed"},
                                             {"common/tools.py", "module tools.py changed"},
                                             {"site/copied.py", "module copied.py changed"}};
    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        write_file(changes[i][0], "");
    }
    expect_said("Ran 1 trial");
    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        write_file(changes[i][0], "edited = 1");
        expect_said(changes[i][1]);
    }
    unsetenv("PYTHONPATH");
}

static void a_script_may_choose_the_interpreter(void **state) {
    activate(*state, "env");
    setenv("PATH", "/usr/bin:/bin", 1);
    write_command("sh job.sh", "");
    write_file("project/job.sh", ". ../env/bin/activate\npython3 train.py\n");
    expect_said("Ran 1 trial");
    write_file("site/timm-1.dist-info/RECORD", "");
    expect_said("package timm is new");
}

static void an_installation_in_mid_run_stops_it(void **state) {
    activate(*state, "env");
    write_command("python3 train.py", "");
    write_file(
        "project/train.py",
        "import os; os.mkdir('../site/a-1.dist-info'); open('../site/a-1.dist-info/RECORD', 'w')");
    assert_contains(expect_ablate(1, "run", "project/study.ini")->err,
                    "RECORD changed during the run");
}

static void an_interpreter_that_does_not_answer_is_named_as_a_doubt(void **state) {
    (void)state;
    write_command("./python3 train.py", "");
    write_file("project/python3", "#!/bin/sh\necho '{\"accuracy\": 1}'\n");
    assert_int_equal(chmod("project/python3", 0755), 0);
    expect_said("Python did not list its packages");
}

int main(void) {
    unsetenv("PYTHONPATH");
    const struct CMUnitTest tests[] = {
        scratch_test(packages_count_wherever_they_are_installed),
        scratch_test(modules_outside_the_project_count),
        scratch_test(a_script_may_choose_the_interpreter),
        scratch_test(an_installation_in_mid_run_stops_it),
        scratch_test(an_interpreter_that_does_not_answer_is_named_as_a_doubt),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
