/* `ablate bench`, and `ablate check` with --network and --gradients. None of them needs data. */
#include "base/memory.h"
#include "base/text.h"
#include "support/support.h"

#include <jansson.h>
#include <math.h>
#include <string.h>

#define RESNET18 "recipes/resnet18-short.ini"
#define TINY_RESNET RESNET18, "--set", "model.widths=4 6", "--set", "model.blocks=1 1"

/* Takes the process. */
static json_t *table_of(process ended) {
    assert_status(ended, 0);
    json_t *table = json_loads(ended.out, 0, NULL);
    assert_non_null(table);
    process_free(&ended);
    return table;
}

static double number_at(const json_t *row, const char *column) {
    return json_number_value(json_object_get(row, column));
}

static double sum_of(const json_t *table, const char *column) {
    const json_t *rows = json_object_get(table, "rows");
    double sum = 0;
    for (size_t i = 0; i < json_array_size(rows); i++) {
        sum += number_at(json_array_get(rows, i), column);
    }
    return sum;
}

static const json_t *row_of(const json_t *table, const char *column, const char *value) {
    const json_t *rows = json_object_get(table, "rows");
    for (size_t i = 0; i < json_array_size(rows); i++) {
        if (string_equal(json_string_value(json_object_get(json_array_get(rows, i), column)),
                         value)) {
            return json_array_get(rows, i);
        }
    }
    fail_msg("no row has %s", value);
    return NULL;
}

static void the_published_networks_have_their_parameters(void **state) {
    (void)state;
    json_t *table = table_of(run_ablate("check", RESNET18, "--network", "--format", "json"));
    assert_true(sum_of(table, "parameters") == 11173962);
    assert_true(sum_of(table, "FLOPs") == 2 * 555422720.0);
    json_decref(table);
    table = table_of(run_ablate("check", "recipes/lm20m.ini", "--set", "dataset.path=nowhere",
                                "--network", "--format", "json"));
    assert_true(sum_of(table, "parameters") == 20403520);
    json_decref(table);
}

static void a_plain_check_finds_wrong_shapes(void **state) {
    (void)state;
    process ended =
        run_ablate("check", RESNET18, "--set", "model.widths=4 6", "--set", "model.blocks=1 2",
                   "--set", "trick.embedding_shortcut.enabled=true");
    assert_status(ended, 2);
    assert_contains(ended.err, "layer stage2.block2.embedding_shortcut.add: its inputs are");
    process_free(&ended);
}

static void a_plain_check_finds_images_that_are_too_small(void **state) {
    (void)state;
    process ended = run_ablate("check", "recipes/mlp.ini", "--set", "trick.resize.enabled=true");
    assert_status(ended, 2);
    assert_contains(ended.err, "trick.resize.sides: the batch's images of 24 x 24 are too small");
    process_free(&ended);
    ended = run_ablate("check", RESNET18, "--set", "trick.resize.enabled=true");
    assert_status(ended, 0);
    process_free(&ended);
}

static void the_list_names_what_it_leaves_out(void **state) {
    (void)state;
    process ended = run_ablate("check", TINY_RESNET, "--set", "model.skip=false", "--network");
    assert_contains(ended.out, "do not depend on them: stage2.block1.shortcut.conv");
    process_free(&ended);
}

/* At the first point, the gate's only hidden unit is dead, and just beside its kink. */
static void a_kink_nearby_is_no_wrong_gradient(void **state) {
    (void)state;
    process ended =
        run_ablate("check", "recipes/mlp.ini", "--gradients", "--set", "dataset.name=fashion_mnist",
                   "--set", "model.widths=9 9", "--set", "trick.squeeze_excite.enabled=true");
    assert_status(ended, 0);
    process_free(&ended);
}

static void a_trick_needs_its_sites(void **state) {
    (void)state;
    process ended = run_ablate("check", RESNET18, "--set", "trick.qk_norm.enabled=true");
    assert_status(ended, 2);
    assert_contains(ended.err, "trick qk_norm acts at the site query or key, but model resnet");
    process_free(&ended);
    ended = run_ablate("check", "recipes/ladder-d3.ini", "--set", "trick.dropout.enabled=true");
    assert_status(ended, 2);
    assert_contains(ended.err, "model ladder does not describe its layers");
    process_free(&ended);
}

static void the_gradients_of_a_model_and_its_tricks_pass(void **state) {
    (void)state;
    json_t *table =
        table_of(run_ablate("check", TINY_RESNET, "--set", "trick.layer_scale.start=0", "--set",
                            "model.activation=silu", "--set", "trick.dropout.rate=0.3",
                            "--gradients", "--format", "json"));
    const json_t *hidden = row_of(table, "parameter", "stage2.block1.filters");
    assert_true(fabs(number_at(hidden, "slope") - 1) < 0.02);
    row_of(table, "parameter", "stage1.block1.layer_scale.gain");
    json_decref(table);
}

static void every_op_of_the_step_is_timed(void **state) {
    (void)state;
    json_t *table = table_of(run_ablate("bench", "--device", "cpu", "--batch", "3", "--side", "16",
                                        "--widths", "8,5", "--repeats", "1", "--format", "json"));
    const json_t *rows = json_object_get(table, "rows");
    const json_t *total = row_of(table, "op", "one by one");
    size_t ops = 0;
    double shares = 0;
    for (; json_array_get(rows, ops) != total; ops++) {
        assert_true(number_at(json_array_get(rows, ops), "microseconds") > 0);
        shares += number_at(json_array_get(rows, ops), "share");
    }
    assert_int_equal(ops, 3 + 2 * 7 + 4); /* the stem, the groups, the head */
    assert_true(fabs(shares - 100) < 1e-3);

    /* Taps along one axis at sides 15, 7, 7 and 3, without the padding and what pools drop. */
    const double layers = 41 * 41 * 24 * 8 + 19 * 19 * 8 * 8 + 17 * 17 * 8 * 5 + 7 * 7 * 5 * 5;
    const double stem = 30 * 30 * 3 * 24;
    const double flops = 2 * 3 * (stem + 3 * layers + 3 * 5 * 10);
    assert_true(fabs(number_at(total, "TFLOP/s") * number_at(total, "microseconds") * 1e6 / flops -
                     1) < 1e-6);
    row_of(table, "op", "together, stem frozen");
    row_of(table, "pass", "inference");
    json_decref(table);
}

static void a_file_names_any_model(void **state) {
    (void)state;
    json_t *table = table_of(run_ablate("bench", TINY_RESNET, "--batch", "2", "--device", "cpu",
                                        "--repeats", "1", "--format", "json"));
    row_of(table, "layer", "stage2.block1.shortcut.conv 4>6 @32");
    row_of(table, "op", "with tricks and optimizers");
    json_decref(table);
}

static void bad_flags_are_refused(void **state) {
    (void)state;
    static const char *const rows[][3] = {
        {"--widths", "64,wide", "--widths takes"},
        {"--widths", "", "--widths"},
        {"--widths", "1 1 1 1 1 1 1 1 1", "--widths takes"},
        {"--side", "8", "at least 9 pixels a side"},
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
        cmocka_unit_test(the_published_networks_have_their_parameters),
        cmocka_unit_test(a_plain_check_finds_wrong_shapes),
        cmocka_unit_test(a_plain_check_finds_images_that_are_too_small),
        cmocka_unit_test(the_list_names_what_it_leaves_out),
        cmocka_unit_test(a_kink_nearby_is_no_wrong_gradient),
        cmocka_unit_test(a_trick_needs_its_sites),
        cmocka_unit_test(the_gradients_of_a_model_and_its_tricks_pass),
        cmocka_unit_test(a_file_names_any_model),
        cmocka_unit_test(every_op_of_the_step_is_timed),
        cmocka_unit_test(bad_flags_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
