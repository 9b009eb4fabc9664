#include "stats/near.h"
#include "stats/stats.h"

#include <jansson.h>

enum { LONGEST_SAMPLE = 32 };

static size_t read_sample(double *values, const json_t *object, const char *name) {
    const json_t *array = json_object_get(object, name);
    assert_in_range(json_array_size(array), 2, LONGEST_SAMPLE);
    for (size_t i = 0; i < json_array_size(array); i++) {
        values[i] = json_number_value(json_array_get(array, i));
    }
    return json_array_size(array);
}

static void assert_field(double actual, const json_t *object, const char *name) {
    assert_true(json_is_number(json_object_get(object, name)));
    const double expected = json_number_value(json_object_get(object, name));
    assert_near(actual, expected, 1e-6 * fabs(expected));
}

static void assert_estimate(stats_estimate actual, const json_t *expected) {
    assert_field(actual.value, expected, "value");
    assert_field(actual.se, expected, "se");
    assert_field(actual.ci_low, expected, "ci_low");
    assert_field(actual.ci_high, expected, "ci_high");
    assert_field(actual.p, expected, "p");
}

static void agrees_with_scipy(void **state) {
    (void)state;
    json_t *cases = json_load_file(ABLATE_SOURCE_DIR "/tests/stats/reference.json", 0, NULL);
    assert_true(json_array_size(cases) > 0);
    for (size_t i = 0; i < json_array_size(cases); i++) {
        const json_t *expected = json_array_get(cases, i);
        double a[LONGEST_SAMPLE];
        double b[LONGEST_SAMPLE];
        const stats_summary of_a = stats_summarize(a, read_sample(a, expected, "a"));
        const stats_summary of_b = stats_summarize(b, read_sample(b, expected, "b"));
        const double target = json_number_value(json_object_get(expected, "target"));
        assert_field(of_a.mean, expected, "mean");
        assert_field(of_a.sd, expected, "sd");
        assert_field(stats_one_sided_p(stats_mean(of_a), target, true), expected, "p_above");
        assert_field(stats_one_sided_p(stats_mean(of_a), target, false), expected, "p_below");
        assert_estimate(stats_welch(of_a, of_b), json_object_get(expected, "welch"));
        if (of_a.n == of_b.n) {
            assert_estimate(stats_paired(a, b, of_a.n), json_object_get(expected, "paired"));
        }
        assert_field(stats_median(a, read_sample(a, expected, "a")), expected, "median");
    }
    json_decref(cases);
}

static void assert_no_certainty(stats_estimate estimate) {
    assert_true(isnan(estimate.p) && isnan(estimate.ci_low) && isnan(estimate.ci_high));
    assert_true(isnan(stats_one_sided_p(estimate, 0, true)));
}

static void one_value_or_none_gives_no_certainty(void **state) {
    (void)state;
    assert_true(isnan(stats_summarize(NULL, 0).mean));
    assert_true(isnan(stats_median(NULL, 0)));
    assert_no_certainty(stats_paired(NULL, NULL, 0));

    const stats_estimate single = stats_paired((double[]){95}, (double[]){94}, 1);
    assert_near(single.value, 1, 0);
    assert_true(isnan(single.se));
    assert_no_certainty(single);
    assert_no_certainty(
        stats_welch(stats_summarize((double[]){9}, 1), stats_summarize((double[]){1, 2, 3}, 3)));
}

static void rounding_is_not_variance(void **state) {
    (void)state;
    const stats_estimate shift =
        stats_paired((double[]){94.1, 94.3, 93.8}, (double[]){94.0, 94.2, 93.7}, 3);
    assert_near(shift.value, 0.1, 1e-12);
    assert_near(shift.se, 0, 0);
    assert_no_certainty(shift);
    assert_no_certainty(stats_welch(stats_summarize((double[]){0.1 + 0.2, 0.3}, 2),
                                    stats_summarize((double[]){5, 5}, 2)));
}

static void extreme_numbers_do_not_abort(void **state) {
    (void)state;
    assert_no_certainty(stats_paired((double[]){1e308, -1e308}, (double[]){-1e308, 1e308}, 2));
    const stats_summary narrow = {.n = 5, .mean = 1e300, .sd = 1e-300};
    assert_near(stats_mean(narrow).p, 0, 0);
}

static void holm_is_monotone_and_skips_the_undefined(void **state) {
    (void)state;
    double p[] = {0.01, NAN, 0.04, 0.03};
    assert_true(stats_holm(p, 4));
    assert_near(p[0], 0.03, 1e-15);
    assert_true(isnan(p[1]));
    assert_near(p[2], 0.06, 1e-15);
    assert_near(p[3], 0.06, 1e-15);

    double large[] = {0.6, 0.9};
    assert_true(stats_holm(large, 2));
    assert_near(large[0], 1, 0);
    assert_near(large[1], 1, 0);
}

static void plans_seeds_for_an_effect(void **state) {
    (void)state;
    stats_design design = {.spread = 0.125 * sqrt(2), .alpha = STATS_ALPHA};
    assert_near(stats_seeds_needed(design, 0.16), 11, 0);
    assert_near(stats_seeds_needed(design, -0.10), 26, 0);
    assert_near(stats_seeds_needed(design, 0.04), 155, 0);
    assert_true(isinf(stats_seeds_needed(design, 0)));
    assert_true(stats_detectable_effect(design, 26) <= 0.10);
    assert_true(stats_detectable_effect(design, 25) > 0.10);
    design.alpha /= 8;
    assert_near(stats_seeds_needed(design, 0.04), 252, 0);
    design.spread = 0;
    assert_true(isnan(stats_seeds_needed(design, 0.04)));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(agrees_with_scipy),
        cmocka_unit_test(one_value_or_none_gives_no_certainty),
        cmocka_unit_test(rounding_is_not_variance),
        cmocka_unit_test(extreme_numbers_do_not_abort),
        cmocka_unit_test(holm_is_monotone_and_skips_the_undefined),
        cmocka_unit_test(plans_seeds_for_an_effect),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
