/* The shapes of the Ladder network's schedules, against their formulas. */
#include "base/memory.h"
#include "loader/registry.h"
#include "stats/near.h"

static int open_schedules(void **state) {
    ablate_error error;
    *state = registry_new();
    return (int)registry_add_folder(*state, ABLATE_BUILD_DIR "/plugins/schedules", &error);
}

static int close_schedules(void **state) {
    registry_close(*state);
    return 0;
}

/* `options` is a JSON object. */
static plugin_instance schedule_of(const registry *plugins, const char *name, const char *options) {
    json_t *config = json_loads(options, 0, NULL);
    assert_non_null(config);
    plugin_instance self;
    ablate_error error;
    assert_int_equal(plugin_instantiate(&self, registry_find(plugins, ABLATE_KIND_SCHEDULE, name),
                                        config, "", &error),
                     ABLATE_OK);
    json_decref(config);
    return self;
}

static double shape_at(const plugin_instance *self, int step, int steps, int steps_per_epoch) {
    const ablate_schedule_point point = {step, steps, steps_per_epoch, (double)step / steps};
    return self->plugin->hooks.schedule.shape(self->state, &point);
}

static void constant_then_linear_falls_epoch_by_epoch(void **state) {
    const struct {
        const char *options;
        int steps, steps_per_epoch, epochs, held;
    } cases[] = {
        {"{}", 1200, 10, 120, 80},
        {"{}", 6500, 40, 163, 109}, /* the last epoch is cut short */
        {"{}", 3, 10, 1, 1},
        {"{\"hold\": 0.85}", 5000, 40, 125, 106},
        {"{\"hold\": 0.0}", 12, 3, 4, 0},
        {"{\"hold\": 1.0}", 12, 3, 4, 4},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        plugin_instance self = schedule_of(*state, "constant_then_linear", cases[i].options);
        const double epochs = cases[i].epochs;
        for (int step = 0; step < cases[i].steps; step++) {
            const int epoch = step / cases[i].steps_per_epoch;
            const double expected =
                epoch < cases[i].held ? 1 : (epochs - epoch) / (epochs - cases[i].held);
            assert_near(shape_at(&self, step, cases[i].steps, cases[i].steps_per_epoch), expected,
                        1e-15);
        }
        plugin_instance_destroy(&self);
    }
}

static double density(double x, double mode, double sigma) {
    const double mu = log(mode) + sigma * sigma;
    return exp(-pow(log(x) - mu, 2) / (2 * sigma * sigma)) / (x * sigma * sqrt(2 * M_PI));
}

static void lognormal_is_the_density_less_its_last_value(void **state) {
    const struct {
        const char *options;
        int steps;
        double mode, sigma;
    } cases[] = {
        {"{}", 5000, 0.1, 0.65},
        {"{}", 1, 0.1, 0.65},
        {"{\"mode\": 0.0}", 50, 0, 0.65},
        {"{\"mode\": 0.6, \"sigma\": 2.0}", 77, 0.6, 2},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        plugin_instance self = schedule_of(*state, "lognormal", cases[i].options);
        const double mode = cases[i].mode * cases[i].steps + 1;
        const double top = density(mode, mode, cases[i].sigma);
        const double end = density(cases[i].steps + 1, mode, cases[i].sigma);
        for (int step = 0; step < cases[i].steps; step++) {
            assert_near(shape_at(&self, step, cases[i].steps, 10),
                        fmax(0, (density(step + 1, mode, cases[i].sigma) - end) / (top - end)),
                        1e-12);
        }
        plugin_instance_destroy(&self);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(constant_then_linear_falls_epoch_by_epoch),
        cmocka_unit_test(lognormal_is_the_density_less_its_last_value),
    };
    return cmocka_run_group_tests(tests, open_schedules, close_schedules);
}
