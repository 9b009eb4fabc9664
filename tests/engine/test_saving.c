/* Learning curves, weights and predictions: what the files hold, and that no result changes. */
#include "rig.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/hash.h"

#include <string.h>
#include <unistd.h>

#define EVERYTHING ((1U << SAVED_KIND_COUNT) - 1)

static engine_result train_saving(rig *self, const char *name, save_request save) {
    char *stem = string_copy(name);
    const json_t *config = self->config;
    const engine_job job = {.configs = &config, .config_count = 1, .save = save, .stems = &stem};
    engine_result result;
    ablate_error error;
    if (engine_train(self->engine, &job, &result, &error) != ABLATE_OK) {
        fail_msg("%s", error.message);
    }
    free(stem);
    return result;
}

static text read_bytes(const char *path) {
    text content = {0};
    ablate_error error;
    assert_int_equal(file_read(&content, path, SIZE_MAX / 2, &error), ABLATE_OK);
    return content;
}

static void assert_same_file(const char *a, const char *b) {
    text first = read_bytes(a);
    text second = read_bytes(b);
    assert_int_equal(first.length, second.length);
    assert_memory_equal(first.data, second.data, first.length);
    text_free(&first);
    text_free(&second);
}

static double point_of(const json_t *curve, const char *column, size_t index) {
    const json_t *value = json_array_get(json_object_get(curve, column), index);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

static void curves_change_no_bit(void **state) {
    rig *self = *state;
    rig_set(self, "'train.steps': 9, 'dataset.validation': 10, 'trick.whitening.enabled': true,"
                  "'trick.flip.enabled': true, 'trick.lookahead.enabled': true,"
                  "'trick.ema.enabled': true, 'trick.tta.enabled': true,"
                  "'trick.resize.enabled': true, 'trick.resize.sides': [8, 10],"
                  " 'trick.mixup.enabled': true,"
                  "'optimizer.head.name': 'schedule_free_adamw'");
    const engine_result plain =
        train_saving(self, "plain", (save_request){EVERYTHING & ~(1U << SAVED_CURVES)});
    const engine_result watched = train_saving(self, "watched", (save_request){EVERYTHING, 0.2});
    assert_int_equal(watched.status, TRIAL_OK);
    assert_same_file("plain.safetensors", "watched.safetensors");
    assert_same_file("plain.logits.npy", "watched.logits.npy");
    assert_same_file("plain.val.logits.npy", "watched.val.logits.npy");
    assert_int_equal(plain.metric_count, watched.metric_count);
    assert_near(metric_of(&plain, "train_loss"), metric_of(&watched, "train_loss"), 0);
    assert_false(file_is_regular("plain.curve.json"));
}

/* With a constant rate, a shorter training is the start of a longer one. */
static void a_point_is_the_result_of_stopping_there(void **state) {
    rig *self = *state;
    const engine_result stopped = rig_train(self);
    rig_set(self, "'train.steps': 15");
    const engine_result whole = train_saving(self, "long", (save_request){1U << SAVED_CURVES, 1});
    json_t *curve = json_load_file("long.curve.json", 0, NULL);
    assert_int_equal(json_array_size(json_object_get(curve, "step")), 3);
    assert_near(point_of(curve, "epoch", 1), 2, 0);
    assert_near(point_of(curve, "epoch", 2), 2.5, 0);
    assert_near(point_of(curve, "loss", 0), metric_of(&stopped, "loss"), 1e-12);
    assert_near(point_of(curve, "train_loss", 0), metric_of(&stopped, "train_loss"), 1e-12);
    assert_near(point_of(curve, "loss", 2), metric_of(&whole, "loss"), 1e-12);
    json_decref(curve);
}

static void dawdle(void *state, ablate_trial *trial) {
    if (trial->step < trial->steps) {
        const double start = clock_seconds();
        (void)usleep(100000);
        *(double *)context_of(state) += clock_seconds() - start;
    }
}

static void curves_are_off_the_clock(void **state) {
    rig *self = *state;
    static const ablate_trick slow = {.enter_eval = dawdle};
    double slept_s = 0;
    rig_add_trick(self, "slow", &slow, &slept_s);
    const double start = clock_seconds();
    const engine_result result = train_saving(self, "slow", (save_request){EVERYTHING, 0.34});
    assert_true(slept_s > 0.15);
    assert_true(metric_of(&result, "train_s") <= clock_seconds() - start - slept_s);
}

static void hash_head(void *state, ablate_trial *trial) {
    const ablate_tensor head = param_of(trial, "head.weights")->value;
    float *weights = fetch(trial, head);
    *(hash *)context_of(state) = hash_bytes(weights, ablate_tensor_bytes(head));
    free(weights);
}

static void the_evaluated_weights_are_saved(void **state) {
    rig *self = *state;
    static const ablate_trick watcher = {.priority = 1000, .enter_eval = hash_head};
    hash evaluated;
    rig_add_trick(self, "watcher", &watcher, &evaluated);
    rig_set(self, "'trick.ema.enabled': true");
    (void)train_saving(self, "ema", (save_request){1U << SAVED_WEIGHTS});
    text file = read_bytes("ema.safetensors");
    uint64_t length = 0;
    memcpy(&length, file.data, sizeof length);
    json_t *header = json_loadb(file.data + sizeof length, length, 0, NULL);
    int shape[2];
    int span[2];
    assert_int_equal(json_unpack(header, "{s:{s:[ii!], s:[ii!]}}", "head.weights", "shape",
                                 &shape[0], &shape[1], "data_offsets", &span[0], &span[1]),
                     0);
    assert_int_equal(shape[0], 3);
    assert_int_equal(sizeof length + length + (size_t)span[1], file.length);
    const char *start = file.data + sizeof length + length + span[0];
    assert_string_equal(hash_bytes(start, sizeof(float) * (size_t)(shape[0] * shape[1])).hex,
                        evaluated.hex);
    json_decref(header);
    text_free(&file);
}

static void the_saved_logits_give_the_loss(void **state) {
    const engine_result result = train_saving(*state, "p", (save_request){1U << SAVED_PREDICTIONS});
    text file = read_bytes("p.logits.npy");
    float logits[STRIPES_TEST][3];
    assert_int_equal(file.length, 128 + sizeof logits);
    assert_contains(file.data + 10, "'shape': (20, 3)");
    memcpy(logits, file.data + 128, sizeof logits);
    double loss = 0;
    for (int i = 0; i < STRIPES_TEST; i++) {
        loss += logf(expf(logits[i][0]) + expf(logits[i][1]) + expf(logits[i][2])) -
                logits[i][stripes_label(STRIPES_TRAIN + i, 3)];
    }
    assert_near(loss / STRIPES_TEST, metric_of(&result, "loss"), 1e-5);
    text_free(&file);
}

static void a_diverged_curve_has_gaps(void **state) {
    rig *self = *state;
    rig_set(self, "'optimizer.head.lr': 1e38");
    const engine_result result = train_saving(self, "lost", (save_request){EVERYTHING, 0.5});
    assert_int_equal(result.status, TRIAL_DIVERGED);
    assert_contains(result.cause, "the loss is not finite");
    json_t *curve = json_load_file("lost.curve.json", 0, NULL);
    assert_true(json_is_null(json_array_get(json_object_get(curve, "loss"), 1)));
    assert_false(file_is_regular("lost.safetensors"));
    json_decref(curve);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(curves_change_no_bit),
        cmocka_unit_test(a_point_is_the_result_of_stopping_there),
        cmocka_unit_test(curves_are_off_the_clock),
        cmocka_unit_test(the_evaluated_weights_are_saved),
        cmocka_unit_test(the_saved_logits_give_the_loss),
        cmocka_unit_test(a_diverged_curve_has_gaps),
    };
    void *scratch = NULL;
    if (scratch_enter(&scratch) != 0) {
        return 1;
    }
    const int status = rig_run_tests(tests, COUNT_OF(tests));
    return scratch_leave(&scratch) ? 1 : status;
}
