/* Nothing mixed: what makes a trial a new one, and what does not. */
#include "run/fixture.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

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

static void variables_that_the_code_names_count(void **state) {
    (void)state;
    write_study("", "depends = $LIBRARY_*, !$CHATTY\n");
    write_file("src/a.py", "amp = os.environ.get('AMP'); os.getenv(\"CHATTY\"); \"SLURM_JOB_ID\"");
    write_file("b.sh", "echo ${WIDTH:-1} $DEPTH UNREAD");
    expect_calls(1, "study.ini", "--seeds", "1");
    static const char *const names[] = {"AMP",    "WIDTH",        "DEPTH", "LIBRARY_MODE",
                                        "CHATTY", "SLURM_JOB_ID", "UNREAD"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        assert_int_equal(setenv(names[i], "1", 1), 0);
        const char *said = expect_calls(i < 4, "study.ini", "--seeds", "1");
        assert_contains(said, i < 4 ? names[i] : "Nothing to run");
    }
    assert_int_equal(setenv("AMP", "0", 1), 0);
    assert_contains(expect_calls(1, "study.ini", "--seeds", "1"), "variable AMP changed");
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        assert_int_equal(unsetenv(names[i]), 0);
    }
    expect_calls(0, "study.ini", "--seeds", "1");
}

static void settings_count_though_their_names_resemble_a_jobs(void **state) {
    (void)state;
    static const char *const names[] = {"LORA_RANK",    "DETERMINISTIC", "FROM_SCRATCH",
                                        "LOCAL_RANK",   "PMI_RANK",      "TMPDIR",
                                        "WANDB_RUN_ID", "DB_PASSWD",     "SLACK_WEBHOOK_URL"};
    AUTO(text) code = {0};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        text_printf(&code, "$%s ", names[i]);
    }
    write_study("", "");
    write_file("b.sh", code.data);
    expect_calls(1, "study.ini", "--seeds", "1");
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        assert_int_equal(setenv(names[i], "/tmp", 1), 0);
        expect_calls(i < 3, "study.ini", "--seeds", "1");
        assert_int_equal(unsetenv(names[i]), 0);
    }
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

static void expect_change(const char *path, const char *reason) {
    write_file(path, "edited");
    assert_contains(expect_calls(1, "study.ini", "--seeds", "1"), reason);
}

static void the_projects_code_counts_though_nothing_names_it(void **state) {
    (void)state;
    write_study("", "");
    write_file("models/net.py", "");
    assert_contains(expect_calls(1, "study.ini", "--seeds", "1"), "in command.depends");
    static const char *const others[] = {"notes.md",     "out/log.json",   "out/1/net.py",
                                         ".git/hook.sh", "env/pyvenv.cfg", "env/lib/torch.py"};
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        write_file(others[i], "");
    }
    assert_lacks(expect_calls(0, "study.ini", "--seeds", "1"), "depends");
    expect_change("models/net.py", "file models/net.py changed");
    expect_change("kernel.cu", "file kernel.cu is new");
    write_study("", "depends = !plots.py\n");
    write_file("plots.py", "");
    expect_calls(0, "study.ini", "--seeds", "1");
}

static void code_beside_a_script_in_another_folder_counts(void **state) {
    (void)state;
    write_file("experiments/study.ini",
               "[experiment]\nseeds = 1\n[command]\nrun = sh ../train.sh\n");
    write_file("train.sh", "echo '{\"accuracy\": 1}'");
    write_file("lib/steps.sh", "");
    expect_ablate(0, "run", "experiments/study.ini");
    write_file("lib/steps.sh", "edited");
    assert_contains(expect_ablate(0, "run", "experiments/study.ini")->err,
                    "file ../lib/steps.sh changed");
}

static void the_repository_around_an_experiment_counts(void **state) {
    write_file(".git/HEAD", "");
    write_file("a/b/study.ini",
               "[experiment]\nseeds = 1\n[command]\nrun = sh train.sh\ndepends = !plots.py\n");
    write_file("a/b/train.sh", "echo '{\"accuracy\": 1}'");
    write_file("src/net.py", "");
    expect_ablate(0, "run", "a/b/study.ini");
    write_file("a/b/plots.py", "");
    assert_contains(expect_ablate(0, "run", "a/b/study.ini")->err, "Nothing to run");
    write_file("src/net.py", "edited");
    assert_contains(expect_ablate(0, "run", "a/b/study.ini")->err, "file ../../src/net.py changed");
    char *home = string_printf("HOME=%s", (const char *)*state);
    const char *const at_home[] = {"env", home, ABLATE_PROGRAM, "run", "a/b/study.ini", NULL};
    assert_contains(expect_end(0, process_start(at_home))->err, "net.py is no longer used");
    free(home);
}

static void code_where_a_shell_goes_counts(void **state) {
    (void)state;
    write_file("a/study.ini",
               "[experiment]\nseeds = 1\n[command]\nrun = sh -c 'cd ../src/ && . ./train.sh'\n");
    write_file("src/train.sh", "echo '{\"accuracy\": 1}'");
    expect_ablate(0, "run", "a/study.ini");
    write_file("src/train.sh", "echo '{\"accuracy\": 2}'");
    assert_contains(expect_ablate(0, "run", "a/study.ini")->err, "file ../src/train.sh changed");
}

static void a_folder_holds_its_hidden_files_and_what_its_links_lead_to(void **state) {
    (void)state;
    write_study("", "depends = data\n");
    write_file("data/.env", "");
    write_file("real/part", "");
    assert_int_equal(symlink("../real", "data/set"), 0);
    assert_int_equal(symlink("../data", "real/circle"), 0);
    assert_int_equal(symlink("/", "data/root"), 0);
    expect_calls(1, "study.ini", "--seeds", "1");
    write_file("data/.git/index", "");
    write_file("data/.part.swp", "");
    expect_calls(0, "study.ini", "--seeds", "1");
    expect_change("data/.env", "file data/.env changed");
    expect_change("real/part", "file data/set/part changed");
}

static void a_new_spelling_is_a_change_with_a_reason(void **state) {
    (void)state;
    write_study("", "");
    expect_calls(3, "study.ini");
    assert_contains(expect_calls(3, "study.ini", "--set", "command.trick=True"),
                    "the spelling command.trick = True is new");
}

/* The second trial does `deed`. Returns what the run said, which must have ended with `status`. */
static const char *run_with_deed(const char *deed, int status) {
    char *script =
        string_printf("date >>log.txt; [ $1 != 1 ] || { %s; }; echo '{\"accuracy\": 1}'", deed);
    write_file("train.sh", script);
    free(script);
    write_file("study.ini",
               "[experiment]\nseeds = 3\n[command]\nrun = sh train.sh {seed}\ndepends = conf\n");
    const size_t before = count_records(FOLDER, NULL);
    const char *said = expect_ablate(status, "run", "study.ini")->err;
    assert_int_equal(count_records(FOLDER, NULL) - before, status ? 1 : 3);
    return said;
}

/* With many files, the kernel's notices take the place of looking at each. */
static void any_change_in_mid_run_stops_it_in_a_project_of_any_size(void **state) {
    (void)state;
    static const char *const deeds[][2] = {
        {"echo $$ >conf/a", "conf/a"},
        {"echo $$ >new; mv new conf/a", "conf/a"},
        {"echo $$ >real/linked", "conf/link"},
        {"echo $$ >real/twin", "conf/twin"},
        {"touch conf/local$$", "conf/local"},
        {"mkdir -p conf/$$/b; touch conf/$$/b/c", "/b/c"},
        {"rm conf/a", "conf/a"},
        {"touch local$$.py", "local"},
        {"mv conf/deep gone$$", "conf/deep/x"},
    };
    write_file("real/linked", "");
    write_file("real/twin", "");
    write_file("conf/a", "");
    assert_int_equal(symlink("../real/linked", "conf/link"), 0);
    assert_int_equal(link("real/twin", "conf/twin"), 0);
    for (int files = 0; files <= 500; files += 500) {
        write_file("conf/a", "");
        write_file("conf/deep/x", "");
        for (int i = 0; i < files; i++) {
            char *path = string_printf("conf/many/%d", i);
            write_file(path, "");
            free(path);
        }
        for (size_t i = 0; i < COUNT_OF(deeds); i++) {
            const char *said = run_with_deed(deeds[i][0], 1);
            assert_contains(said, "changed during the run");
            assert_contains(strstr(said, "ablate: "), deeds[i][1]);
        }
        assert_contains(run_with_deed("touch conf/link; mkdir out$$; echo $$ >out$$/made.py", 0),
                        "made.py appeared during the run");
    }
    write_file("conf/many/7", "edited");
    assert_contains(run_with_deed(":", 0), "file conf/many/7 changed");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(more_seeds_and_settings_add_to_the_folder),
        scratch_test(a_changed_value_starts_afresh_and_the_old_results_stay),
        scratch_test(files_that_the_words_name_count_by_content),
        scratch_test(variables_that_the_code_names_count),
        scratch_test(settings_count_though_their_names_resemble_a_jobs),
        scratch_test(depends_takes_globs_folders_and_exceptions),
        scratch_test(a_moved_project_keeps_its_results),
        scratch_test(an_edit_in_mid_run_stops_it),
        scratch_test(an_output_can_be_left_out_of_the_identity),
        scratch_test(equal_settings_run_once),
        scratch_test(the_projects_code_counts_though_nothing_names_it),
        scratch_test(code_beside_a_script_in_another_folder_counts),
        scratch_test(the_repository_around_an_experiment_counts),
        scratch_test(code_where_a_shell_goes_counts),
        scratch_test(a_folder_holds_its_hidden_files_and_what_its_links_lead_to),
        scratch_test(a_new_spelling_is_a_change_with_a_reason),
        scratch_test(any_change_in_mid_run_stops_it_in_a_project_of_any_size),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
