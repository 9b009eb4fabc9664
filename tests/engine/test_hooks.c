/* The host's side of the plugin API: what is called when, what it sees, and what it may not do. */
#include "rig.h"

#include <string.h>

typedef struct diary {
    text *entries;
    char initial;
} diary;

static void note(void *state, const char *hook) {
    const diary *self = context_of(state);
    text_printf(self->entries, "%c.%s ", self->initial, hook);
}

#define NOTING_HOOK(name)                                                                          \
    static void note_##name(void *state, ablate_trial *trial) {                                    \
        (void)trial;                                                                               \
        note(state, #name);                                                                        \
    }
NOTING_HOOK(init)
NOTING_HOOK(before)
NOTING_HOOK(after)
NOTING_HOOK(end)
NOTING_HOOK(enter)
NOTING_HOOK(leave)

static void note_batch(void *state, ablate_trial *trial, ablate_batch *batch) {
    (void)trial;
    note(state, batch->inputs.data ? "gathered" : "views");
}

static void note_predict(void *state, ablate_trial *trial, ablate_tensor logits,
                         const ablate_view *views, int64_t count, const ablate_predictor *next) {
    (void)trial;
    note(state, "(");
    next->predict(next, logits, views, count);
    note(state, ")");
}

static void hooks_run_by_priority_and_then_by_name(void **state) {
    rig *self = *state;
    text entries = {0};
    diary diaries[] = {{&entries, 'a'}, {&entries, 'b'}, {&entries, 'c'}};
    ablate_trick hooks = {.after_init = note_init,
                          .enter_eval = note_enter,
                          .leave_eval = note_leave,
                          .predict = note_predict};
    rig_add_trick(self, "c", &hooks, &diaries[2]);
    hooks.on_views = hooks.on_inputs = note_batch;
    hooks.before_update = note_before;
    hooks.after_update = note_after;
    hooks.after_training = note_end;
    rig_add_trick(self, "b", &hooks, &diaries[1]);
    rig_add_trick(self, "a",
                  &(ablate_trick){.priority = 1, .after_init = note_init, .on_targets = note_batch},
                  &diaries[0]);
    rig_set(self, "'train.steps': 1");
    rig_train(self);
    assert_string_equal(text_string(&entries),
                        "b.init c.init a.init b.views b.gathered a.gathered b.before b.after b.end "
                        "b.enter c.enter b.( c.( c.) b.) c.leave b.leave ");
    text_free(&entries);
}

enum { EPOCHS = 2, BATCH = 20, EPOCH_ROWS = STRIPES_TRAIN / BATCH * BATCH };

static void note_order(void *state, ablate_trial *trial, ablate_batch *batch) {
    int32_t *order = context_of(state);
    assert_int_equal(trial->epoch, trial->step / (EPOCH_ROWS / BATCH));
    for (int32_t i = 0; i < batch->count; i++) {
        order[trial->step * BATCH + i] = batch->views[i].index;
    }
}

static void each_epoch_has_a_new_order_without_repeats(void **state) {
    rig *self = *state;
    int32_t order[EPOCHS][EPOCH_ROWS];
    rig_add_trick(self, "order", &(ablate_trick){.on_views = note_order}, order);
    rig_set(self, "'train.batch_size': %d, 'train.steps': %d", BATCH, EPOCHS * EPOCH_ROWS / BATCH);
    rig_train(self);
    for (int epoch = 0; epoch < EPOCHS; epoch++) {
        bool seen[STRIPES_TRAIN] = {0};
        int late = 0;
        for (int i = 0; i < EPOCH_ROWS; i++) {
            assert_false(seen[order[epoch][i]]);
            seen[order[epoch][i]] = true;
            late += order[epoch][i] >= EPOCH_ROWS;
        }
        assert_true(late > 0); /* what is dropped is not always the end of the data */
    }
    assert_memory_not_equal(order[0], order[1], sizeof order[0]);
}

/* Logits of (log 3, 0, 0) for all, so the scores follow from the share of class 0. */
static void predict_first_class(void *state, ablate_trial *trial, ablate_tensor logits,
                                const ablate_view *views, int64_t count,
                                const ablate_predictor *next) {
    (void)state;
    (void)views;
    (void)next;
    ABLATE_COMBINE(trial, logits, {0});
    trial->ops->fill_strided(trial->device, logits, 0, 3, count, logf(3));
    trial->host->metric(trial, "rows", (double)count);
}

static double share_of_first_class(int first, int count) {
    int hits = 0;
    for (int i = first; i < first + count; i++) {
        hits += stripes_label(i, 3) == 0;
    }
    return (double)hits / count;
}

static void scores_follow_from_logits_and_labels(void **state) {
    rig *self = *state;
    rig_add_trick(self, "oracle", &(ablate_trick){.predict = predict_first_class}, NULL);
    rig_set(self, "'train.steps': 1, 'dataset.test_limit': 17, 'dataset.validation': 30");
    const engine_result result = rig_train(self);
    const double test = share_of_first_class(STRIPES_TRAIN, 17);
    const double held = share_of_first_class(STRIPES_TRAIN - 30, 30);
    assert_near(metric_of(&result, "accuracy"), 100 * test, 1e-9);
    assert_near(metric_of(&result, "loss"), log(5) - test * log(3), 1e-6);
    assert_near(metric_of(&result, "val_error"), 100 * (1 - held), 1e-9);
    assert_near(metric_of(&result, "val_loss"), log(5) - held * log(3), 1e-6);
    assert_near(metric_of(&result, "rows"), 30, 0);
}

static void check_layout(void *state, ablate_trial *trial) {
    (void)state;
    float *weights = fetch(trial, trial->weights);
    for (int32_t i = 0; i < trial->param_count; i++) {
        const ablate_param *param = trial->params[i];
        assert_ptr_equal(param->value.data, (float *)trial->weights.data + param->offset);
        assert_int_equal((uintptr_t)param->value.data % 256, 0);
        assert_int_equal(param->offset < trial->grads.shape[0], param->group != NULL);
        memset(weights + param->offset, 0, ablate_tensor_bytes(param->value));
    }
    for (int64_t i = 0; i < trial->weights.shape[0]; i++) {
        assert_near(weights[i], 0, 0);
    }
    free(weights);
}

static void gaps_between_parameters_stay_zero(void **state) {
    rig *self = *state;
    rig_add_trick(self, "layout", &(ablate_trick){.after_training = check_layout}, NULL);
    rig_set(self, "'model.widths': [5, 7], 'optimizer.biases.name': 'adamw'");
    rig_train(self);
}

static void shrink(void *state, ablate_trial *trial, ablate_batch *batch) {
    (void)trial;
    batch->images.height = batch->images.width = *(const int32_t *)context_of(state);
}

static void a_trick_may_shrink_the_images(void **state) {
    rig *self = *state;
    int32_t side = 12;
    rig_add_trick(self, "shrink", &(ablate_trick){.on_views = shrink}, &side);
    const engine_result whole = rig_train(self);
    side = 9;
    const engine_result shrunk = rig_train(self);
    assert_int_equal(shrunk.status, TRIAL_OK);
    assert_true(metric_of(&shrunk, "loss") != metric_of(&whole, "loss"));
    side = 4;
    rig_assert_refused(self, ABLATE_FAILED,
                       "images of 4 x 4 are too small for layer layer3.max_pool");
    side = 13;
    rig_assert_refused(self, ABLATE_FAILED, "larger than the data set's");
}

static ablate_status ask_too_much(void *state, ablate_trial *trial, ablate_error *error) {
    (void)state;
    (void)error;
    assert_null(trial->host->state(trial, "hoard", ABLATE_SHAPE(1 << 22, 1 << 22)).data);
    return ABLATE_OK;
}

static void ask_too_late(void *state, ablate_trial *trial) {
    (void)state;
    assert_null(trial->host->scratch(trial, "late", ABLATE_SHAPE(1)).data);
}

static void stray(void *state, ablate_trial *trial, ablate_batch *batch) {
    (void)state;
    batch->views[0].index = (int32_t)trial->train_count;
}

static void misuse_is_reported_with_its_culprit(void **state) {
    rig *self = *state;
    const struct {
        const char *name;
        ablate_trick hooks;
        ablate_status status;
        const char *words;
    } cases[] = {
        {"greedy",
         {.setup = ask_too_much},
         ABLATE_BAD_INPUT,
         "trick greedy: cannot allocate hoard"},
        {"tardy",
         {.after_update = ask_too_late},
         ABLATE_FAILED,
         "trick tardy: cannot allocate late"},
        {"stray", {.on_views = stray}, ABLATE_FAILED, "an image that does not exist"},
        {"liar",
         {.prediction_only = true, .on_views = stray},
         ABLATE_BAD_INPUT,
         "trick liar: it is"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        rig_add_trick(self, cases[i].name, &cases[i].hooks, NULL);
        rig_assert_refused(self, cases[i].status, cases[i].words);
        rig_set(self, "'trick.%s.enabled': false", cases[i].name);
        assert_int_equal(rig_train(self).status, TRIAL_OK);
    }
}

/* A back end's functions get no context but the device, so the counts are global. */
static struct {
    const ablate_backend *real;
    int allocations, waits;
} counts;

static ablate_status count_allocate(ablate_device *handle, void **memory, size_t bytes,
                                    ablate_error *error) {
    counts.allocations++;
    return counts.real->allocate(handle, memory, bytes, error);
}

static void count_download(ablate_device *handle, void *host, const void *from, size_t bytes) {
    counts.waits++;
    counts.real->download(handle, host, from, bytes);
}

static ablate_status count_wait(ablate_device *handle, ablate_error *error) {
    counts.waits++;
    return counts.real->wait(handle, error);
}

static void warm_trials_allocate_nothing_and_steps_never_wait(void **state) {
    rig *self = *state;
    counts.real = engine_device(self->engine)->backend;
    ablate_backend counting = *counts.real;
    counting.allocate = count_allocate;
    counting.download = count_download;
    counting.wait = count_wait;
    const ablate_plugin entry = {ABLATE_BACKEND(counting), .name = "counting"};
    ablate_error error;
    assert_int_equal(registry_add(self->plugins, &entry, "counting", &error), ABLATE_OK);
    rig_reopen(self, "counting");

    const char *const settings[] = {
        "'train.steps': 2, 'model.widths': [8, 16], 'dataset.validation': 20",
        "'train.steps': 9, 'model.widths': [16, 16], 'dataset.validation': 40"};
    int waits[2] = {0};
    rig_set(self, "'trick.lookahead.enabled': true, 'trick.label_smoothing.enabled': true");
    for (int round = 0; round < 3; round++) {
        counts.allocations = 0;
        for (size_t i = 0; i < 2; i++) {
            counts.waits = 0;
            rig_set(self, "%s", settings[i]);
            rig_train(self);
            waits[i] = counts.waits;
        }
        assert_true(round > 0 || counts.allocations > 0);
    }
    assert_int_equal(counts.allocations, 0);
    assert_int_equal(waits[0], waits[1]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hooks_run_by_priority_and_then_by_name),
        cmocka_unit_test(each_epoch_has_a_new_order_without_repeats),
        cmocka_unit_test(scores_follow_from_logits_and_labels),
        cmocka_unit_test(gaps_between_parameters_stay_zero),
        cmocka_unit_test(a_trick_may_shrink_the_images),
        cmocka_unit_test(misuse_is_reported_with_its_culprit),
        cmocka_unit_test(warm_trials_allocate_nothing_and_steps_never_wait),
    };
    return rig_run_tests(tests, COUNT_OF(tests));
}
