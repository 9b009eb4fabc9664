/* A line that is matched against recent ones must read exactly as Jansson reads it. */
#include "base/memory.h"
#include "store/line.h"

#include <ablate/random.h>

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#include <cmocka.h>

#define LINE "{\"seed\":12,\"name\":\"a b\",\"loss\":-0.25e-3,\"shared\":true,\"\":0}\n"

static void test_damaged_lines_read_as_jansson_reads_them(void **state) {
    (void)state;
    static const char *const pieces[] = {
        "",        "0",     "7",    "-",     "+",      ".",
        "e",       "E",     "x",    "\"",    "\\",     "\\n",
        "\\u0000", ",",     ":",    "{",     "}",      "[]",
        " ",       "\t",    "\n",   "\xff",  "\u00e9", "\x7f",
        "e999",    "e-999", "true", "false", "null",   "99999999999999999999"};
    size_t matched = 0;
    for (uint64_t round = 0; round < 30000; round++) {
        json_auto_t *recent = json_array();
        const json_t *first = record_line_parse(recent, LINE, strlen(LINE));
        const int at = (int)ablate_random_below(round, 0, sizeof LINE - 1);
        char *line = string_printf(
            "%.*s%s%s%s", at, LINE, pieces[ablate_random_below(round, 1, COUNT_OF(pieces))],
            round % 2 ? "" : pieces[ablate_random_below(round, 2, COUNT_OF(pieces))],
            &LINE[at + (int)ablate_random_below(round, 3, 2)]);
        json_auto_t *expected = json_loads(line, 0, NULL);
        const json_t *found = record_line_parse(recent, line, strlen(line));
        if (expected ? !json_equal(found, expected) : found != NULL) {
            fail_msg("%s", line);
        }
        matched += found == first;
        free(line);
    }
    assert_in_range(matched, 1000, 29000);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_damaged_lines_read_as_jansson_reads_them)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
