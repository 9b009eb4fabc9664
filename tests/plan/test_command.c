/* [command]: words, placeholders and what decides a trial's identity. */
#include "plan/fixture.h"

/* The words for seed 7, separated by '|'. */
static void expect_words(const plan_setting *setting, const char *expected) {
    strings words = plan_command_words(setting, 7, "/out");
    char *joined = strings_join(&words, "|");
    assert_string_equal(joined, expected);
    free(joined);
    strings_free(&words);
}

static void a_value_stays_one_word_and_is_not_read_again(void **state) {
    (void)state;
    plan *made = plan_of("[command]\nrun = prog --note={Note} {seed}-{seed}\n"
                         "note = \"it's {seed} ; $(rm x) 'y\" ; a comment\n");
    expect_words(made->settings, "prog|--note=it's {seed} ; $(rm x) 'y|7-7");
    plan_free(made);
}

static void quotes_and_braces_are_as_in_a_shell_and_in_json(void **state) {
    (void)state;
    plan *made = plan_of("[command]\nrun = sh -c 'echo {\"a\": {seed}} ; ${HOME} # {{print}}' \\\n"
                         "    \"a \\\"b\\\"\" c\\ d '' # a comment\n");
    expect_words(made->settings, "sh|-c|echo {\"a\": 7} ; ${HOME} # {print}|a \"b\"|c d|");
    plan_free(made);
}

static void values_pass_as_written_but_for_truth_values(void **state) {
    (void)state;
    plan *made = plan_of("[command]\nrun = t {a} {b} {c} {d} {e}\n"
                         "a = 1.10\nb = 007\nc = Yes\nd = 'off'\ne = 1\n"
                         "[ablation]\noff = command.c, command.e\n[setting.s]\ncommand.a = 1.1\n");
    expect_names(made, "baseline|no-command.c|no-command.e|s");
    expect_words(&made->settings[0], "t|1.10|007|true|off|1");
    expect_words(&made->settings[1], "t|1.10|007|false|off|1");
    expect_words(&made->settings[2], "t|1.10|007|true|off|0");
    expect_json(json_object_get(made->settings[0].config, "command.a"), "1.1");
    assert_false(json_equal(made->settings[0].definition, made->settings[3].definition));
    plan_free(made);
}

static void limits_and_spacing_do_not_change_the_definition(void **state) {
    (void)state;
    plan *plain = plan_of(COMMAND);
    plan *made = plan_with(
        COMMAND "depends = *.py, \"my data/*\" !out\ntimeout = 2 min\n"
                "[setting.slow]\ncommand.timeout = 1.5h\n[setting.free]\ntimeout = never\n",
        "command.run=train  --seed {seed} --lr '{lr}' --tta {tta}");
    assert_true(json_equal(plain->settings[0].definition, made->settings[0].definition));
    assert_true(plain->settings[0].timeout_s == 24 * 3600);
    assert_true(made->settings[0].timeout_s == 120 && made->settings[1].timeout_s == 5400);
    assert_true(made->settings[2].timeout_s == 0);
    char *depends = strings_join(&made->settings[0].command->depends, "|");
    assert_string_equal(depends, "*.py|my data/*|!out");
    free(depends);
    plan_free(made);
    plan_free(plain);
}

static void a_setting_may_bring_its_own_line_and_keys(void **state) {
    (void)state;
    plan *made =
        plan_of(COMMAND "[setting.s]\ncommand.run = other {seed} {depth}\ncommand.depth = 3\n");
    expect_words(&made->settings[1], "other|7|3");
    plan_free(made);
}

static void a_default_and_the_ends_tell_whether_points_are_whole(void **state) {
    (void)state;
    plan *made = plan_of(COMMAND "[sweep]\ncommand.lr = 1..4 linear 3\n");
    expect_names(made, "command.lr=1|command.lr=2.5|command.lr=4");
    plan_free(made);
    made = plan_of(
        "[command]\nrun = t {n}\nn = 1\n[sweep]\ncommand.n = 1..4 linear 3, 5.0..6 linear 3\n");
    expect_names(made, "command.n=1|command.n=3|command.n=4|command.n=5|command.n=5.5|command.n=6");
    plan_free(made);
}

static void what_cannot_matter_draws_a_warning(void **state) {
    (void)state;
    plan *made = plan_of("[command]\nrun = t\nlr = 1\n[setting.a]\ncommand.lr = 2\n[setting.b]\n");
    char *warnings = strings_join(&made->warnings, "\n");
    assert_contains(warnings, "'run' has no {seed}");
    assert_contains(warnings, "command.lr is varied, but 'run' has no {lr}");
    assert_contains(warnings, "setting 'b' is the same as 'baseline'");
    free(warnings);
    plan_free(made);
}

static void confirming_a_winner_of_the_test_data_draws_a_warning(void **state) {
    (void)state;
    plan *made = plan_of(ON_BASE "[sweep]\ntrain.epochs = 1, 2\n[select]\nconfirm = 2\n");
    assert_int_equal(made->warnings.count, 1);
    assert_contains(made->warnings.items[0], "by = val_accuracy");
    plan_free(made);
}

static void a_list_that_may_be_one_decimal_draws_a_warning(void **state) {
    (void)state;
    plan *made = plan_of(ON_BASE "[sweep]\ntrain.epochs = 7,5\ntrain.batch_size = 10,20\n"
                                 "optimizer.head.lr = 1, 5\n");
    assert_int_equal(made->warnings.count, 1);
    assert_contains(made->warnings.items[0],
                    "a.ini:4: train.epochs: the comma makes two values, 7 and 5");
    plan_free(made);
}

static void truth_values_keep_their_spelling_when_ablated(void **state) {
    (void)state;
    plan *made = plan_of("[command]\nrun = t {a} {b} {c}\na = True\nb = FALSE\nc = 'on'\n"
                         "[ablation]\noff = command.a, command.c\non = command.b\n");
    expect_words(&made->settings[0], "t|True|FALSE|on");
    expect_words(&made->settings[1], "t|False|FALSE|on");
    expect_words(&made->settings[2], "t|True|FALSE|off");
    expect_words(&made->settings[3], "t|True|TRUE|on");
    plan_free(made);
}

static void a_flag_is_present_or_absent(void **state) {
    (void)state;
    plan *made =
        plan_of("[command]\nrun = t {amp?--amp} {!amp?--fp32} {amp?--scale={scale}} a{amp?b} '' "
                "${amp?x} {other?x} {out}/{setting}\namp = yes\nscale = 2\n[ablation]\noff = "
                "command.amp\n");
    expect_words(&made->settings[0], "t|--amp|--scale=2|ab||${amp?x}|{other?x}|/out/baseline");
    expect_words(&made->settings[1], "t|--fp32|a||${amp?x}|{other?x}|/out/no-command.amp");
    plan_free(made);
    made = plan_of("[command]\nrun = t {out} {setting}\nout = mine\nsetting = ours\n");
    expect_words(made->settings, "t|mine|ours");
    plan_free(made);
}

static void what_a_line_cannot_mean_is_refused(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"run = t {ampp?--amp}\namp = 1", "did you mean 'amp'"},
        {"run = t {amp?--bits 16}\namp = 1", "--flag=value"},
        {"run = t {amp?--amp}\namp = half", "takes true or false"},
        {"run = t {a?{a?x}}\na = 1", "cannot hold another"},
        {"run = {a?t}\na = 0", "names no program"},
        {"run = RATE={lr} t\nlr = 1", "write 'env RATE={lr} ...'"},
        {"run = t\nserve = maybe", "takes true or false"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *content = string_printf("[command]\n%s\n", cases[i][0]);
        write_file("a.ini", content);
        process check = run_ablate("check", "a.ini");
        assert_status(check, 2);
        assert_contains(check.err, cases[i][1]);
        process_free(&check);
        free(content);
    }
}

static void unused_keys_and_a_shells_words_draw_a_warning(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"t {seed}\nsmothing = 1", "command.smothing does not reach the program"},
        {"t {seed} | tee log", "gets | as a plain word"},
        {"t {seed} 2>&1", "gets 2>&1 as"},
        {"t {seed} && u", "gets && as"},
        {"t {seed} --data=$DATA", "gets --data=$DATA as"},
        {"t {seed} ~/data", "gets ~/data as"},
        {"t {seed} --data=~/data", "gets --data=~/data as"},
        {"t {seed} ${HOME}/data", "gets ${HOME}/data as"},
        {"t {seed} /scratch/$USER", "gets /scratch/$USER as"},
        {"t {seed}; u", "gets {seed}; as"},
        {"t {seed} '|' '$A' dir=${name} sh -c 'a > b'", NULL},
        {"t {seed} {a}\na = 1\n[setting.s]\ncommand.run = u {seed}", NULL},
        {"t\nserve = true\na = 1", NULL},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *content = string_printf("[command]\nrun = %s\n", cases[i][0]);
        plan *made = plan_of(content);
        assert_int_equal(made->warnings.count, cases[i][1] != NULL);
        if (cases[i][1]) {
            assert_contains(made->warnings.items[0], cases[i][1]);
        }
        plan_free(made);
        free(content);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        PLAN_TEST(a_value_stays_one_word_and_is_not_read_again),
        PLAN_TEST(quotes_and_braces_are_as_in_a_shell_and_in_json),
        PLAN_TEST(values_pass_as_written_but_for_truth_values),
        PLAN_TEST(limits_and_spacing_do_not_change_the_definition),
        PLAN_TEST(a_setting_may_bring_its_own_line_and_keys),
        PLAN_TEST(a_default_and_the_ends_tell_whether_points_are_whole),
        PLAN_TEST(what_cannot_matter_draws_a_warning),
        PLAN_TEST(confirming_a_winner_of_the_test_data_draws_a_warning),
        PLAN_TEST(a_list_that_may_be_one_decimal_draws_a_warning),
        PLAN_TEST(truth_values_keep_their_spelling_when_ablated),
        PLAN_TEST(a_flag_is_present_or_absent),
        PLAN_TEST(what_a_line_cannot_mean_is_refused),
        PLAN_TEST(unused_keys_and_a_shells_words_draw_a_warning),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
