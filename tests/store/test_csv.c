#include "base/csv.h"
#include "base/memory.h"
#include "stats/near.h"
#include "store/csv_number.h"
#include "store/import.h"

/* A column's fault counts as a refusal, as it does for a table of that column. */
static ablate_status read_csv(records_store *store, const char *content, const char *name,
                              char decimal_mark, ablate_error *error) {
import reader = {decimal_mark };
    ablate_status status = import_csv(&reader, store, content, name, error);
    const json_t *fault = json_object_iter_value(json_object_iter(reader.faults));
    if (!status && fault) {
        status = ablate_fail(error, ABLATE_BAD_INPUT, "%s", json_string_value(fault));
    }
    import_free(&reader);
    return status;
}

static records_store *trials_of(const char *content, char decimal_mark) {
    records_store *store = records_store_new();
    ablate_error error;
    if (read_csv(store, content, "a.csv", decimal_mark, &error)) {
        fail_msg("%s\nin:\n%s", error.message, content);
    }
    return store;
}

static void files_as_people_save_them_give_the_same_trials(void **state) {
    (void)state;
    static const char *const files[] = {
        "setting,seed,top_1\na,0,94.125\nb c,1,1200.5\n",
        "setting;seed;top_1\na;0;94,125\nb c;1;1200,5",
        "sep=;\nsetting;seed;top_1\na;0;94,125\nb c;1;1.200,5\n",
        "setting\tseed\ttop_1\na\t0\t94,125\nb\u00a0c\t1\t1\u202f200,5\n",
        "Table 1, by x\nsetting\n,,\nsetting,seed,top_1\n\na,0,94.125\n,,\nb c,1,1200.5\n",
        "\"Setting\",\"SEED\",\"Top 1\"\n\"a\",\"0\",\"94.125\"\n\"b c\",\"1\",\"1,200.5\"\n",
        "setting,seed,top_1\na,0,\"94,125\"\nb c,1,\"1200,5\"\n",
        "  setting , seed ,\ttop_1 \n  a , 0 , 94.125% \n  \"b c\" , 1 , 1.2005e3\n",
        "# setting,note\nsetting,seed,top_1\n; it's \"odd\na,0,94.125\n# a, b, c\nb c,1,1200.5\n",
        ",setting,seed,top_1,\n0,a,0.0,94.125,\n1,b c,1.0,1200.5,\n",
        "top_1,remark,seed,setting\n94.125,\"two\nlines\",0,a\n1200.5,,1,b c\n",
        "setting,seed,top_1\na,0,94.125\nsetting,seed,top_1\na,0,94.125\nb c,1,1200.5\n",
        "setting,seed,status,top_1\na,0,crashed,\na,0,OK,94.125\nb c,1,,1200.5\n",
        "```csv\nsetting,seed,top_1\na,0,94.125\nb c,1,1200.5\n```\n",
    };
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        records_store *store = trials_of(files[i], 0);
        const trial_record *a = records_find(store, CSV_IDENTITY "a", 0);
        const trial_record *b = records_find(store, CSV_IDENTITY "b c", 1);
        if (records_count(store) != 2 || !a || !b || a->metric_count != 1 ||
            trial_metric_value(a, "top_1") != 94.125 || trial_metric_value(b, "top_1") != 1200.5) {
            fail_msg("misread:\n%s", files[i]);
        }
        records_store_free(store);
    }
}

static void doubtful_files_get_a_message_with_line_and_cause(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"", "a.csv: no header with a column 'setting'"},
        {"name,x\na,1\n", "a.csv: no header with a column 'setting'"},
        {"setting,x,x\n", "a.csv:1: two columns are named 'x'"},
        {"setting,seed,Seed\n", "a.csv:1: two columns are named 'seed'"},
        {"setting,x\na,94,1\n", "a.csv:2: the header has 2 columns, and this row has 3; a decimal"},
        {"setting,seed,x\na,1\n", "a.csv:2: the header has 3 columns, and this row has 2"},
        {"setting,x\n\"a\nb\",1\n,2\n", "a.csv:4: the setting is empty"},
        {"setting,x\na,1\n\"b,2\n", "a.csv:3: a quote is never closed"},
        {"setting,x\na,1\nb,9O\n", "a.csv:3: x is '9O', which is not a number"},
        {"setting,x\na,1 s\n", "a.csv: no column holds a metric"},
        {"setting,x\na,\"1,234\"\n", "a.csv:2: x is '1,234', which may have decimals or thousands"},
        {"setting;x\na;1,5\nb;1.5\nc;1.234\n", "a.csv:4: x is '1.234', which may have decimals"},
        {"setting,seed,x\na,0,1\na,0,2\n",
         "a.csv:3: a second, different result for 'a' with seed 0"},
        {"setting,seed,x\na,1.5,1\n", "a.csv:2: the seed is '1.5'"},
        {"setting,seed,x\na,,1\n", "a.csv:2: the seed is ''"},
        {"setting,status,x\na,done,1\n", "a.csv:2: the status is 'done'; choose from ok,"},
        {"setting,x\n#a,1\n", "a.csv:2: is '#a' a comment or a trial?"},
        {"setting,x\na,1\na,2\nTotal,3\n\n", "a.csv:4: the last row looks like a summary"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        records_store *store = records_store_new();
        ablate_error error = {""};
        const ablate_status status = read_csv(store, cases[i][0], "a.csv", 0, &error);
        assert_contains(error.message, cases[i][1]);
        assert_int_equal(status, ABLATE_BAD_INPUT);
        records_store_free(store);
    }
}

static void refuses_too_many_columns(void **state) {
    (void)state;
    text header = {0};
    for (int i = 0; i < CSV_MAX_COLUMNS; i++) {
        text_printf(&header, "m%d,", i);
    }
    text_add(&header, "setting\n");
    records_store *store = records_store_new();
    ablate_error error;
    assert_int_equal(read_csv(store, header.data, "a.csv", 0, &error), ABLATE_BAD_INPUT);
    assert_contains(error.message, "over 1000 columns");
    records_store_free(store);
    text_free(&header);
}

static void the_decimal_mark_decides_only_ambiguous_numbers(void **state) {
    (void)state;
    assert_int_equal(csv_number_read("1,234", 0).kind, CSV_AMBIGUOUS);
    assert_near(csv_number_read("1,234", ',').value, 1.234, 0);
    assert_near(csv_number_read("1,234", '.').value, 1234, 0);
    assert_near(csv_number_read("0,234", '.').value, 0.234, 0);
    assert_near(csv_number_read("1,234,567", ',').value, 1234567, 0);
    assert_near(csv_number_read("\u22121,5e-3", '.').value, -0.0015, 0);
    assert_int_equal(csv_number_read("1,23,4", ',').kind, CSV_NOT_NUMBER);
    assert_int_equal(csv_number_read("1.2.2024", '.').kind, CSV_NOT_NUMBER);
    assert_int_equal(csv_number_read("N/A", '.').kind, CSV_MISSING);
    assert_true(isnan(csv_number_read("-Inf", '.').value));

    records_store *store = trials_of("setting,x\na,\"1,234\"\n", ',');
    assert_near(trial_metric_value(records_at(store, 0), "x"), 1.234, 0);
    records_store_free(store);
}

static void rows_without_seeds_are_distinct_but_a_file_counts_once(void **state) {
    (void)state;
    const char *content = "setting,x\na,1\na,1\n";
    records_store *store = trials_of(content, 0);
    ablate_error error;
    assert_int_equal(read_csv(store, content, "again.csv", 0, &error), ABLATE_OK);
    assert_int_equal(records_count(store), 2);
    assert_int_equal(read_csv(store, "setting,x\na,2\n", "b.csv", 0, &error), ABLATE_OK);
    assert_int_equal(records_count(store), 3);
    records_store_free(store);
}

static void names_stay_text_and_come_back(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"no-tta", "no-tta"}, {"=1+1", "'=1+1"},  {"@a", "'@a"},
        {"-x", "'-x"},        {"+x", "'+x"},      {"1e-3", "'1e-3"},
        {"3/4", "'3/4"},      {"'=x", "''=x"},    {"'tis", "'tis"},
        {"#1", "\"#1\""},     {"a;b", "\"a;b\""}, {"a,\"b\"\nc", "\"a,\"\"b\"\"\nc\""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *cell = NULL;
        size_t size = 0;
        FILE *out = open_memstream(&cell, &size);
        csv_write_name(out, cases[i][0]);
        assert_int_equal(fclose(out), 0);
        assert_string_equal(cell, cases[i][1]);

        char *content = string_printf("setting,x\n%s,1\n", cell);
        records_store *store = trials_of(content, 0);
        assert_string_equal(records_at(store, 0)->setting, cases[i][0]);
        records_store_free(store);
        free(content);
        free(cell);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(files_as_people_save_them_give_the_same_trials),
        cmocka_unit_test(doubtful_files_get_a_message_with_line_and_cause),
        cmocka_unit_test(refuses_too_many_columns),
        cmocka_unit_test(the_decimal_mark_decides_only_ambiguous_numbers),
        cmocka_unit_test(rows_without_seeds_are_distinct_but_a_file_counts_once),
        cmocka_unit_test(names_stay_text_and_come_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
