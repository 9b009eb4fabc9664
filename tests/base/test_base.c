#include "base/decode.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/memory.h"
#include "base/number.h"
#include "base/suggest.h"
#include "base/terminal.h"
#include "support/support.h"

#include <ablate/random.h>
#include <math.h>
#include <string.h>

/* Takes `actual`. */
static void expect_text(char *actual, const char *expected) {
    assert_string_equal(actual, expected);
    free(actual);
}

static void arrays_and_lists_grow(void **state) {
    (void)state;
    int *numbers = NULL;
    size_t count = 0;
    strings list = {0};
    for (int i = 0; i < 100; i++) {
        *ARRAY_PUSH(numbers, count) += i;
        strings_adopt(&list, string_printf("%d", i));
        assert_null(list.items[list.count]);
    }
    for (int i = 0; i < 100; i++) {
        assert_int_equal(numbers[i], i);
    }
    assert_true(strings_contain(&list, "99"));
    free(numbers);
    strings_free(&list);
}

static void splitting_trims_and_skips_empty_parts(void **state) {
    (void)state;
    strings parts = string_split(" b c ,, \u00a0à\u00a0;a\t,", ",;");
    strings_sort(&parts);
    expect_text(strings_join(&parts, "|"), "a|b c|à");
    strings_free(&parts);
}

static void numbers_are_parsed_strictly(void **state) {
    (void)state;
    static const char *const bad[] = {"",    " 1", "1 ",   "0,24",  "0x10", "nan",
                                      "inf", "1e", "1..2", "1e999", "--1",  "."};
    double real = 0;
    int64_t whole = 0;
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        assert_false(number_parse_real(bad[i], &real));
        assert_false(number_parse_int(bad[i], &whole));
    }
    assert_false(number_parse_int("9223372036854775808", &whole));
    assert_true(number_parse_int("-9223372036854775808", &whole) && whole == INT64_MIN);
    assert_true(number_parse_real("+.5E1", &real) && real == 5);
    assert_string_equal(number_parse_start("3epochs", &real), "epochs");
    assert_true(real == 3);
}

static void printed_numbers_are_short_and_read_back(void **state) {
    (void)state;
    assert_string_equal(number_print(0.24).string, "0.24");
    assert_string_equal(number_print(2000).string, "2000");
    assert_string_equal(number_print(0.1 + 0.2).string, "0.30000000000000004");
    for (uint64_t i = 0; i < 2000; i++) {
        const uint64_t bits = ablate_random_bits(1, i);
        double value = 0;
        double read_back = 0;
        memcpy(&value, &bits, sizeof value);
        assert_int_equal(number_parse_real(number_print(value).string, &read_back),
                         isfinite(value) != 0);
        assert_true(!isfinite(value) || read_back == value);
    }
    for (uint64_t i = 0; i < 20000; i++) {
        const double value = ldexp((double)ablate_random_bits(2, i), (int)(i % 100) - 110);
        int digits = 15;
        while (number_round(value, digits) != value) {
            digits++;
        }
        expect_text(string_printf("%.*g", digits, value), number_print(value).string);
    }
}

static void the_nearest_name_is_offered(void **state) {
    (void)state;
    strings names = string_split("lr momentum label_smoothing tta", " ");
    assert_string_equal(suggest_nearest("MOMNETUM", &names), "momentum");
    assert_string_equal(suggest_nearest("smoothing", &names), "label_smoothing");
    expect_text(suggest_hint("lrr", &names), "; did you mean 'lr'?");
    expect_text(suggest_hint("dropout", &names),
                "; choose from lr, momentum, label_smoothing, tta");
    strings_free(&names);
}

static ablate_status decode(text *content, const char *bytes, size_t count) {
    ablate_error error;
    text_clear(content);
    text_add_bytes(content, bytes, count);
    return decode_text(content, "file", &error);
}

static void saved_text_becomes_plain_utf8(void **state) {
    (void)state;
    static const struct {
        const char *bytes;
        size_t count;
    } forms[] = {
        {"a\xc3\xa9\n", 4},
        {"\xef\xbb\xbf\x61\xc3\xa9\r\n", 8},
        {"a\xe9\r", 3},
        {"\xff\xfe\x61\0\xe9\0\r\0\n\0", 10},
        {"\xfe\xff\0a\0\xe9\0\n", 8},
        {"a\0\xe9\0\n\0", 6},
        {"\0a\0\xe9\0\n", 6},
    };
    text content = {0};
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        assert_int_equal(decode(&content, forms[i].bytes, forms[i].count), ABLATE_OK);
        assert_string_equal(content.data, "aé\n");
        assert_int_equal(content.length, 4);
    }
    assert_int_equal(decode(&content, "abc\0d", 5), ABLATE_BAD_INPUT);
    assert_int_equal(decode(&content, "\xff\xfe\x61\0\x62", 5), ABLATE_BAD_INPUT);
    assert_int_equal(decode(&content, "\xff\xfe\0\0a\0\0\0", 8), ABLATE_BAD_INPUT);
    assert_int_equal(decode(&content, "\xef\xbb\xbf\xc0\x80", 5), ABLATE_BAD_INPUT);
    text_free(&content);
}

static void text_cannot_steer_a_terminal(void **state) {
    (void)state;
    expect_text(terminal_safe("é\x1b[2J\n\xc2\x9b\xff"), "é\\x1b[2J\\x0a\\u009b\\xff");
    assert_int_equal(terminal_width("a±学e\u0301"), 5);
}

static void files_are_read_within_a_limit(void **state) {
    (void)state;
    text content = {0};
    ablate_error error;
    write_file("folder/five", "12345");
    assert_int_equal(file_read(&content, "folder/five", 4, &error), ABLATE_BAD_INPUT);
    assert_contains(error.message, "folder/five: the file is over the limit of 4 bytes");
    assert_int_equal(file_read(&content, "/dev/zero", 1U << 20U, &error), ABLATE_BAD_INPUT);
    assert_contains(error.message, "limit of 1 MiB");
    assert_int_equal(file_read(&content, "folder", 9, &error), ABLATE_BAD_INPUT);
    assert_contains(error.message, "is a folder");
    assert_int_equal(file_read(&content, "folder/five", 5, &error), ABLATE_OK);
    expect_text(text_take(&content), "12345");
}

static void paths_are_taken_apart(void **state) {
    (void)state;
    expect_text(path_join("a/", "b"), "a/b");
    expect_text(path_join("a", "/b"), "/b");
    expect_text(path_folder("/b"), "/");
    expect_text(path_folder("b"), ".");
    expect_text(path_stem("a.d/lr-0.1.ini"), "lr-0.1");
}

static void a_file_hashes_as_its_bytes(void **state) {
    (void)state;
    assert_string_equal(hash_bytes("", 0).hex, "99aa06d3014798d86001c324468d497f");
    char *long_text = string_printf("%200000d", 7);
    hash of_file;
    ablate_error error;
    write_file("long", long_text);
    assert_int_equal(hash_file(&of_file, "long", &error), ABLATE_OK);
    assert_string_equal(of_file.hex, hash_bytes(long_text, strlen(long_text)).hex);
    assert_int_equal(hash_file(&of_file, ".", &error), ABLATE_BAD_INPUT);
    free(long_text);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(arrays_and_lists_grow),
        cmocka_unit_test(splitting_trims_and_skips_empty_parts),
        cmocka_unit_test(numbers_are_parsed_strictly),
        cmocka_unit_test(printed_numbers_are_short_and_read_back),
        cmocka_unit_test(the_nearest_name_is_offered),
        cmocka_unit_test(saved_text_becomes_plain_utf8),
        cmocka_unit_test(text_cannot_steer_a_terminal),
        scratch_test(files_are_read_within_a_limit),
        cmocka_unit_test(paths_are_taken_apart),
        scratch_test(a_file_hashes_as_its_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
