/* The arithmetic of energy and timing, on numbers worked out by hand. */
#include "measure/energy_rules.h"
#include "stats/stats.h"
#include "support/support.h"

#include <math.h>

#define assert_close(value, expected) assert_true(fabs((value) - (expected)) < 1e-6)

/* 5 s at 60 W, the work, and 5 s at 80 W. */
static flanked_window flank(double seconds, double watts, size_t calls) {
    const double end_j = 1300 + (seconds * watts);
    return (flanked_window){{5, 1000, 1300, 0, 0, 1},
                            {seconds, 1300, end_j, calls, NAN, NAN},
                            {5, end_j + 9, end_j + 409, 0, 0, 1}};
}

static energy_calibration calibration_of(const char *name) {
    return (energy_calibration){name, flank(5, 230, 1), {100, 5, true}, flank(5, 80, 100)};
}

static energy_method sound_method(void) {
    return (energy_method){flank(20, 270, 10), 2, 2};
}

static void energy_is_net_of_idle_and_of_an_empty_call(void **state) {
    (void)state;
    const energy_calibration shared = calibration_of("NVIDIA A100-SXM4-80GB");
    const energy_method method = sound_method();
    assert_close(energy_idle_watts(&method.windows), 70);
    assert_close(energy_trial_joules(&shared, &method), 400 - 0.5);
    assert_null(energy_flaw(&shared, &method));
}

#define assert_void_if(change, reason)                                                             \
    do {                                                                                           \
        energy_calibration shared = calibration_of("NVIDIA A100 80GB PCIe");                       \
        energy_method method = sound_method();                                                     \
        (change);                                                                                  \
        const char *flaw = energy_flaw(&shared, &method);                                          \
        assert_contains(flaw ? flaw : "", reason);                                                 \
    } while (0)

static void a_doubtful_counter_or_a_busy_gpu_voids_the_result(void **state) {
    (void)state;
    assert_void_if(method.windows.work.end_j = 5, "fell");
    assert_void_if(method.windows.after.start_j = 1400, "fell");
    assert_void_if(shared.control.before.end_j = 1000, "stood still");
    assert_void_if(method.windows.after.end_j = NAN, "could not be read");
    assert_void_if(method.windows.after.use_percent = 1, "in use");
    assert_void_if(shared.reference.before.use_percent = 1, "in use");
    assert_void_if(shared.control.after.processes = 2, "another process");
}

static void a_wrong_reference_or_odd_trials_void_the_result(void **state) {
    (void)state;
    assert_void_if(shared.load.exact = false, "reference product");
    assert_void_if(shared.load.seconds = 4, "A100");
    assert_void_if(shared.reference = flank(5, 300, 1), "A100");
    assert_void_if(method.median_s = 4.003, "factor of 2");
    assert_void_if(method.median_s = 0.997, "factor of 2");
    assert_void_if(method.windows = flank(20, 70.1, 10), "no energy above idle");
}

static void only_an_a100_has_limits_for_the_reference(void **state) {
    (void)state;
    energy_calibration shared = calibration_of("NVIDIA RTX A1000");
    const energy_method method = sound_method();
    shared.load.seconds = 50;
    assert_null(energy_flaw(&shared, &method));
}

static void a_steady_drift_cancels_in_the_ratio(void **state) {
    (void)state;
    double windows[12];
    for (int i = 0; i < 12; i++) {
        windows[i] = (i % 4 == 1 || i % 4 == 2 ? 1.25 : 1) * pow(1.1, i);
    }
    const stats_ratio ratio = stats_abba_ratio(windows, 3);
    assert_close(ratio.value, 1.25);
    assert_true(isnan(ratio.ci_low)); /* nothing varied, so chance is unknown */
    assert_int_equal(stats_ratio_side(ratio, 0.01), 0);
    assert_true(isnan(stats_abba_ratio(windows, 0).value));
}

static void the_interval_is_students_on_the_logarithms(void **state) {
    (void)state;
    const double windows[] = {1, exp(0.1),     exp(0.1),     1, 1, exp(0.1), exp(0.3), 1,
                              2, 2 * exp(0.3), 2 * exp(0.3), 2};
    const stats_ratio ratio = stats_abba_ratio(windows, 3);
    const double half = 4.30265273 * 0.1 / sqrt(3);
    assert_close(ratio.value, exp(0.2));
    assert_close(ratio.ci_low, exp(0.2 - half));
    assert_close(ratio.ci_high, exp(0.2 + half));
}

static void a_verdict_needs_the_interval_and_the_floor(void **state) {
    (void)state;
    assert_close(stats_ratio_reach((stats_ratio){0.95, 0.8, 1.1}), 0.25);
    assert_int_equal(stats_ratio_side((stats_ratio){1.05, 1.04, 1.06}, 0.02), 1);
    assert_int_equal(stats_ratio_side((stats_ratio){0.95, 0.94, 0.96}, 0.02), -1);
    assert_int_equal(stats_ratio_side((stats_ratio){1.05, 1.04, 1.06}, 0.07), 0);
    assert_int_equal(stats_ratio_side((stats_ratio){1.05, 0.99, 1.11}, 0.02), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(energy_is_net_of_idle_and_of_an_empty_call),
        cmocka_unit_test(a_doubtful_counter_or_a_busy_gpu_voids_the_result),
        cmocka_unit_test(a_wrong_reference_or_odd_trials_void_the_result),
        cmocka_unit_test(only_an_a100_has_limits_for_the_reference),
        cmocka_unit_test(a_steady_drift_cancels_in_the_ratio),
        cmocka_unit_test(the_interval_is_students_on_the_logarithms),
        cmocka_unit_test(a_verdict_needs_the_interval_and_the_floor),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
