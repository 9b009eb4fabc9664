/* What the host does for plugins beyond one pass and one update, and what it says of memory. */
#include "toys.h"

#include <string.h>

static bool holds(const ablate_trial *trial, ablate_tensor tensor, void *expected) {
    void *now = fetch(trial, tensor);
    const bool same = memcmp(now, expected, ablate_tensor_bytes(tensor)) == 0;
    free(now);
    free(expected);
    return same;
}

/* Negated weights come back to the bit. */
static void pass_elsewhere_and_here(void *state, ablate_trial *trial) {
    const ablate_tensor trained = ablate_tensor_slice(trial->weights, 0, trial->grads.shape[0]);
    void *weights = fetch(trial, trial->weights);
    void *losses = fetch(trial, trial->losses);
    void *grads[] = {fetch(trial, trial->grads), fetch(trial, trial->grads)};
    ABLATE_COMBINE(trial, trained, {-1, trained});
    trial->host->backpropagate(trial);
    assert_false(holds(trial, trial->grads, grads[0]));
    assert_true(holds(trial, trial->losses, losses));
    ablate_upload(trial, trained, weights);
    trial->host->backpropagate(trial);
    assert_true(holds(trial, trial->grads, grads[1]));
    assert_true(holds(trial, trial->weights, weights));
    ++*(int *)context_of(state);
}

static void a_second_pass_changes_only_the_gradients(void **state) {
    rig *self = *state;
    int steps = 0;
    rig_add_trick(self, "twice", &(ablate_trick){.before_update = pass_elsewhere_and_here}, &steps);
    rig_train(self);
    rig_use_transformer(self);
    rig_train(self);
    assert_int_equal(steps, 12);
}

static void pass_again(void *state, ablate_trial *trial) {
    (void)state;
    trial->host->backpropagate(trial);
}

static void a_pass_needs_a_batch(void **state) {
    rig_add_trick(*state, "late", &(ablate_trick){.after_update = pass_again}, NULL);
    rig_assert_refused(*state, ABLATE_FAILED, "trick late: only a trick's before_update");
}

static void renew(void *state, ablate_trial *trial) {
    (void)state;
    trial->host->renew_statistics(trial, 0);
}

enum { STATISTICS = 2 * 8 };

static void note_statistics(void *state, ablate_trial *trial) {
    ablate_download(trial, context_of(state), param_of(trial, "layer2.running")->value);
}

static void note_predicting(void *state, ablate_trial *trial, ablate_tensor logits,
                            const ablate_view *views, int64_t count, const ablate_predictor *next) {
    note_statistics(state, trial);
    next->predict(next, logits, views, count);
}

/* With one batch of all the examples, norms that keep nothing have the wanted statistics. */
static void renewed_statistics_are_those_of_the_batches(void **state) {
    rig *self = *state;
    float evaluated[STATISTICS];
    float afterwards[STATISTICS];
    float expected[STATISTICS];
    rig_add_trick(self, "during", &(ablate_trick){.predict = note_predicting}, evaluated);
    rig_add_trick(self, "after", &(ablate_trick){.leave_eval = note_statistics}, afterwards);
    rig_set(self,
            "'train.batch_size': %d, 'train.steps': 1, 'model.norm_keep': 0.0,"
            "'optimizer.filters.rescale': false",
            STRIPES_TRAIN);
    for (const char *const *group =
             (const char *const[]){"filters", "head", "biases", "stem_bias", NULL};
         *group; group++) {
        rig_set(self, "'optimizer.%s.lr': 0.0", *group);
    }
    rig_train(self);
    memcpy(expected, evaluated, sizeof expected);

    rig_set(self, "'model.norm_keep': 0.9");
    rig_add_trick(self, "renewer", &(ablate_trick){.enter_eval = renew}, NULL);
    rig_train(self);
    const double rounding = rig_on_cpu(self) ? 1e-4 : 2e-3;
    for (int i = 0; i < STATISTICS; i++) {
        assert_near(evaluated[i], expected[i], rounding);
        assert_near(afterwards[i], (0.1 * expected[i]) + (i < STATISTICS / 2 ? 0 : 0.9), rounding);
    }

    /* Over many batches their mean counts, whatever the norms keep. */
    rig_set(self, "'train.batch_size': 16");
    rig_train(self);
    memcpy(expected, evaluated, sizeof expected);
    rig_set(self, "'model.norm_keep': 0.0");
    rig_train(self);
    for (int i = 0; i < STATISTICS; i++) {
        assert_near(evaluated[i], expected[i], rounding);
    }
}

static void note_norm(void *state, ablate_trial *trial) {
    float *grads = fetch(trial, trial->grads);
    double squares = 0;
    for (int64_t i = 0; i < trial->grads.shape[0]; i++) {
        squares += (double)grads[i] * grads[i];
    }
    ((double *)context_of(state))[trial->step] = sqrt(squares);
    free(grads);
}

static void a_plugins_values_are_on_the_curves(void **state) {
    rig *self = *state;
    double norms[6];
    rig_use_toys(self);
    rig_add_trick(self, "norm", &(ablate_trick){.before_update = note_norm}, norms);
    rig_set(self, "'trick.grad_clip.enabled': true");
    const json_t *config = self->config;
    char *stem = (char[]){"trial"};
    const engine_job job = {
        .configs = &config, .config_count = 1, .save = {1U << SAVED_CURVES, 1}, .stems = &stem};
    engine_result result;
    ablate_error error;
    assert_int_equal(engine_train(self->engine, &job, &result, &error), ABLATE_OK);
    json_t *curve = json_load_file("trial.curve.json", 0, NULL);
    const json_t *column = json_object_get(curve, "grad_clip.norm");
    assert_int_equal(json_array_size(column), 3);
    for (size_t i = 0; i < 3; i++) {
        assert_near(json_number_value(json_array_get(column, i)), norms[(2 * i) + 1], 1e-4);
    }
    json_decref(curve);
}

static double memory_of(rig *self) {
    const engine_result result = rig_train(self);
    return metric_of(&result, "peak_memory_mib");
}

static void a_trials_memory_is_its_own(void **state) {
    rig *self = *state;
    const double alone = memory_of(self);
    json_t *small = json_deep_copy(self->config);
    rig_set(self, "'model.widths': [64, 64], 'dataset.height': 20");
    assert_true(memory_of(self) > 3 * alone);
    json_decref(self->config);
    self->config = json_deep_copy(small);
    assert_near(memory_of(self), alone, 0);

    rig_set(self, "'trick.tta.enabled': true");
    const double with_tta = memory_of(self);
    assert_true(with_tta > alone);
    const json_t *configs[] = {small, self->config};
    engine_result results[2];
    ablate_error error;
    assert_int_equal(engine_train(self->engine, &(engine_job){configs, 2}, results, &error),
                     ABLATE_OK);
    assert_near(metric_of(&results[0], "peak_memory_mib"), alone, 0);
    assert_near(metric_of(&results[1], "peak_memory_mib"), with_tta, 0);
    json_decref(small);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_second_pass_changes_only_the_gradients),
        cmocka_unit_test(a_pass_needs_a_batch),
        cmocka_unit_test(renewed_statistics_are_those_of_the_batches),
        cmocka_unit_test(a_plugins_values_are_on_the_curves),
        cmocka_unit_test(a_trials_memory_is_its_own),
    };
    return rig_run_tests_in_scratch(tests, COUNT_OF(tests));
}
