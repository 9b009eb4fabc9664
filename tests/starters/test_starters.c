/* `ablate new`: each starter builds by its own Makefile, and its own experiment runs. The starter
 * data set stands in for Fashion-MNIST, so that no data is needed. */
#include "base/file.h"
#include "base/memory.h"
#include "support/support.h"

#include <jansson.h>
#include <unistd.h>

#define run(...) process_run((const char *const[]){__VA_ARGS__, NULL})

static void expect(process ended, int status, const char *words) {
    assert_status(ended, status);
    assert_contains(status ? ended.err : ended.out, words);
    process_free(&ended);
}

static void start(const char *kind, const char *name) {
    expect(run_ablate("new", kind, name), 0, "make run");
    process built = run("make", "--silent", "-C", name);
    assert_status(built, 0);
    assert_lacks(built.err, ".c:"); /* no warning */
    process_free(&built);
}

/* The last two settings differ, and both have learnt. */
static void assert_learns(const char *name) {
    static const char flags[] = "FLAGS=--device cpu --seeds 1 --set dataset.name=stripes "
                                "--set dataset.signal=0.2 --set dataset.train_limit=400 "
                                "--set dataset.test_limit=100 --set train.batch_size=20";
    process ended = run("make", "-C", name, "run", flags);
    assert_status(ended, 0);
    process_free(&ended);

    char *folder = string_printf("%s/runs/%s", name, name);
    process table = run_ablate("table", folder, "--metric", "loss", "--format", "json");
    assert_status(table, 0);
    json_t *parsed = json_loads(table.out, 0, NULL);
    const json_t *rows = json_object_get(parsed, "rows");
    assert_true(json_array_size(rows) >= 2);
    double losses[2];
    for (size_t i = 0; i < COUNT_OF(losses); i++) {
        losses[i] = json_number_value(
            json_object_get(json_array_get(rows, json_array_size(rows) - 1 - i), "mean"));
        assert_true(losses[i] > 0 && losses[i] < 1.2); /* guessing gives log 4 = 1.39 */
    }
    assert_true(losses[0] != losses[1]);
    json_decref(parsed);
    process_free(&table);
    free(folder);
}

static void every_kind_builds_and_learns(void **state) {
    char *stripes = path_join(*state, "stripes");
    start("dataset", "stripes");
    assert_int_equal(setenv("ABLATE_PLUGIN_PATH", stripes, 1), 0);
    assert_learns("stripes");
    /* Names that C or make have other uses for. */
    const char *const starters[][2] = {
        {"trick", "int"}, {"optimizer", "update"}, {"schedule", "2nd"}, {"model", "clean"}};
    for (size_t i = 0; i < COUNT_OF(starters); i++) {
        start(starters[i][0], starters[i][1]);
        assert_learns(starters[i][1]);
    }
    assert_int_equal(unsetenv("ABLATE_PLUGIN_PATH"), 0);
    free(stripes);
}

static void bad_requests_write_nothing(void **state) {
    (void)state;
    expect(run_ablate("new", "trik", "mine"), 2, "did you mean 'trick'?");
    expect(run_ablate("new", "trick", "My-Trick"), 2, "lower-case letters, digits and underscores");
    expect(run_ablate("new", "trick", "../mine"), 2, "lower-case letters, digits and underscores");
    expect(run_ablate("new", "trick", "cutout"), 2, "the trick 'cutout' already exists");
    expect(run_ablate("new", "trick"), 2, "NAME");
    strings files = file_list(".");
    assert_int_equal(files.count, 0);
    strings_free(&files);

    write_file("mine/mine.c", "my work");
    expect(run_ablate("new", "trick", "mine"), 2, "./mine already exists");
    char *kept = read_file("mine/mine.c");
    assert_string_equal(kept, "my work");
    free(kept);
}

static void a_missing_file_may_be_a_shipped_experiment(void **state) {
    (void)state;
    expect(run_ablate("check", "experiments/demo.ini"), 0, "baseline");
    expect(run_ablate("check", "demo"), 0, "baseline");
    expect(run_ablate("check", "./demo.ini"), 2, "./demo.ini");
    write_file(
        "demo.ini",
        "[command]\nrun = true {seed} {mine}\nmine = true\n[ablation]\noff = command.mine\n");
    expect(run_ablate("check", "demo.ini"), 0, "no-command.mine");

    expect(run_ablate("paths", "experiments"), 0, "/experiments\n");
    expect(run_ablate("paths", "includes"), 2, "did you mean 'include'?");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(every_kind_builds_and_learns),
        scratch_test(bad_requests_write_nothing),
        scratch_test(a_missing_file_may_be_a_shipped_experiment),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
