/* Every optimizer trains every model, and a trial that blows up is recorded as diverged. */
#include "engine/toys.h"

static double train_loss(rig *self) {
    const engine_result result = rig_train(self);
    assert_int_equal(result.status, TRIAL_OK);
    return metric_of(&result, "train_loss");
}

/* The other groups stand still. Those that take only matrices say so. */
static void check_optimizers(rig *self, const char *matrices, const char *vectors,
                             const char *others) {
    rig_set(self, "'train.steps': 12");
    char *all = string_printf("%s %s %s", matrices, vectors, others);
    strings groups = string_split(all, " ");
    for (size_t i = 0; i < groups.count; i++) {
        rig_set(self, "'optimizer.%s.name': 'sgd', 'optimizer.%s.lr': 0.0", groups.items[i],
                groups.items[i]);
    }
    const double untrained = train_loss(self);
    rig_set(self, "'optimizer.%s.every': 4, 'optimizer.%s.rescale': false, 'optimizer.%s.d0': 0.1",
            matrices, matrices, matrices);
    strings names = rig_optimizers(self);
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        print_message("%s\n", name);
        rig_set_groups(self, matrices, name);
        rig_set(self, "'optimizer.%s.name': '%s'", vectors, name);
        if (string_ends_with(name, "muon") || string_equal(name, "normalized_sgd")) {
            rig_assert_refused(self, ABLATE_BAD_INPUT, "is a vector");
            rig_set(self, "'optimizer.%s.name': 'sgd'", vectors);
        }
        assert_true(train_loss(self) < untrained);
    }
    strings_free(&names);
    strings_free(&groups);
    free(all);
}

static void on_airbench(void **state) {
    check_optimizers(*state, "filters", "biases", "head stem_bias");
}

static void on_a_resnet(void **state) {
    rig_set(*state, "'model.name': 'resnet', 'model.widths': [8, 8], 'model.blocks': [1, 1]");
    check_optimizers(*state, "filters", "norms", "head");
}

static void on_the_transformer(void **state) {
    rig_use_transformer(*state);
    rig_set(*state, "'model.mlp_width': 64");
    check_optimizers(*state, "hidden", "gains", "embedding");
}

static void on_vectors(void **state) {
    rig_use_toys(*state);
    rig_set(*state, "'model.name': 'mlp', 'model.widths': [16, 8]");
    check_optimizers(*state, "hidden", "biases", "head");
    rig_set(*state, "'model.name': 'ladder'");
    check_optimizers(*state, "matrices", "units", "units");
}

static void spoil(void *state, ablate_trial *trial) {
    if (trial->step == *(int *)context_of(state)) {
        ABLATE_COMBINE(trial, trial->grads, {NAN});
    }
}

static void no_optimizer_hides_or_crashes_on_nan(void **state) {
    rig *self = *state;
    int step = 0;
    rig_use_toys(self);
    rig_add_trick(self, "spoiler", &(ablate_trick){.before_update = spoil}, &step);
    rig_set(self, "'optimizer.matrices.every': 2, 'optimizer.gains.freeze_after': '0'");
    strings names = rig_optimizers(self);
    for (size_t i = 0; i < 2 * names.count; i++) {
        print_message("%s\n", names.items[i / 2]);
        rig_set_groups(self, "matrices", names.items[i / 2]);
        step = (int)(i % 2);
        assert_int_equal(rig_train(self).status, TRIAL_DIVERGED);
    }
    strings_free(&names);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(on_airbench),
        cmocka_unit_test(on_a_resnet),
        cmocka_unit_test(on_the_transformer),
        cmocka_unit_test(on_vectors),
        cmocka_unit_test(no_optimizer_hides_or_crashes_on_nan),
    };
    return rig_run_tests_in_scratch(tests, COUNT_OF(tests));
}
