/* `ablate bench`, and the counts behind its rates. */
#include "base/memory.h"
#include "bench/cases.h"
#include "support/support.h"

#include <jansson.h>
#include <string.h>

static void useful_work_leaves_out_padding_and_dropped_outputs(void **state) {
    (void)state;
    /* Taps along one axis, counted by hand for sides 31, 15, 15, 7, 7 and 3. */
    static const double taps[] = {89, 43, 41, 19, 17, 7};
    static const double channel_pairs[] = {24 * 64, 64 * 64, 64 * 256, 65536, 65536, 65536};
    double one_pass = 0;
    for (size_t i = 0; i < COUNT_OF(taps); i++) {
        one_pass += 2 * 2000 * taps[i] * taps[i] * channel_pairs[i];
    }
    op_cases step = {0};
    op_cases_add_step(&step, &(network_shape){2000, 32, 3, {64, 256, 256}});
    double flop = 0;
    for (size_t i = 0; i < step.count; i++) {
        flop += op_case_useful_flop(&step.items[i]);
    }
    free(step.items);
    assert_true(flop == 3 * one_pass);
}

static void every_op_of_the_step_is_timed(void **state) {
    (void)state;
    process ended = run_ablate("bench", "--device", "cpu", "--batch", "3", "--side", "9",
                               "--widths", "8,5", "--repeats", "1", "--format", "json");
    assert_status(ended, 0);
    json_t *table = json_loads(ended.out, 0, NULL);
    const json_t *rows = json_object_get(table, "rows");
    size_t ops = 0;
    double shares = 0;
    for (; ops < json_array_size(rows); ops++) {
        const json_t *row = json_array_get(rows, ops);
        if (strcmp(json_string_value(json_object_get(row, "op")), "one by one") == 0) {
            break;
        }
        assert_true(json_number_value(json_object_get(row, "microseconds")) > 0);
        shares += json_number_value(json_object_get(row, "share"));
    }
    assert_int_equal(ops, 5 * 3 + 3 + 7); /* layers; the first; stem, loss, head, optimizer */
    assert_true(shares > 99.999 && shares < 100.001);
    assert_contains(ended.out, "inference");
    json_decref(table);
    process_free(&ended);
}

static void bad_flags_are_refused(void **state) {
    (void)state;
    static const char *const rows[][3] = {
        {"--widths", "64,wide", "--widths takes"},
        {"--widths", "", "--widths"},
        {"--widths", "1 1 1 1 1 1 1 1 1", "--widths takes"},
        {"--side", "8", "--side must be at least 9"},
        {"--kernels", "hopper", "no kernels 'hopper'"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        process ended = run_ablate("bench", "--device", "cpu", rows[i][0], rows[i][1]);
        assert_status(ended, 2);
        assert_contains(ended.err, rows[i][2]);
        process_free(&ended);
    }
    process ended = run_ablate("bench", "--device", "cpu", "--batch", "65536", "--side", "512");
    assert_status(ended, 2);
    assert_contains(ended.err, "too little memory");
    process_free(&ended);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(useful_work_leaves_out_padding_and_dropped_outputs),
        cmocka_unit_test(every_op_of_the_step_is_timed),
        cmocka_unit_test(bad_flags_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
