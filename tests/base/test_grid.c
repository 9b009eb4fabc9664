#include <jansson.h>
#include <stdlib.h>

#include "base/escape.h"
#include "base/file.h"
#include "base/grid.h"
#include "base/text.h"
#include "support/support.h"

static void assert_printed(grid_format format, const char *expected) {
    grid *table = grid_new("A & B");
    grid_column(table, "name", GRID_LEFT);
    grid_column(table, "value_s", GRID_RIGHT);
    grid_name(table, "\u8868|\x1b");
    grid_number(table, -0.125, "%.1f", -0.125);
    grid_emphasize(table);
    grid_text(table, "=a,b");
    grid_blank(table);
    grid_note(table, "%d%% sure", 95);

    char *printed = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&printed, &size);
    grid_print(out, table, format);
    assert_int_equal(fclose(out), 0);
    if (format == GRID_JSON) {
        json_t *parsed = json_loads(printed, 0, NULL);
        free(printed);
        printed = json_dumps(parsed, JSON_COMPACT);
        json_decref(parsed);
    }
    assert_string_equal(printed, expected);
    free(printed);
    grid_free(table);
}

static void text_aligns_wide_characters_and_shows_controls(void **state) {
    (void)state;
    assert_printed(GRID_TEXT, "A & B\n\n"
                              "name     value_s\n"
                              "-------  -------\n"
                              "\u8868|\\x1b     -0.1\n"
                              "=a,b\n\n"
                              "95% sure\n");
}

static void markdown_is_a_pipe_table(void **state) {
    (void)state;
    assert_printed(GRID_MARKDOWN, "**A \\& B**\n\n"
                                  "| name      |  value_s |\n"
                                  "| :-------- | -------: |\n"
                                  "| \u8868\\|\\\\x1b | **-0.1** |\n"
                                  "| =a,b      |          |\n\n"
                                  "- 95% sure\n");
}

static void latex_is_a_booktabs_table(void **state) {
    (void)state;
    assert_printed(GRID_LATEX,
                   "% Needs \\usepackage{booktabs}; with graphicx, a wide table shrinks to fit.\n"
                   "\\begin{table}\n\\centering\\small\n\\caption{A \\& B}\n"
                   "\\providecommand{\\resizebox}[3]{#3}\n"
                   "\\resizebox{\\ifdim\\width>\\linewidth\\linewidth\\else\\width\\fi}{!}{%\n"
                   "\\begin{tabular}{lr}\n\\toprule\n"
                   "name                            &        value\\_s \\\\\n"
                   "\\midrule\n"
                   "\u8868\\textbar{}\\textbackslash{}x1b & \\textbf{$-$0.1} \\\\\n"
                   "=a,b                            &                 \\\\\n"
                   "\\bottomrule\n\\end{tabular}}\n"
                   "\\par\\smallskip\\footnotesize\\raggedright\n"
                   "95\\% sure\\par\n\\end{table}\n");
}

static void csv_and_json_have_the_full_values(void **state) {
    (void)state;
    assert_printed(GRID_CSV, "name,value_s\n\u8868|\\x1b,-0.125\n\"'=a,b\",\n");
    assert_printed(GRID_JSON, "{\"title\":\"A & B\",\"rows\":["
                              "{\"name\":\"\u8868|\\u001B\",\"value_s\":-0.125},"
                              "{\"name\":\"=a,b\",\"value_s\":null}],\"notes\":[\"95% sure\"]}");
}

static void assert_escaped(char *(*escape)(const char *), const char *name, const char *expected) {
    char *escaped = escape(name);
    assert_string_equal(escaped, expected);
    free(escaped);
}

static void markup_in_names_stays_text(void **state) {
    (void)state;
    assert_escaped(escape_markdown, "_a_ *b* `c` $d$ ~e~",
                   "\\_a\\_ \\*b\\* \\`c\\` \\$d\\$ \\~e\\~");
    assert_escaped(escape_markdown, "<b>[1](x)", "&lt;b\\>[1\\](x)");
    assert_escaped(escape_markdown, "<0.001 [-1, +2]", "<0.001 [-1, +2]");
    assert_escaped(escape_latex, "\\input{a}#$%^",
                   "\\textbackslash{}input\\{a\\}\\#\\$\\%\\textasciicircum{}");
    assert_escaped(escape_latex, "[a]--b-1", "{[}a{]}-{}-b-1");
    assert_escaped(escape_latex, "β₂≤1 é", "$\\beta$$_2$$\\le$1 é");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(text_aligns_wide_characters_and_shows_controls),
        cmocka_unit_test(markdown_is_a_pipe_table),
        cmocka_unit_test(latex_is_a_booktabs_table),
        cmocka_unit_test(csv_and_json_have_the_full_values),
        cmocka_unit_test(markup_in_names_stays_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
