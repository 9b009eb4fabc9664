/* Packed workers: against formulas in doubles, and against workers that train alone. */
#include "toys.h"

#include "base/file.h"

#include <string.h>

enum { STEPS = 7 };

/* The weights as [replicas][count], with the parameters one after another. */
typedef struct view {
    int64_t replicas, count;
    double *first, *trained, *evaluated;
    /* For each of the `count`: its parameter's name, "" for a statistic; and its place there. */
    char (*names)[16];
    int64_t *places;
} view;

static void view_free(view *self) {
    free(self->first);
    free(self->trained);
    free(self->evaluated);
    free(self->names);
    free(self->places);
    *self = (view){0};
}

/* Of the weights alone, which the next training would overwrite. */
static view view_copy(const view *self) {
    const size_t bytes = (size_t)(self->replicas * self->count) * sizeof(double);
    return (view){.replicas = self->replicas,
                  .count = self->count,
                  .first = memcpy(memory_new(1, bytes), self->first, bytes),
                  .trained = memcpy(memory_new(1, bytes), self->trained, bytes),
                  .evaluated = memcpy(memory_new(1, bytes), self->evaluated, bytes)};
}

static double *gather(const view *self, const ablate_trial *trial) {
    double *rows = memory_new((size_t)(self->replicas * self->count), sizeof *rows);
    float *all = fetch(trial, trial->weights);
    double *next = rows;
    for (int64_t r = 0; r < self->replicas; r++) {
        for (int32_t i = 0; i < trial->param_count; i++) {
            const int64_t length = ablate_tensor_count(trial->params[i]->value) / self->replicas;
            for (int64_t k = 0; k < length; k++) {
                *next++ = all[trial->params[i]->offset + (r * length) + k];
            }
        }
    }
    free(all);
    return rows;
}

static void see_first(void *state, ablate_trial *trial) {
    view *self = context_of(state);
    view_free(self);
    self->replicas = trial->replicas;
    self->names = memory_new((size_t)trial->weights.shape[0], sizeof *self->names);
    self->places = memory_new((size_t)trial->weights.shape[0], sizeof *self->places);
    for (int32_t i = 0; i < trial->param_count; i++) {
        const ablate_param *param = trial->params[i];
        for (int64_t k = 0; k < ablate_tensor_count(param->value) / self->replicas; k++) {
            (void)snprintf(self->names[self->count], sizeof *self->names, "%s",
                           param->group ? param->name : "");
            self->places[self->count++] = k;
        }
    }
    self->first = gather(self, trial);
}

static void see_trained(void *state, ablate_trial *trial) {
    view *self = context_of(state);
    self->trained = gather(self, trial);
}

static void see_evaluated(void *state, ablate_trial *trial) {
    view *self = context_of(state);
    free(self->evaluated);
    self->evaluated = gather(self, trial);
}

static void start(rig *self, view *seen) {
    static const ablate_trick spy = {
        .priority = 1000, .after_init = see_first, .after_training = see_trained};
    static const ablate_trick late_spy = {
        .priority = 1000, .prediction_only = true, .enter_eval = see_evaluated};
    rig_use_toys(self);
    rig_add_trick(self, "spy", &spy, seen);
    rig_add_trick(self, "late_spy", &late_spy, seen);
    rig_set(self, "'train.steps': %d", STEPS);
}

static void assert_all_near(const double *values, const double *expected, int64_t count,
                            double tolerance) {
    for (int64_t i = 0; i < count; i++) {
        assert_near(values[i], expected[i], tolerance);
    }
}

static void add_share(double *sum, const double *row, int64_t count, double share) {
    for (int64_t i = 0; i < count; i++) {
        sum[i] += share * row[i];
    }
}

static void assert_mean_is_evaluated(const view *seen, const double *rows, double tolerance) {
    double *mean = memory_new((size_t)seen->count, sizeof *mean);
    for (int64_t r = 0; r < seen->replicas; r++) {
        add_share(mean, rows + (r * seen->count), seen->count, 1 / (double)seen->replicas);
    }
    for (int64_t r = 0; r < seen->replicas; r++) {
        assert_all_near(seen->evaluated + (r * seen->count), mean, seen->count, tolerance);
    }
    free(mean);
}

static int64_t peer(const char *topology, int64_t i, int64_t n, int64_t t) {
    const int64_t hop = 1LL << (t % (int64_t)ceil(log2((double)n)));
    if (string_equal(topology, "ring")) {
        return (t % 2 == 0 ? i - 1 + n : i + 1) % n;
    }
    if (string_equal(topology, "ring_pairs")) {
        return t % 2 == 0 ? i ^ 1 : (((i + n - 1) % n ^ 1) + 1) % n;
    }
    return string_equal(topology, "hypercube") ? i ^ hop : (i - hop + n) % n;
}

static void mix(double *x, const view *seen, const char *topology, int64_t t) {
    const int64_t n = seen->replicas;
    double *mixed = memory_new((size_t)(n * seen->count), sizeof *mixed);
    for (int64_t i = 0; i < n; i++) {
        for (int64_t j = 0; j < n; j++) {
            const double pair = 0.5 * ((j == i) + (j == peer(topology, i, n, t)));
            add_share(mixed + (i * seen->count), x + (j * seen->count), seen->count,
                      string_equal(topology, "complete") ? 1 / (double)n : pair);
        }
    }
    memcpy(x, mixed, (size_t)(n * seen->count) * sizeof *x);
    free(mixed);
}

static void clipped_gradient(double *g, const double *x, const view *seen, int64_t worker,
                             int64_t t, double most) {
    double square = 0;
    for (int64_t k = 0; k < seen->count; k++) {
        const ablate_key key = bowl_key(seen->names[k], worker, t);
        const double centre = ablate_random_normal(key, (uint64_t)seen->places[k]);
        g[k] = seen->names[k][0] ? (double)(worker + 1) * (x[k] - centre) : 0;
        square += g[k] * g[k];
    }
    for (int64_t k = 0; k < seen->count; k++) {
        g[k] *= fmin(1, most / (sqrt(square) + 1e-6));
    }
}

/* A large epsilon keeps AdamW from hiding the scale of a clipped gradient. */
static const double lr = 0.05, decay = 0.5, beta1 = 0.9, beta2 = 0.98, epsilon = 1;

static double *train_in_doubles(const view *seen, const char *topology, bool awc, double most) {
    const int64_t total = seen->replicas * seen->count;
    double *x = memory_new(4 * (size_t)total, sizeof *x);
    double *g = x + total;
    double *m = g + total;
    double *v = m + total;
    for (int64_t k = 0; k < total; k++) {
        x[k] = seen->first[k % seen->count];
    }
    for (int64_t t = 0; t < STEPS; t++) {
        for (int64_t i = 0; i < seen->replicas; i++) {
            clipped_gradient(g + (i * seen->count), x + (i * seen->count), seen, i, t, most);
        }
        if (awc) {
            mix(x, seen, topology, t);
        }
        for (int64_t k = 0; k < total; k++) {
            m[k] = (beta1 * m[k]) + ((1 - beta1) * g[k]);
            v[k] = (beta2 * v[k]) + ((1 - beta2) * g[k] * g[k]);
            const double u = m[k] / (1 - pow(beta1, (double)t + 1)) /
                             (sqrt(v[k] / (1 - pow(beta2, (double)t + 1))) + epsilon);
            x[k] = seen->names[k % seen->count][0] ? ((1 - (lr * decay)) * x[k]) - (lr * u) : x[k];
        }
        if (!awc) {
            mix(x, seen, topology, t);
        }
    }
    return x;
}

static void check_mixing(rig *self, view *seen, const char *topology, int workers, bool awc,
                         double most) {
    rig_set(self,
            "'train.workers': %d, 'train.batch_size': %d, 'trick.mixing.enabled': true,"
            "'trick.mixing.topology': '%s', 'trick.mixing.order': '%s',"
            "'trick.grad_clip.enabled': true, 'trick.grad_clip.max_norm': %f",
            workers, workers, topology, awc ? "awc" : "atc", most);
    for (int i = 0; i < 2; i++) {
        const char *name = i ? "gains" : "matrices";
        rig_set(self, "'optimizer.%s.name': 'adamw', 'optimizer.%s.lr': %f", name, name, lr);
        rig_set(self, "'optimizer.%s.beta1': %f, 'optimizer.%s.beta2': %f", name, beta1, name,
                beta2);
        rig_set(self, "'optimizer.%s.weight_decay': %f, 'optimizer.%s.epsilon': %f", name, decay,
                name, epsilon);
    }
    assert_int_equal(rig_train(self).status, TRIAL_OK);
    double *expected = train_in_doubles(seen, topology, awc, most);
    assert_all_near(seen->trained, expected, workers * seen->count, 5e-6);
    assert_mean_is_evaluated(seen, expected, 5e-6);
    free(expected);
}

/* The limit of 15 clips every worker but the first. */
static void mixing_and_clipping_follow_their_formulas(void **state) {
    view seen = {0};
    start(*state, &seen);
    static const struct {
        const char *topology;
        int workers;
    } cases[] = {{"complete", 3},    {"complete", 8},    {"ring", 2},        {"ring", 5},
                 {"exponential", 2}, {"exponential", 6}, {"exponential", 8}, {"ring_pairs", 6},
                 {"hypercube", 8},   {"exponential", 33}};
    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++) {
        check_mixing(*state, &seen, cases[i / 2].topology, cases[i / 2].workers, i % 2 == 0, 15);
    }
    view_free(&seen);
}

static void long_and_many_parameters_are_mixed_and_clipped(void **state) {
    view seen = {0};
    start(*state, &seen);
    rig_set(*state, "'model.wide': 2999, 'model.gains': 140");
    check_mixing(*state, &seen, "ring", 3, true, 150);
    view_free(&seen);
}

/* Without mixing, workers have nothing to do with each other. */
static void check_against_lone_workers(rig *self, view *seen, double tolerance) {
    enum { WORKERS = 3 };
    rig_set(self, "'train.workers': %d, 'model.first': 0", WORKERS);
    (void)rig_train(self);
    view packed = view_copy(seen);
    const size_t count = (size_t)packed.count;
    double *evaluated = memory_new(WORKERS * count, sizeof *evaluated);
    for (size_t worker = 0; worker < WORKERS; worker++) {
        rig_set(self, "'train.workers': 1, 'model.first': %zu", worker);
        (void)rig_train(self);
        assert_memory_equal(packed.first + (worker * count), seen->first, count * sizeof(double));
        assert_all_near(packed.trained + (worker * count), seen->trained, packed.count, tolerance);
        memcpy(evaluated + (worker * count), seen->evaluated, count * sizeof(double));
    }
    assert_mean_is_evaluated(&packed, evaluated, tolerance);
    free(evaluated);
    view_free(&packed);
}

static void every_optimizer_trains_each_worker_as_if_alone(void **state) {
    rig *self = *state;
    view seen = {0};
    start(self, &seen);
    strings names = rig_optimizers(self);
    assert_true(names.count >= 7);
    /* Longer sides give factors a null space, whose basis would follow a GPU's rounding. */
    rig_set(self, "'optimizer.matrices.every': 2, 'optimizer.matrices.max_side': %d",
            rig_on_cpu(self) ? 100 : 5);
    for (size_t i = 0; i < 2 * names.count; i++) {
        const char *name = names.items[i / 2];
        const bool iterates = string_ends_with(name, "muon") || string_equal(name, "scion");
        const bool cautious = i % 2 == 1 && (rig_on_cpu(self) || !iterates);
        rig_set(self,
                "'optimizer.matrices.name': '%s', 'train.workers': 2, "
                "'optimizer.matrices.cautious': %s",
                name, cautious ? "true" : "false");
        if (string_equal(name, "prodigy")) {
            rig_assert_refused(self, ABLATE_BAD_INPUT, "needs train.workers = 1");
        } else {
            check_against_lone_workers(self, &seen,
                                       iterates && !rig_on_cpu(self) ? 5e-3 : 5e-6); /* bf16 */
        }
    }
    strings_free(&names);
    view_free(&seen);
}

static void general_tricks_treat_each_worker_as_if_alone(void **state) {
    view seen = {0};
    start(*state, &seen);
    rig_set(*state, "'trick.ema.enabled': true, 'trick.lookahead.enabled': true,"
                    "'trick.lookahead.every': 2, 'trick.grad_clip.enabled': true,"
                    "'trick.grad_clip.max_norm': 15.0, 'optimizer.gains.freeze_after': '3 steps',"
                    "'trick.sam.enabled': true, 'trick.sam.rho': 1.0");
    check_against_lone_workers(*state, &seen, 5e-6);
    /* The bowl's passes leave its statistic alone, so that is the workers' mean too. */
    rig_set(*state, "'trick.ema.enabled': false, 'trick.swa.enabled': true,"
                    "'trick.swa.start': '2 steps', 'trick.swa.every': '2 steps'");
    check_against_lone_workers(*state, &seen, 5e-6);
    assert_memory_not_equal(seen.evaluated, seen.trained, (size_t)seen.count * sizeof(double));
    view_free(&seen);
}

static void an_evaluation_between_steps_changes_no_bit(void **state) {
    rig *self = *state;
    view seen = {0};
    start(self, &seen);
    rig_set(self, "'train.workers': 3, 'trick.mixing.enabled': true,"
                  "'trick.mixing.topology': 'ring', 'trick.ema.enabled': true");
    (void)rig_train(self);
    view plain = view_copy(&seen);

    void *scratch = NULL;
    assert_int_equal(scratch_enter(&scratch), 0);
    const json_t *config = self->config;
    char *stem = (char[]){"packed"};
    const engine_job job = {.configs = &config,
                            .config_count = 1,
                            .save = {1U << SAVED_CURVES | 1U << SAVED_WEIGHTS, 1},
                            .stems = &stem};
    engine_result result;
    ablate_error error;
    assert_int_equal(engine_train(self->engine, &job, &result, &error), ABLATE_OK);
    assert_memory_equal(seen.trained, plain.trained, 3 * (size_t)seen.count * sizeof(double));

    /* The file holds one model: the mean. */
    text file = {0};
    assert_int_equal(file_read(&file, "packed.safetensors", SIZE_MAX, &error), ABLATE_OK);
    uint64_t header = 0;
    memcpy(&header, file.data, sizeof header);
    const float *saved = (const float *)(file.data + sizeof header + header);
    assert_int_equal(file.length, sizeof header + header + ((size_t)seen.count * sizeof *saved));
    for (int64_t i = 0; i < seen.count; i++) {
        assert_near(saved[i], seen.evaluated[i], 0);
    }
    text_free(&file);
    assert_int_equal(scratch_leave(&scratch), 0);
    view_free(&plain);
    view_free(&seen);
}

static void mixing_changes_nothing_for_one_worker(void **state) {
    rig_use_toys(*state);
    const engine_result plain = rig_train(*state);
    rig_set(*state, "'trick.mixing.enabled': true, 'trick.mixing.topology': 'ring_pairs'");
    const engine_result mixed = rig_train(*state);
    assert_near(metric_of(&mixed, "loss"), metric_of(&plain, "loss"), 0);
}

static void the_model_predicts_with_the_mean_unasked(void **state) {
    view seen = {0};
    start(*state, &seen);
    rig_set(*state, "'train.workers': 3");
    const engine_result watched = rig_train(*state);
    rig_set(*state, "'trick.late_spy.enabled': false");
    const engine_result plain = rig_train(*state);
    assert_near(metric_of(&plain, "loss"), metric_of(&watched, "loss"), 0);
    view_free(&seen);
}

static void unsuitable_numbers_of_workers_are_refused(void **state) {
    rig *self = *state;
    rig_set(self, "'train.workers': 2");
    rig_assert_refused(self, ABLATE_BAD_INPUT, "model airbench has no replicas");
    rig_use_toys(self);
    rig_set(self, "'train.workers': 5");
    rig_assert_refused(self, ABLATE_BAD_INPUT, "(24) must be a multiple of train.workers (5)");
    rig_set(self, "'train.workers': 3, 'trick.mixing.enabled': true,"
                  "'trick.mixing.topology': 'ring_pairs'");
    rig_assert_refused(self, ABLATE_BAD_INPUT, "needs an even train.workers");
    rig_set(self, "'train.workers': 6, 'trick.mixing.topology': 'hypercube'");
    rig_assert_refused(self, ABLATE_BAD_INPUT, "needs a power of 2");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(mixing_and_clipping_follow_their_formulas),
        cmocka_unit_test(long_and_many_parameters_are_mixed_and_clipped),
        cmocka_unit_test(every_optimizer_trains_each_worker_as_if_alone),
        cmocka_unit_test(general_tricks_treat_each_worker_as_if_alone),
        cmocka_unit_test(an_evaluation_between_steps_changes_no_bit),
        cmocka_unit_test(mixing_changes_nothing_for_one_worker),
        cmocka_unit_test(the_model_predicts_with_the_mean_unasked),
        cmocka_unit_test(unsuitable_numbers_of_workers_are_refused),
    };
    return rig_run_tests(tests, COUNT_OF(tests));
}
