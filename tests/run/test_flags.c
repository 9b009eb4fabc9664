#include "cli/flags.h"
#include "run/fixture.h"

#include <string.h>

typedef struct sample {
    bool quiet;
    const char *out;
    cli_words sets;
    int64_t jobs;
    double budget;
    int colour;
} sample;

static const ablate_option flags[] = {
    {CLI_FLAG("quiet", sample, quiet, SWITCH)},
    {CLI_FLAG("out", sample, out, TEXT)},
    {CLI_FLAG("set", sample, sets, WORDS)},
    {CLI_FLAG("jobs N", sample, jobs, INT), .preset = "2", .min = 1, .max = 9},
    {CLI_FLAG("budget", sample, budget, REAL)},
    {CLI_FLAG("colour", sample, colour, CHOICE),
     .choices = (const char *const[]){"red", "blue", 0}},
    {0},
};

static const cli_command command = {.name = "try",
                                    .operands = "FILE [FILE]",
                                    .min_operands = 1,
                                    .max_operands = 2,
                                    .flags = flags,
                                    .options_size = sizeof(sample)};

static void flags_and_operands_mix(void **state) {
    (void)state;
    const char *words[] = {"--set", "a=1",      "one",  "--set=b=2", "--quiet", "--budget",
                           "-0.5",  "--colour", "BLUE", "--",        "--help"};
    cli_parsed parsed;
    ablate_error error;
    assert_int_equal(cli_parse(&parsed, &command, (cli_words){words, COUNT_OF(words)}, &error),
                     ABLATE_OK);
    const sample *got = parsed.options;
    assert_true(got->quiet && !got->out && got->jobs == 2 && got->budget == -0.5);
    assert_true(got->colour == 1 && got->sets.count == 2 && parsed.operands.count == 2);
    assert_string_equal(got->sets.items[1], "b=2");
    assert_string_equal(parsed.operands.items[1], "--help");
    cli_parsed_free(&parsed, &command);
}

static void each_mistake_is_named(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"", "try needs FILE"},
        {"a b c", "'c' is one word too many"},
        {"a --job=2", "no flag '--job'; did you mean '--jobs'?"},
        {"a -jobs 2", "did you mean '--jobs'?"},
        {"a --jobs", "--jobs needs a value"},
        {"a --out --quiet", "--out needs a value"},
        {"a --out=", "--out needs a value"},
        {"a --jobs 2x", "--jobs takes a whole number from 1 to 9, not '2x'"},
        {"a --jobs 10", "from 1 to 9"},
        {"a --jobs 1 --jobs 2", "given twice"},
        {"a --budget 0,5", "decimals use a point"},
        {"a --colour green", "red or blue"},
        {"a --quiet=no", "takes no value"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        strings words = string_split(cases[i][0], " ");
        cli_parsed parsed;
        ablate_error error;
        assert_int_equal(cli_parse(&parsed, &command,
                                   (cli_words){(const char **)words.items, words.count}, &error),
                         ABLATE_BAD_INPUT);
        assert_contains(error.message, cases[i][1]);
        cli_parsed_free(&parsed, &command);
        strings_free(&words);
    }
}

static void every_command_has_help_with_an_example(void **state) {
    (void)state;
    const char *overview = expect_ablate(0, "--help")->out;
    assert_lacks(overview, "worker");
    const char *list = strstr(overview, "Commands:\n") + strlen("Commands:\n");
    char *section = string_slice(list, (size_t)(strstr(list, "\n\n") - list));
    strings lines = string_split(section, "\n");
    assert_true(lines.count >= 6);
    for (size_t i = 0; i < lines.count; i++) {
        char *name = lines.items[i];
        name[strcspn(name, " ")] = '\0';
        char *use = string_printf("  ablate %s", name);
        assert_contains(strstr(expect_ablate(0, name, "--help")->out, "Example"), use);
        free(use);
    }
    strings_free(&lines);
    free(section);
}

static void the_program_names_itself_and_its_commands(void **state) {
    (void)state;
    assert_contains(expect_ablate(0, "--version")->out, "ablate ");
    assert_contains(expect_ablate(0, "help", "run")->out, "--retry-failed");
    assert_contains(expect_ablate(2, "rn")->err, "did you mean 'run'?");
    assert_contains(expect_ablate(2, "\x1b[2J")->err, "\\x1b[2J");
    assert_contains(expect_ablate(2, NULL)->err, "Usage");
    const char *const full[] = {"sh", "-c", "exec \"$0\" --help >/dev/full", ABLATE_PROGRAM, NULL};
    assert_contains(expect_end(1, process_start(full))->err, "cannot write the output");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(flags_and_operands_mix),
        cmocka_unit_test(each_mistake_is_named),
        cmocka_unit_test(every_command_has_help_with_an_example),
        cmocka_unit_test(the_program_names_itself_and_its_commands),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
