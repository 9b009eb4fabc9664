/* `ablate check` with the shipped plugins and experiments. */
#include "base/file.h"
#include "plan/fixture.h"

#include <string.h>

#define STUDY                                                                                      \
    "[experiment]\nextends = recipes/airbench94.ini\n[ablation]\noff = tta\n"                      \
    "[setting.50% of a_b]\ntrain.epochs = 4\n"

static void json_has_seeds_and_resolved_settings(void **state) {
    (void)state;
    write_file("a.ini", STUDY);
    assert_int_equal(setenv("ABLATE_DATA", "absent", 1), 0);
    process result = run_ablate("check", "a.ini", "--format", "json", "--seeds", "7..8", "--set",
                                "optimizer.filters.lr=0.12");
    assert_status(result, 0);
    assert_string_equal(result.err, "");
    assert_contains(result.out, "\"optimizer.filters.lr\": 0.12,");
    json_t *whole = json_loads(result.out, 0, NULL);
    expect_json(json_object_get(whole, "seeds"), "[7, 8]");
    const json_t *second = json_array_get(json_object_get(whole, "settings"), 1);
    expect_json(json_object_get(second, "name"), "'no-tta'");
    expect_json(json_object_get(json_object_get(second, "config"), "trick.tta.enabled"), "false");
    json_decref(whole);
    process_free(&result);
}

static void every_format_prints_the_plan(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"--format=text", "3 settings, 2 seeds (0..1): 6 trials from 4 trainings."},
        {"--format=markdown", "| no-tta"},
        {"--format=latex", "50\\% of a\\_b"},
        {"--format=csv", "no-tta,2,baseline,trick.tta.enabled=false"},
        {"--setting=no-tta", "optimizer.head.schedule.until"},
    };
    write_file("a.ini", STUDY);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        process result = run_ablate("check", "a.ini", "--seeds=2", cases[i][0]);
        assert_status(result, 0);
        assert_contains(result.out, cases[i][1]);
        process_free(&result);
    }
}

static void a_parent_beside_the_file_comes_before_a_shipped_one(void **state) {
    (void)state;
    write_file("study/a.ini", "[experiment]\nextends = recipes/airbench94.ini\n");
    write_file("study/recipes/airbench94.ini", COMMAND);
    process result = run_ablate("check", "study/a.ini", "--setting", "baseline");
    assert_status(result, 0);
    assert_contains(result.out, "command.lr");
    process_free(&result);
}

static void bad_input_exits_with_2_and_prints_no_plan(void **state) {
    (void)state;
    write_file("a.ini", STUDY "trick.flip.mode = \x1b[2J\n");
    process result = run_ablate("check", "a.ini");
    assert_status(result, 2);
    assert_string_equal(result.out, "");
    assert_contains(result.err, "a.ini:7: ");
    assert_lacks(result.err, "\x1b");
    process_free(&result);
}

static void expect_valid(const char *path) {
    process result = run_ablate("check", path);
    assert_status(result, 0);
    assert_string_equal(result.err, "");
    process_free(&result);
}

static void the_shipped_experiments_are_valid(void **state) {
    (void)state;
    static const char *const folders[] = {ABLATE_SOURCE_DIR "/experiments",
                                          ABLATE_SOURCE_DIR "/experiments/recipes"};
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        strings names = file_list(folders[i]);
        assert_true(names.count >= 2);
        for (size_t n = 0; n < names.count; n++) {
            char *path = path_join(folders[i], names.items[n]);
            if (string_ends_with(path, ".ini")) {
                expect_valid(path);
            }
            free(path);
        }
        strings_free(&names);
    }
}

/* An example without a data set, a parent or a command is a part to add to a recipe. */
static void the_manual_s_examples_are_valid(void **state) {
    (void)state;
    static const char fence[] = "```ini\n";
    char *manual = read_file(ABLATE_SOURCE_DIR "/docs/experiments.md");
    size_t count = 0;
    for (const char *at = strstr(manual, fence); at; at = strstr(at, fence), count++) {
        at += strlen(fence);
        char *example = string_slice(at, strcspn(at, "`"));
        const bool whole = strstr(example, "[experiment]\nextends") ||
                           strstr(example, "[dataset]\nname") || strstr(example, "[command]");
        char *content = string_printf(
            "%s%s", whole ? "" : "[experiment]\nextends = recipes/airbench94.ini\n", example);
        write_file("example.ini", content);
        expect_valid("example.ini");
        free(content);
        free(example);
    }
    assert_true(count >= 5);
    free(manual);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(json_has_seeds_and_resolved_settings),
        scratch_test(every_format_prints_the_plan),
        scratch_test(a_parent_beside_the_file_comes_before_a_shipped_one),
        scratch_test(bad_input_exits_with_2_and_prints_no_plan),
        scratch_test(the_shipped_experiments_are_valid),
        scratch_test(the_manual_s_examples_are_valid),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
