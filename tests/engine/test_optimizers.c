/* Optimizers and schedules, fed with made-up gradients, against their formulas in doubles. */
#include "rig.h"

#include "support/newton_schulz.h"

#include <string.h>

/* The subject is layer 2's filters: 4 rows of 3 x 3 x 4. */
enum { ROWS = 4, COLUMNS = 36, SIZE = ROWS * COLUMNS, STEPS = 10, BATCH = 16 };

typedef struct history {
    bool unit_grads;
    double weights[STEPS + 1][SIZE]; /* before each step, and after the last */
    double grads[STEPS][SIZE];
    double evaluated[SIZE];
} history;

static void copy_out(double *to, const ablate_trial *trial, ablate_tensor from) {
    float *values = fetch(trial, from);
    for (int i = 0; i < SIZE; i++) {
        to[i] = values[i];
    }
    free(values);
}

static void feed(void *state, ablate_trial *trial) {
    history *seen = context_of(state);
    const ablate_param *subject = param_of(trial, "layer2.filters");
    if (seen->unit_grads) {
        ABLATE_COMBINE(trial, subject->grad, {1});
    } else {
        trial->ops->fill_normal(trial->device, subject->grad, (ablate_key)trial->step, 0.5F);
    }
    copy_out(seen->grads[trial->step], trial, subject->grad);
    copy_out(seen->weights[trial->step], trial, subject->value);
}

static void finish(void *state, ablate_trial *trial) {
    history *seen = context_of(state);
    copy_out(seen->weights[STEPS], trial, param_of(trial, "layer2.filters")->value);
}

static void note_evaluated(void *state, ablate_trial *trial) {
    history *seen = context_of(state);
    copy_out(seen->evaluated, trial, param_of(trial, "layer2.filters")->value);
}

static void watch(rig *self, history *seen) {
    rig_add_trick(self, "feeder",
                  &(ablate_trick){.before_update = feed,
                                  .after_training = finish,
                                  .enter_eval = note_evaluated},
                  seen);
    rig_set(self, "'model.widths': [%d], 'train.steps': %d", ROWS, STEPS);
}

static void assert_step(const history *seen, int step, const double *expected, double tolerance) {
    for (int i = 0; i < SIZE; i++) {
        assert_near(seen->weights[step + 1][i], expected[i], tolerance);
    }
}

static void sgd_follows_its_formula(void **state) {
    rig *self = *state;
    history seen = {0};
    watch(self, &seen);
    for (int nesterov = 0; nesterov < 2; nesterov++) {
        rig_set(self,
                "'optimizer.filters.name': 'sgd', 'optimizer.filters.lr': 0.05,"
                "'optimizer.filters.momentum': 0.7, 'optimizer.filters.decay': 0.002,"
                "'optimizer.filters.schedule': 'linear', 'optimizer.filters.nesterov': %s",
                nesterov ? "true" : "false");
        rig_train(self);
        double m[SIZE] = {0};
        double w[SIZE];
        memcpy(w, seen.weights[0], sizeof w);
        for (int step = 0; step < STEPS; step++) {
            for (int i = 0; i < SIZE; i++) {
                const double g = seen.grads[step][i] + 0.002 * BATCH / 0.05 * w[i];
                m[i] = 0.7 * m[i] + g;
                w[i] -= 0.05 * (1 - step / 10.0) * (nesterov ? g + 0.7 * m[i] : m[i]);
            }
            assert_step(&seen, step, w, 1e-6);
        }
    }
}

static void adamw_follows_its_formula(void **state) {
    rig *self = *state;
    history seen = {0};
    watch(self, &seen);
    rig_set(self, "'optimizer.filters.name': 'adamw', 'optimizer.filters.lr': 0.05,"
                  "'optimizer.filters.beta1': 0.8, 'optimizer.filters.beta2': 0.95,"
                  "'optimizer.filters.epsilon': 0.1, 'optimizer.filters.weight_decay': 0.3");
    rig_train(self);
    double m[SIZE] = {0};
    double v[SIZE] = {0};
    double w[SIZE];
    memcpy(w, seen.weights[0], sizeof w);
    for (int step = 0; step < STEPS; step++) {
        for (int i = 0; i < SIZE; i++) {
            const double g = seen.grads[step][i];
            m[i] = 0.8 * m[i] + 0.2 * g;
            v[i] = 0.95 * v[i] + 0.05 * g * g;
            const double mean = m[i] / (1 - pow(0.8, step + 1));
            const double square = v[i] / (1 - pow(0.95, step + 1));
            w[i] -= 0.05 * (mean / (sqrt(square) + 0.1) + 0.3 * w[i]);
        }
        assert_step(&seen, step, w, 2e-6);
    }
}

static void lion_follows_its_formula(void **state) {
    rig *self = *state;
    history seen = {0};
    watch(self, &seen);
    rig_set(self, "'optimizer.filters.name': 'lion', 'optimizer.filters.lr': 0.05,"
                  "'optimizer.filters.beta1': 0.8, 'optimizer.filters.beta2': 0.6,"
                  "'optimizer.filters.weight_decay': 0.3");
    rig_train(self);
    double m[SIZE] = {0};
    double w[SIZE];
    memcpy(w, seen.weights[0], sizeof w);
    for (int step = 0; step < STEPS; step++) {
        for (int i = 0; i < SIZE; i++) {
            const double g = seen.grads[step][i];
            w[i] -= 0.05 * (copysign(1, 0.8 * m[i] + 0.2 * g) + 0.3 * w[i]);
            m[i] = 0.6 * m[i] + 0.4 * g;
        }
        assert_step(&seen, step, w, 2e-6);
    }
}

/* The paper's Algorithm 1, which keeps x and z and derives y. */
static void schedule_free_adamw_trains_at_y_and_evaluates_x(void **state) {
    rig *self = *state;
    history seen = {0};
    watch(self, &seen);
    rig_set(self, "'optimizer.filters.name': 'schedule_free_adamw', 'optimizer.filters.lr': 0.05,"
                  "'optimizer.filters.beta1': 0.8, 'optimizer.filters.beta2': 0.95,"
                  "'optimizer.filters.epsilon': 0.1, 'optimizer.filters.weight_decay': 0.3,"
                  "'optimizer.filters.schedule.warmup': '4 steps'");
    rig_train(self);
    for (int i = 0; i < SIZE; i++) {
        double x = seen.weights[0][i];
        double z = x;
        double v = 0;
        double squared_rates = 0;
        for (int step = 0; step < STEPS; step++) {
            const double g = seen.grads[step][i];
            const double lr = 0.05 * fmin(1, step / 4.0);
            v = 0.95 * v + 0.05 * g * g;
            z -= lr * (g / (sqrt(v / (1 - pow(0.95, step + 1))) + 0.1) + 0.3 * (0.2 * z + 0.8 * x));
            squared_rates += lr * lr;
            x += step > 0 ? lr * lr / squared_rates * (z - x) : 0;
            assert_near(seen.weights[step + 1][i], 0.2 * z + 0.8 * x, 2e-6);
        }
        assert_near(seen.evaluated[i], x, 2e-6);
    }
}

typedef struct matrix_case {
    const char *settings;
    double momentum, weight_decay;
    const char *rescales; /* an x for each step that does */
    int iterations;       /* 0: normalized SGD */
    double abc[3];
    double stagger, ascent, ascent_start;
} matrix_case;

static void reshape(double *x, const matrix_case *rule) {
    if (rule->iterations) {
        newton_schulz(x, ROWS, COLUMNS, rule->abc, rule->iterations);
    } else {
        set_norm(x, SIZE, sqrt(ROWS));
    }
}

static void check_matrix_steps(const history *seen, const matrix_case *rule, double tolerance) {
    double m[SIZE] = {0};
    double uphill[SIZE] = {0};
    for (int step = 0; step < STEPS; step++) {
        double x[SIZE];
        double w[SIZE];
        for (int i = 0; i < SIZE; i++) {
            m[i] = rule->momentum * m[i] + seen->grads[step][i];
            x[i] = seen->grads[step][i] + rule->momentum * m[i];
            w[i] = seen->weights[step][i] - uphill[i];
        }
        reshape(x, rule);
        const double risen = rule->ascent_start + ((1 - rule->ascent_start) * (step + 1) / STEPS);
        if (rule->rescales[step] == 'x') {
            set_norm(w, SIZE, sqrt(ROWS));
        }
        for (int i = 0; i < SIZE; i++) {
            x[i] *= exp(rule->stagger * (step / (double)STEPS - 0.5)); /* the last layer's */
            uphill[i] = step < STEPS - 1 ? rule->ascent * risen * x[i] : 0;
            w[i] += uphill[i] - 0.2 * (x[i] + rule->weight_decay * w[i]);
        }
        assert_step(seen, step, w, tolerance);
    }
}

static void muon_and_normalized_sgd_follow_their_formulas(void **state) {
    rig *self = *state;
    history seen = {0};
    watch(self, &seen);
    const matrix_case cases[] = {
        {"'optimizer.filters.name': 'normalized_sgd'", 0.6, 0, "xxxxxxxxxx", 0, {0}},
        {"'optimizer.filters.name': 'muon'", 0.6, 0, "xxxxxxxxxx", 3, {3.4445, -4.775, 2.0315}},
        {"'optimizer.filters.momentum': 0.9, 'optimizer.filters.weight_decay': 0.5,"
         "'optimizer.filters.rescale': false, 'optimizer.filters.iterations': 2,"
         "'optimizer.filters.coefficients': [2.0, -1.5, 0.5]",
         0.9,
         0.5,
         "..........",
         2,
         {2, -1.5, 0.5}},
        /* The intervals that steps 1 to 10 ask for are 2 2 2 3 3 3 4 4 4 5. */
        {"'optimizer.filters.name': 'normalized_sgd', 'optimizer.filters.rescale': true,"
         "'optimizer.filters.rescale_every': 2, 'optimizer.filters.rescale_growth': 3.0",
         0.9,
         0.5,
         ".x..x...x.",
         0,
         {0}},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        rig_set(self, "%s", cases[i].settings);
        rig_train(self);
        /* A GPU iterates in bf16. A typical step is 0.03. */
        check_matrix_steps(&seen, &cases[i],
                           rig_on_cpu(self) || !cases[i].iterations ? 5e-6 : 5e-3);
    }
}

static void muon_staggers_its_rates_and_looks_uphill(void **state) {
    rig *self = *state;
    history seen = {0};
    watch(self, &seen);
    matrix_case rule = {NULL, 0.6, 0, "xxxxxxxxxx", 3, {3.4445, -4.775, 2.0315}};
    for (int i = 1; i < 4; i++) {
        rule.stagger = i & 1 ? -1.5 : 0;
        rule.ascent = i & 2 ? 0.15 : 0;
        rule.ascent_start = i & 1 ? 0.25 : 1;
        rig_set(self,
                "'optimizer.filters.stagger': %f, 'optimizer.filters.ascent': %f, "
                "'optimizer.filters.ascent_start': %f",
                rule.stagger, rule.ascent, rule.ascent_start);
        rig_train(self);
        check_matrix_steps(&seen, &rule, rig_on_cpu(self) ? 5e-6 : 5e-3);
    }
}

/* With gradients of 1 and no momentum, each step's change is its rate. An epoch is 6 steps. */
static void schedules_give_these_rates(void **state) {
    rig *self = *state;
    history seen = {.unit_grads = true};
    watch(self, &seen);
    rig_set(self, "'optimizer.filters.name': 'sgd', 'optimizer.filters.lr': 0.5,"
                  "'optimizer.filters.momentum': 0.0");
    const struct {
        const char *name, *warmup, *until, *freeze_after;
        double start, floor;
        double rates[STEPS];
    } cases[] = {
        {"constant", "0", "100%", "never", 0, 0, {1, 1, 1, 1, 1, 1, 1, 1, 1, 1}},
        {"constant", "2 steps", "8 steps", "never", 0, .1, {0, .5, 1, 1, 1, 1, 1, 1, .1, .1}},
        {"linear", "0", "100%", "never", 0, 0, {1, .9, .8, .7, .6, .5, .4, .3, .2, .1}},
        {"linear", "23%", "100%", "never", .2, .2, {.2, .6, 1, .9, .8, .7, .6, .5, .4, .3}},
        {"linear", "0", "20 steps", "1 epochs", 0, 0, {1, .95, .9, .85, .8, .75, 0, 0, 0, 0}},
        {"cosine", "0", "1 epochs", "never", 0, 0, {1, .933013, .75, .5, .25, .066987, 0, 0, 0, 0}},
        {"trapezoid", "2 steps", "100%", "never", 0, 0, {0, .5, 1, 1, 1, 1, 1, .75, .5, .25}},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        rig_set(self,
                "'optimizer.filters.schedule': '%s', 'optimizer.filters.schedule.warmup': '%s',"
                "'optimizer.filters.schedule.until': '%s', 'optimizer.filters.freeze_after': '%s',"
                "'optimizer.filters.schedule.start': %f, 'optimizer.filters.schedule.floor': %f,"
                "'optimizer.filters.schedule.cooldown': 0.5",
                cases[i].name, cases[i].warmup, cases[i].until, cases[i].freeze_after,
                cases[i].start, cases[i].floor);
        rig_train(self);
        for (int step = 0; step < STEPS; step++) {
            assert_near(seen.weights[step][0] - seen.weights[step + 1][0],
                        0.5 * cases[i].rates[step], 2e-6);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sgd_follows_its_formula),
        cmocka_unit_test(adamw_follows_its_formula),
        cmocka_unit_test(lion_follows_its_formula),
        cmocka_unit_test(schedule_free_adamw_trains_at_y_and_evaluates_x),
        cmocka_unit_test(muon_and_normalized_sgd_follow_their_formulas),
        cmocka_unit_test(muon_staggers_its_rates_and_looks_uphill),
        cmocka_unit_test(schedules_give_these_rates),
    };
    return rig_run_tests(tests, COUNT_OF(tests));
}
