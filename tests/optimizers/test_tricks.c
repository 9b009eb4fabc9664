/* sam, swa, cutmix and pretrained on whole models. test_reference.c has the first two's rules. */
#include "engine/toys.h"

#include "base/file.h"

enum { BATCH = 16, SIDE = 12, PIXELS = SIDE * SIDE * 3, CLASSES = 3 };

static double loss_of(rig *self) {
    const engine_result result = rig_train(self);
    return metric_of(&result, "loss");
}

static void check_sam(rig *self) {
    rig_set(self, "'trick.sam.enabled': false");
    const double plain = loss_of(self);
    rig_set(self, "'trick.sam.enabled': true, 'trick.sam.rho': 0.0");
    assert_near(loss_of(self), plain, 0);
    rig_set(self, "'trick.sam.rho': 0.05");
    const double sharp = loss_of(self);
    assert_true(sharp != plain);
    assert_true(sharp < 2 * plain); /* it takes another path, but still learns */
}

static void sam_works_on_each_kind_of_data(void **state) {
    check_sam(*state);
    rig_use_transformer(*state);
    check_sam(*state);
    rig_use_toys(*state);
    rig_set(*state, "'model.name': 'ladder', 'model.widths': [16, 8]");
    rig_set_groups(*state, "matrices units", "adam");
    check_sam(*state);
}

static void note_statistics(void *state, ablate_trial *trial, ablate_tensor logits,
                            const ablate_view *views, int64_t count, const ablate_predictor *next) {
    float *values = fetch(trial, param_of(trial, "layer1.running")->value);
    float *moved = context_of(state);
    *moved = 0;
    for (int i = 0; i < 8; i++) {
        *moved = fmaxf(*moved, fabsf(values[i]));
    }
    free(values);
    next->predict(next, logits, views, count);
}

/* Norms that keep 99.9% have hardly left their start of 0, unless they are measured anew. */
static void averaged_weights_get_their_own_statistics(void **state) {
    rig *self = *state;
    float largest_mean = 0;
    rig_add_trick(self, "watcher", &(ablate_trick){.predict = note_statistics}, &largest_mean);
    rig_set(self, "'model.norm_keep': 0.999");
    rig_train(self);
    assert_true(largest_mean < 0.02);
    rig_set(self, "'trick.swa.enabled': true, 'trick.swa.every': '1 epoch'");
    rig_assert_refused(self, ABLATE_BAD_INPUT, "nothing to average");
    rig_set(self, "'trick.swa.start': '0', 'trick.swa.every': '2 steps'");
    rig_train(self);
    assert_true(largest_mean > 0.2);
    rig_set(self, "'trick.ema.enabled': true");
    rig_assert_refused(self, ABLATE_BAD_INPUT, "ema and swa both choose the weights");
    rig_set(self, "'trick.swa.enabled': false, 'trick.ema.enabled': false");
    rig_set_groups(self, "head", "schedule_free_adamw");
    rig_train(self);
    assert_true(largest_mean > 0.2);
}

typedef struct pasting {
    float *inputs, *targets; /* before the trick */
    int steps_with_a_box;
    double all_shares;
} pasting;

static void note_batch(void *state, ablate_trial *trial, ablate_batch *batch) {
    pasting *seen = context_of(state);
    seen->inputs = fetch(trial, batch->inputs);
    seen->targets = fetch(trial, batch->targets);
}

/* The first image shows where the box is, and all must have the same. */
static void check_batch(void *state, ablate_trial *trial, ablate_batch *batch) {
    pasting *seen = context_of(state);
    float *inputs = fetch(trial, batch->inputs);
    float *targets = fetch(trial, batch->targets);
    int top = SIDE;
    int left = SIDE;
    int bottom = 0;
    int right = 0;
    for (int i = 0; i < PIXELS; i++) {
        if (inputs[i] != seen->inputs[i]) {
            top = i / 3 / SIDE < top ? i / 3 / SIDE : top;
            left = i / 3 % SIDE < left ? i / 3 % SIDE : left;
            bottom = (i / 3 / SIDE) + 1;
            right = i / 3 % SIDE >= right ? (i / 3 % SIDE) + 1 : right;
        }
    }
    for (int i = 0; i < BATCH * PIXELS; i++) {
        const int y = i % PIXELS / 3 / SIDE;
        const int x = i / 3 % SIDE;
        const bool inside = y >= top && y < bottom && x >= left && x < right;
        assert_near(inputs[i], seen->inputs[(i + (inside ? PIXELS : 0)) % (BATCH * PIXELS)], 0);
    }
    const double share = bottom ? (bottom - top) * (right - left) / (double)(SIDE * SIDE) : 0;
    for (int i = 0; i < BATCH * CLASSES; i++) {
        const float partners = seen->targets[(i + CLASSES) % (BATCH * CLASSES)];
        assert_near(targets[i], ((1 - share) * seen->targets[i]) + (share * partners), 1e-6);
    }
    seen->steps_with_a_box += share > 0;
    seen->all_shares += share;
    free(seen->inputs);
    free(seen->targets);
    free(inputs);
    free(targets);
}

static void cutmix_pastes_one_box_and_blends_by_its_area(void **state) {
    rig *self = *state;
    pasting seen = {0};
    rig_add_trick(self, "before", &(ablate_trick){.priority = -1, .on_inputs = note_batch}, &seen);
    rig_add_trick(self, "after", &(ablate_trick){.priority = 1, .on_targets = check_batch}, &seen);
    rig_set(self, "'trick.cutmix.enabled': true, 'model.widths': [2], 'train.steps': 200");
    rig_train(self);
    assert_in_range(seen.steps_with_a_box, 75, 120);
    /* Summed over all centres and sizes, a box that is not empty covers 0.27 of 12 x 12 pixels. */
    assert_near(seen.all_shares / seen.steps_with_a_box, 0.27, 0.05);
}

static void number_batch(void *state, ablate_trial *trial, ablate_batch *batch) {
    (void)state;
    float *values = fetch(trial, batch->inputs);
    for (int i = 0; i < ablate_tensor_count(batch->inputs); i++) {
        values[i] = (float)(i % 101);
    }
    ablate_upload(trial, batch->inputs, values);
    for (int i = 0; i < batch->count * CLASSES; i++) {
        values[i] = (float)(i / CLASSES % CLASSES == i % CLASSES);
    }
    ablate_upload(trial, batch->targets, values);
    free(values);
}

static void compare_batch(void *state, ablate_trial *trial, ablate_batch *batch) {
    json_t *steps = context_of(state);
    const json_t *expected = json_array_get(steps, 0);
    float *inputs = fetch(trial, batch->inputs);
    float *targets = fetch(trial, batch->targets);
    const size_t count = (size_t)batch->count;
    const size_t pixels = (size_t)ablate_tensor_count(batch->inputs) / count;
    for (size_t image = 0; image < count; image++) {
        double sum = 0;
        for (size_t i = image * pixels; i < (image + 1) * pixels; i++) {
            sum += inputs[i] * (double)(1 + (i % 97));
        }
        assert_near(sum, json_number_value(json_array_get(expected, image)), 0);
    }
    for (size_t i = 0; i < count * CLASSES; i++) {
        assert_near(targets[i], json_number_value(json_array_get(expected, count + i)), 1e-6);
    }
    json_array_remove(steps, 0);
    free(inputs);
    free(targets);
}

/* make_cutmix.py has the same batch. */
static void cutmix_makes_what_torchvision_does_of_the_same_draws(void **state) {
    rig *self = *state;
    json_t *steps = json_load_file(ABLATE_SOURCE_DIR "/tests/optimizers/cutmix.json", 0, NULL);
    assert_int_equal(json_array_size(steps), 50);
    rig_add_trick(self, "before", &(ablate_trick){.priority = -1, .on_inputs = number_batch}, NULL);
    rig_add_trick(self, "after", &(ablate_trick){.priority = 1, .on_targets = compare_batch},
                  steps);
    rig_set(self, "'trick.cutmix.enabled': true, 'trick.cutmix.alpha': 0.7, 'model.widths': [2],"
                  "'trick.cutmix.probability': 1.0, 'dataset.width': 15, 'train.steps': 50,"
                  "'train.batch_size': 4");
    rig_set_groups(self, "filters head biases stem_bias", "adam");
    self->seed = 0;
    rig_train(self);
    assert_int_equal(json_array_size(steps), 0);
    json_decref(steps);
}

static double save_weights(rig *self) {
    const json_t *config = self->config;
    char *stem = (char[]){"saved"};
    const engine_job job = {
        .configs = &config, .config_count = 1, .save = {1U << SAVED_WEIGHTS}, .stems = &stem};
    engine_result result;
    ablate_error error;
    assert_int_equal(engine_train(self->engine, &job, &result, &error), ABLATE_OK);
    char *path = saved_path(stem, SAVED_WEIGHTS);
    assert_int_equal(rename(path, "start.safetensors"), 0);
    free(path);
    rig_set(self, "'trick.pretrained.enabled': true, 'trick.pretrained.path': 'start.safetensors'");
    return metric_of(&result, "loss");
}

static void a_trial_starts_from_saved_weights(void **state) {
    rig *self = *state;
    const double saved = save_weights(self);
    self->seed = 5;
    rig_set(self, "'trick.whitening.enabled': true, 'trick.lookahead.enabled': true, "
                  "'trick.lookahead.decay': 0.0, 'model.norm_keep': 1.0");
    for (const char *const *group =
             (const char *const[]){"filters", "head", "biases", "stem_bias", NULL};
         *group; group++) {
        rig_set(self, "'optimizer.%s.freeze_after': '0'", *group);
    }
    assert_near(loss_of(self), saved, 0);

    rig_set(self, "'dataset.classes': 2");
    rig_assert_refused(self, ABLATE_BAD_INPUT,
                       "start.safetensors has another shape for head.weights");
    rig_set(self, "'trick.pretrained.fresh': 'head.*', 'model.widths': [8, 16, 16]");
    rig_assert_refused(self, ABLATE_BAD_INPUT, "lacks layer5.filters");
    rig_set(self, "'model.widths': [8]");
    rig_assert_refused(self, ABLATE_BAD_INPUT, "the model lacks: layer3.filters");
    rig_set(self, "'trick.pretrained.fresh': 'head.* layer[34].*'");
    assert_true(isfinite(loss_of(self)));
    rig_set(self, "'trick.pretrained.path': 'none.safetensors'");
    rig_assert_refused(self, ABLATE_BAD_INPUT, "none.safetensors: No such file");
}

static void packed_workers_all_start_from_them(void **state) {
    rig *self = *state;
    rig_use_toys(self);
    const double saved = save_weights(self);
    rig_set(self, "'train.workers': 2, 'optimizer.matrices.lr': 0.0, 'optimizer.gains.lr': 0.0");
    assert_near(loss_of(self), saved, 0);
}

static void a_damaged_file_is_refused_or_harmless(void **state) {
    rig *self = *state;
    rig_use_toys(self);
    (void)save_weights(self);
    text good = {0};
    ablate_error error;
    assert_int_equal(file_read(&good, "start.safetensors", SIZE_MAX, &error), ABLATE_OK);
    for (uint64_t i = 0; i < 300; i++) {
        const size_t place = i < 8 ? i : ablate_random_below(1, i, (uint32_t)good.length);
        const char before = good.data[place];
        good.data[place] = "9-e[\"\xff"[i % 6];
        write_bytes("start.safetensors", good.data, good.length);
        assert_int_not_equal(engine_preflight(self->engine, self->config, &error), ABLATE_FAILED);
        good.data[place] = before;
        write_bytes("start.safetensors", good.data, place);
        rig_assert_refused(self, ABLATE_BAD_INPUT, "start.safetensors is ");
    }
    text_free(&good);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sam_works_on_each_kind_of_data),
        cmocka_unit_test(averaged_weights_get_their_own_statistics),
        cmocka_unit_test(cutmix_pastes_one_box_and_blends_by_its_area),
        cmocka_unit_test(cutmix_makes_what_torchvision_does_of_the_same_draws),
        cmocka_unit_test(a_trial_starts_from_saved_weights),
        cmocka_unit_test(packed_workers_all_start_from_them),
        cmocka_unit_test(a_damaged_file_is_refused_or_harmless),
    };
    return rig_run_tests_in_scratch(tests, COUNT_OF(tests));
}
