/* Frozen means no gradient and no change, on every model and under every optimizer. */
#include "toys.h"

enum { FREEZE_STEP = 2 };

typedef struct watch {
    const char *name;
    bool freezes; /* or else something else does, by then */
    float *value; /* as evaluated first, once it was frozen */
    int checks;
} watch;

static void freeze(void *state, ablate_trial *trial) {
    const watch *self = context_of(state);
    if (self->freezes && trial->step + 1 == FREEZE_STEP) {
        trial->host->freeze(trial, param_of(trial, self->name));
    }
}

static void check_gradient(void *state, ablate_trial *trial) {
    const watch *self = context_of(state);
    const ablate_param *param = param_of(trial, self->name);
    float *grad = fetch(trial, param->grad);
    double total = 0;
    for (int64_t i = 0; i < ablate_tensor_count(param->grad); i++) {
        total += fabsf(grad[i]);
    }
    free(grad);
    assert_int_equal(param->frozen, trial->step >= FREEZE_STEP);
    assert_int_equal(total == 0, param->frozen);
}

static void check_value(void *state, ablate_trial *trial) {
    watch *self = context_of(state);
    const ablate_param *param = param_of(trial, self->name);
    if (trial->step < FREEZE_STEP) {
        return;
    }
    float *value = fetch(trial, param->value);
    for (int64_t i = 0; self->value && i < ablate_tensor_count(param->value); i++) {
        assert_near(value[i], self->value[i], 0);
    }
    self->checks += self->value != NULL;
    free(self->value);
    self->value = value;
}

static void add_watch(rig *self, watch *seen) {
    static const ablate_trick hooks = {.priority = 1000,
                                       .before_update = check_gradient,
                                       .after_update = freeze,
                                       .enter_eval = check_value};
    rig_add_trick(self, "watch", &hooks, seen);
}

/* With an evaluation after each of 6 steps. */
static void check_training(rig *self, watch *seen, const char *name, bool freezes) {
    *seen = (watch){name, freezes};
    const json_t *config = self->config;
    char *stem = (char[]){"trial"};
    const engine_job job = {
        .configs = &config, .config_count = 1, .save = {1U << SAVED_CURVES, 1e-6}, .stems = &stem};
    engine_result result;
    ablate_error error = {""};
    (void)engine_train(self->engine, &job, &result, &error);
    assert_string_equal(error.message, "");
    assert_int_equal(seen->checks, 6 - FREEZE_STEP);
    free(seen->value);
}

static void no_optimizer_moves_a_frozen_parameter(void **state) {
    rig *self = *state;
    watch seen;
    rig_use_toys(self);
    add_watch(self, &seen);
    rig_set(self, "'optimizer.matrices.weight_decay': 0.5, 'optimizer.matrices.decay': 1e-4");
    strings names = rig_optimizers(self);
    for (size_t i = 0; i < names.count; i++) {
        rig_set_groups(self, "matrices", names.items[i]);
        check_training(self, &seen, i % 2 ? "head" : "wide", true);
    }
    strings_free(&names);
}

static void no_model_leaves_a_gradient(void **state) {
    rig *self = *state;
    watch seen;
    add_watch(self, &seen);
    check_training(self, &seen, "layer2.filters", true);
    check_training(self, &seen, "layer3.bias", true);
    check_training(self, &seen, "head.weights", true);

    rig_use_transformer(self);
    check_training(self, &seen, "layer1.key", true);
    rig_set(self, "'optimizer.embedding.freeze_after': '%d steps'", FREEZE_STEP);
    check_training(self, &seen, "embedding", false);
}

static void nor_do_the_models_of_vectors(void **state) {
    rig *self = *state;
    watch seen;
    rig_use_toys(self);
    add_watch(self, &seen);
    rig_set(self, "'model.name': 'mlp', 'model.widths': [16, 8], 'train.batch_size': 12");
    rig_set_groups(self, "hidden head biases matrices units", "adam");
    check_training(self, &seen, "layer2.weights", true);
    rig_set(self, "'model.name': 'ladder'");
    check_training(self, &seen, "level1.decoder", true);
}

static void list_frozen(void *state, ablate_trial *trial) {
    for (int32_t i = 0; i < trial->param_count; i++) {
        if (trial->params[i]->frozen) {
            text_printf(context_of(state), "%s ", trial->params[i]->name);
        }
    }
}

static void freeze_out_counts_no_matrix_as_a_layer(void **state) {
    rig *self = *state;
    text frozen = {0};
    rig_add_trick(self, "lister", &(ablate_trick){.after_training = list_frozen}, &frozen);
    rig_use_transformer(self);
    rig_set(self, "'model.depth': 2, 'trick.freeze_out.enabled': true,"
                  "'trick.freeze_out.after': 'never 50%%'");
    rig_train(self);
    assert_string_equal(frozen.data, "layer2.query layer2.key layer2.value layer2.output "
                                     "layer2.attention_gain layer2.gate layer2.up layer2.down "
                                     "layer2.mlp_gain ");
    text_free(&frozen);
    rig_set(self, "'trick.freeze_out.after': '1%% 2%% 3%%'");
    rig_assert_refused(self, ABLATE_BAD_INPUT, "only 2 layers");
}

static void nor_a_shortcut_or_a_tricks_layers(void **state) {
    rig *self = *state;
    text frozen = {0};
    rig_add_trick(self, "lister", &(ablate_trick){.after_training = list_frozen}, &frozen);
    rig_set(self,
            "'model.name': 'resnet', 'model.blocks': [1, 1], 'trick.squeeze_excite.enabled': true,"
            "'trick.freeze_out.enabled': true, 'trick.freeze_out.after': '50%% never 50%%'");
    rig_set_groups(self, "norms", "sgd");
    rig_set_groups(self, "filters", "adamw");
    rig_train(self);
    assert_contains(frozen.data,
                    "stem.filters stem.gain stem.bias stem.running stage2.block1.filters");
    assert_contains(frozen.data, "stage2.block1.squeeze_excite.excite.bias");
    assert_lacks(frozen.data, "stage1");
    assert_lacks(frozen.data, "head");
    text_free(&frozen);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_optimizer_moves_a_frozen_parameter),
        cmocka_unit_test(no_model_leaves_a_gradient),
        cmocka_unit_test(nor_do_the_models_of_vectors),
        cmocka_unit_test(freeze_out_counts_no_matrix_as_a_layer),
        cmocka_unit_test(nor_a_shortcut_or_a_tricks_layers),
    };
    return rig_run_tests_in_scratch(tests, COUNT_OF(tests));
}
