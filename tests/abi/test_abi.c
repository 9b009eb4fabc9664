/* Plugins of every kind that were built against the first release's headers still load, and train
 * to the same bits as when they are built against today's. */
#include "engine/rig.h"

static const char *const compared[] = {"accuracy", "loss", "train_loss", "last_norm"};

static void train_with(rig *self, const char *folder, double *metrics) {
    engine_close(self->engine);
    registry_close(self->plugins);
    self->engine = NULL;
    self->plugins = rig_registry();
    rig_add_plugins(self->plugins, folder);
    rig_reopen(self, self->device_name);

    const engine_result result = rig_train(self);
    assert_near(metric_of(&result, "order"), 123456789, 0);
    assert_near(metric_of(&result, "options"), 1 + 2 + 4 + 2 + 5 + 2 + 10 + 20 + 20 + 3, 0);
    assert_near(metric_of(&result, "views"), 40 * 16, 0);
    assert_true(metric_of(&result, "accuracy") > 90);
    for (size_t i = 0; i < COUNT_OF(compared); i++) {
        metrics[i] = metric_of(&result, compared[i]);
    }
}

static void plugins_of_abi_1_0_still_work(void **state) {
    rig *self = *state;
    rig_set(self, "'dataset.name': 'starter', 'model.name': 'starter', 'train.steps': 40,"
                  "'optimizer.weights.name': 'starter', 'optimizer.weights.lr': 0.01,"
                  "'optimizer.weights.schedule': 'starter', 'trick.starter.enabled': true,"
                  "'trick.witness.enabled': true, 'dataset.signal': 0.2");
    double frozen[COUNT_OF(compared)];
    double current[COUNT_OF(compared)];
    train_with(self, "tests/abi/frozen", frozen);
    train_with(self, "tests/abi/current", current);
    for (size_t i = 0; i < COUNT_OF(compared); i++) {
        assert_near(frozen[i], current[i], 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(plugins_of_abi_1_0_still_work)};
    return rig_run_tests(tests, COUNT_OF(tests));
}
