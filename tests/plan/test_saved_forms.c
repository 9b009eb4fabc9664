/* A file as people save it gives the clean file's plan. */
#include "plan/fixture.h"

#include <locale.h>
#include <string.h>

static const char CLEAN[] = "[experiment]\n"
                            "extends = base.ini\n"
                            "seeds = 4, 6\n"
                            "[model]\n"
                            "widths = 2 3\n"
                            "bias = false\n"
                            "[optimizer.head]\n"
                            "name = fancy\n"
                            "schedule.warmup = 1.5 epochs\n"
                            "[trick.slow]\n"
                            "[ablation]\n"
                            "off = views, slow\n"
                            "[setting.random]\n"
                            "trick.flip.mode = random\n"
                            "[sweep]\n"
                            "train.epochs = 0.5, 1..2\n";

/* Compares a.ini, as it is now, with the clean file. */
static void expect_clean_plan(void) {
    ablate_error error;
    plan *saved = try_plan("", &error);
    assert_string_equal(saved ? "" : error.message, "");
    plan *clean = plan_of(CLEAN);
    json_t *actual = plan_to_json(saved);
    json_t *expected = plan_to_json(clean);
    assert_true(json_equal(actual, expected));
    json_decref(expected);
    json_decref(actual);
    plan_free(clean);
    plan_free(saved);
}

static void expect_same_after_replacing(const char *part, const char *replacement) {
    text content = {0};
    const char *rest = CLEAN;
    assert_contains(rest, part);
    for (const char *at = strstr(rest, part); at; at = strstr(rest, part)) {
        text_printf(&content, "%.*s%s", (int)(at - rest), rest, replacement);
        rest = at + strlen(part);
    }
    text_add(&content, rest);
    write_file("a.ini", content.data);
    text_free(&content);
    expect_clean_plan();
}

static void spacing_case_quotes_and_comments(void **state) {
    (void)state;
    static const char *const edits[][2] = {
        {"\n", "\r\n"},
        {"\n", "\r"},
        {"\n", "\n\n    "},
        {"\n", " \t\n\t"},
        {" ", "\u00a0"},
        {"\n", " ; it's a note\n"},
        {"\n", "\t# seeds = 9 \\\n"},
        {"\n", "\n  ; caf\xe9 = 1\n#[x]\n"},
        {" = ", "="},
        {" = ", "\t=\t"},
        {" = ", ": "},
        {", ", " , "},
        {", ", ", \\\n    "},
        {"[", "[ "},
        {"]", " ]"},
        {"[experiment]", "\xef\xbb\xbf[EXPERIMENT]"},
        {"[trick.slow]", "[Trick.Slow]"},
        {"[trick.slow]", "[trick]\nslow = ON"},
        {"[setting.", "[SETTING."},
        {"name = fancy", "NAME = Fancy"},
        {"mode = random", "Mode = 'RANDOM'"},
        {"1.5 epochs", "“1.50 Epochs”"},
        {"base.ini", "\"base.ini\" ; \"quoted\""},
        {"2 3", "\"2, 3\""},
        {"false", "No"},
        {"false", "off"},
        {"false", "0"},
        {"views, slow", "\"Views, slow\""},
        {"views, slow", "'views' \"trick.slow\","},
        {"0.5, 1..2", "\".5, 1..2\""},
        {"0.5, 1..2", "\"5e-1\", 1.0, +2"},
        {"1..2\n", "1..2"},
    };
    for (size_t i = 0; i < COUNT_OF(edits); i++) {
        expect_same_after_replacing(edits[i][0], edits[i][1]);
    }
}

static void utf16_in_either_order_with_or_without_a_mark(void **state) {
    (void)state;
    for (size_t form = 0; form < 4; form++) {
        const bool big_endian = form % 2;
        text content = {0};
        if (form / 2) {
            text_add(&content, big_endian ? "\xfe\xff" : "\xff\xfe");
        }
        for (const char *at = CLEAN; *at; at++) {
            const char padded[] = {0, *at, 0};
            text_add_bytes(&content, padded + !big_endian, 2);
        }
        write_bytes("a.ini", content.data, content.length);
        text_free(&content);
        expect_clean_plan();
    }
}

static void long_lines_are_neither_cut_nor_split(void **state) {
    (void)state;
    for (int width = 190; width < 210; width++) {
        char *comment = string_printf("\n;%*sseeds = 1\n[model]", width, "x");
        expect_same_after_replacing("\n[model]", comment);
        free(comment);
    }
    char *gap = string_printf(",%100000s", "");
    expect_same_after_replacing(",", gap);
    free(gap);
    gap = string_printf("%1000s", "= ");
    expect_same_after_replacing("= ", gap);
    free(gap);

    char *content =
        string_printf(ON_BASE "[setting.%0100d]\n;%5000s\n[setting.%0100d]\nx = 1\n", 1, "long", 2);
    expect_refusal(content, "", "a.ini:6: unknown key 'x'");
    free(content);
}

/* A plugin's library may set the locale. */
static void a_decimal_comma_in_the_locale_changes_nothing(void **state) {
    write_file("comma", "LC_NUMERIC\ndecimal_point \"<U002C>\"\nthousands_sep \"\"\n"
                        "grouping -1\nEND LC_NUMERIC\n");
    process made =
        process_run((const char *const[]){"localedef", "-c", "-i", "comma", "./xx", NULL});
    process_free(&made);
    assert_int_equal(setenv("LOCPATH", *state, 1), 0);
    if (!setlocale(LC_NUMERIC, "xx")) {
        skip();
    }
    assert_string_equal(localeconv()->decimal_point, ",");
    plan *planned = plan_of(ON_BASE "[sweep]\ntrain.epochs = 0.5..1 step 0.25\n");
    assert_non_null(setlocale(LC_NUMERIC, "C"));
    expect_names(planned, "train.epochs=0.5|train.epochs=0.75|train.epochs=1");
    plan_free(planned);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        PLAN_TEST(spacing_case_quotes_and_comments),
        PLAN_TEST(utf16_in_either_order_with_or_without_a_mark),
        PLAN_TEST(long_lines_are_neither_cut_nor_split),
        PLAN_TEST(a_decimal_comma_in_the_locale_changes_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
