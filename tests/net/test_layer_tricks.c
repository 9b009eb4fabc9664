/* Tricks that add layers, in whole trainings. tests/pytorch has their definitions. */
#include "engine/rig.h"
#include "inspect/subject.h"

static void use_resnet(rig *self) {
    rig_set(self, "'model.name': 'resnet', 'model.widths': [8, 16], 'model.blocks': [1, 1]");
    rig_set_groups(self, "filters head norms", "adamw");
}

static double train_loss(rig *self) {
    const engine_result result = rig_train(self);
    return metric_of(&result, "train_loss");
}

static void a_rate_of_zero_changes_no_bit(void **state) {
    rig *self = *state;
    use_resnet(self);
    const double plain = train_loss(self);
    const char *const names[] = {"dropout", "stochastic_depth"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        rig_set(self, "'trick.%s.enabled': true, 'trick.%s.rate': 0.5", names[i], names[i]);
        const double dropped = train_loss(self);
        assert_true(isfinite(dropped) && dropped != plain && dropped == train_loss(self));
        rig_set(self, "'trick.%s.rate': 0.0", names[i]);
        assert_true(train_loss(self) == plain);
    }
}

typedef struct first_weights {
    float *filters;
    const char *gate_group, *gain_group;
} first_weights;

static void note_weights(void *state, ablate_trial *trial) {
    first_weights *seen = context_of(state);
    seen->filters = fetch(trial, param_of(trial, "stage2.block1.filters2")->value);
    if (seen->gate_group) {
        assert_string_equal(param_of(trial, "stage1.block1.squeeze_excite.excite.weights")->group,
                            seen->gate_group);
        assert_string_equal(param_of(trial, "stage1.block1.layer_scale.gain")->group,
                            seen->gain_group);
    }
}

static void new_parameters_join_the_groups_and_move_no_others(void **state) {
    rig *self = *state;
    first_weights seen = {0};
    use_resnet(self);
    rig_add_trick(self, "watcher", &(ablate_trick){.after_init = note_weights}, &seen);
    rig_train(self);
    float *plain = seen.filters;
    seen = (first_weights){NULL, "filters", "norms"};
    rig_set(self, "'trick.squeeze_excite.enabled': true, 'trick.layer_scale.enabled': true");
    rig_train(self);
    assert_memory_equal(plain, seen.filters, sizeof(float) * 16 * 9 * 16);
    free(plain);
    free(seen.filters);
}

static void a_plugins_own_layer_trains(void **state) {
    rig *self = *state;
    use_resnet(self);
    const double plain = train_loss(self);
    rig_add_plugins(self->plugins, "examples");
    rig_set(self,
            "'trick.gaussian_dropout.enabled': true, 'trick.gaussian_dropout.deviation': 0.0");
    assert_near(train_loss(self), plain, rig_on_cpu(self) ? 0 : 0.01);
    rig_set(self, "'trick.gaussian_dropout.deviation': 3.0");
    assert_true(train_loss(self) > plain + 0.02);
}

static void copy(void *state, ablate_trial *trial, const ablate_custom_call *call) {
    (void)state;
    ABLATE_COMBINE(trial, call->output, {1, call->inputs[0]});
}

enum { MOST_CALLS = 8 };

typedef struct keys_seen {
    ablate_key keys[2][MOST_CALLS]; /* of the forward and the backward passes in training */
    int counts[2];
} keys_seen;

static void note_key(keys_seen *seen, int direction, const ablate_custom_call *call) {
    if (call->training) {
        assert_true(seen->counts[direction] < MOST_CALLS);
        seen->keys[direction][seen->counts[direction]++] = call->key;
    }
}

static void note_forward(void *state, ablate_trial *trial, const ablate_custom_call *call) {
    note_key(context_of(state), 0, call);
    copy(state, trial, call);
}

static void note_backward(void *state, ablate_trial *trial, const ablate_custom_call *call) {
    note_key(context_of(state), 1, call);
    ABLATE_COMBINE(trial, call->input_grads[0], {1, call->output_grad});
}

static ablate_value add_noting(void *state, ablate_net *net, ablate_value x) {
    (void)state;
    return net_at(net, "features") ? NET_CUSTOM(net, x, .custom = {1, note_forward, note_backward})
                                   : x;
}

static void each_step_worker_and_microbatch_has_its_own_key(void **state) {
    rig *self = *state;
    keys_seen seen;
    rig_use_transformer(self);
    rig_add_trick(self, "noting", &(ablate_trick){.on_site = add_noting}, &seen);
    rig_set(self, "'train.steps': 2, 'train.workers': 2, 'train.batch_size': 8,"
                  "'model.microbatch': 2");
    for (int packed = 0; packed < 2; packed++) {
        seen = (keys_seen){0};
        rig_set(self, "'model.packed': %s", packed ? "true" : "false");
        rig_train(self);
        assert_int_equal(seen.counts[0], MOST_CALLS);
        assert_memory_equal(seen.keys[0], seen.keys[1], sizeof seen.keys[0]);
        for (int i = 0; i < MOST_CALLS; i++) {
            for (int k = 0; k < i; k++) {
                assert_int_not_equal(seen.keys[0][i], seen.keys[0][k]);
            }
        }
    }
}

static ablate_value add_depthwise(void *state, ablate_net *net, ablate_value x) {
    (void)state;
    return net_at(net, "embedding") ? NET_CONV(net, x, .side = 5, .groups = 8) : x;
}

static void check_identities(void *state, ablate_trial *trial) {
    float *filters = fetch(trial, param_of(trial, "stem.depthwise.filters")->value);
    for (int i = 0; i < 8 * 25; i++) {
        assert_near(filters[i], i % 25 == 12, 0);
    }
    *(bool *)context_of(state) = true;
    free(filters);
}

static void dirac_makes_each_depthwise_filter_an_identity(void **state) {
    bool checked = false;
    use_resnet(*state);
    rig_set(*state, "'trick.dirac.enabled': true");
    rig_add_trick(*state, "depthwise",
                  &(ablate_trick){1, .after_init = check_identities, .on_site = add_depthwise},
                  &checked);
    rig_train(*state);
    assert_true(checked);
}

typedef struct fault {
    double factor;
    int64_t skipped; /* examples that get no gradient */
} fault;

static void copy_back(void *state, ablate_trial *trial, const ablate_custom_call *call) {
    const fault *planted = context_of(state);
    ABLATE_COMBINE(trial, call->input_grads[0], {planted->factor, call->output_grad});
    ABLATE_COMBINE(trial, ablate_tensor_slice(call->input_grads[0], 0, planted->skipped), {0});
}

static ablate_value add_copy(void *state, ablate_net *net, ablate_value x) {
    (void)state;
    return net_at(net, "features") ? NET_CUSTOM(net, x, .custom = {1, copy, copy_back}) : x;
}

static void check_with(rig *self, fault planted, ablate_status expected) {
    if (!rig_on_cpu(self)) {
        skip();
    }
    use_resnet(self);
    rig_add_trick(self, "copy", &(ablate_trick){.on_site = add_copy}, &planted);
    subject model;
    ablate_error error;
    grid *table = NULL;
    assert_int_equal(subject_open(&model, self->plugins, self->config, &error), ABLATE_OK);
    assert_int_equal(subject_check_gradients(&table, &model, &error), expected);
    assert_non_null(table);
    grid_free(table);
    subject_free(&model);
}

static void the_gradient_check_passes_a_right_layer(void **state) {
    check_with(*state, (fault){1, 0}, ABLATE_OK);
}

static void it_finds_a_wrong_scale(void **state) {
    check_with(*state, (fault){1.2, 0}, ABLATE_FAILED);
}

static void it_finds_a_missing_example(void **state) {
    check_with(*state, (fault){1, 1}, ABLATE_FAILED);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_rate_of_zero_changes_no_bit),
        cmocka_unit_test(new_parameters_join_the_groups_and_move_no_others),
        cmocka_unit_test(a_plugins_own_layer_trains),
        cmocka_unit_test(each_step_worker_and_microbatch_has_its_own_key),
        cmocka_unit_test(dirac_makes_each_depthwise_filter_an_identity),
        cmocka_unit_test(the_gradient_check_passes_a_right_layer),
        cmocka_unit_test(it_finds_a_wrong_scale),
        cmocka_unit_test(it_finds_a_missing_example),
    };
    return rig_run_tests_in_scratch(tests, COUNT_OF(tests));
}
