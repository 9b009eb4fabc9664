/* Whole steps of the ladder model: recorded against called, and a GPU's against the CPU's. */
#include "engine/rig.h"
#include "support/slope.h"

enum { CLOUD_ROWS = 2500, CLOUD_TEST = 77, CLOUD_FEATURES = 60, CLOUD_CLASSES = 10 };

/* The data set `cloud`: normal vectors, each a little nearer to its class's axis. */
typedef struct cloud {
    float inputs[CLOUD_ROWS][CLOUD_FEATURES];
    int32_t labels[CLOUD_ROWS];
} cloud;

static ablate_status load_cloud(void *state, const char *folder, ablate_data *data,
                                ablate_error *error) {
    (void)folder;
    (void)error;
    cloud *self = state;
    for (int row = 0; row < CLOUD_ROWS; row++) {
        self->labels[row] = row % CLOUD_CLASSES;
        for (int i = 0; i < CLOUD_FEATURES; i++) {
            self->inputs[row][i] = ablate_random_normal(row, i) + (float)(i == self->labels[row]);
        }
    }
    *data->shape = (ablate_data_shape){
        .kind = ABLATE_DATA_VECTORS, .classes = CLOUD_CLASSES, .features = CLOUD_FEATURES};
    *data->train = (ablate_split){CLOUD_ROWS, self->inputs, self->labels};
    *data->test = (ablate_split){CLOUD_TEST, self->inputs, self->labels};
    return ABLATE_OK;
}

static const ablate_dataset cloud_hooks = {.load = load_cloud, .kind = ABLATE_DATA_VECTORS};
static const ablate_plugin cloud_entry = {ABLATE_DATASET(cloud_hooks), .name = "cloud",
                                          .state_size = sizeof(cloud)};

enum { MOST_PARAMS = 128 };

/* The last step's gradients, and the weights after it. */
typedef struct outcome {
    float *grads, *weights;
    size_t weight_bytes;
    int32_t param_count;
    ablate_param params[MOST_PARAMS]; /* without their names */
    double loss;
} outcome;

static void note_gradients(void *state, ablate_trial *trial) {
    outcome *seen = context_of(state);
    if (trial->step == trial->steps - 1) {
        seen->grads = fetch(trial, trial->grads);
        seen->param_count = trial->param_count;
        for (int32_t i = 0; i < trial->param_count; i++) {
            seen->params[i] = *trial->params[i];
        }
    }
}

static void note_weights(void *state, ablate_trial *trial) {
    outcome *seen = context_of(state);
    seen->weights = fetch(trial, trial->weights);
    seen->weight_bytes = ablate_tensor_bytes(trial->weights);
}

static void choose_ladder(rig *self, outcome *latest) {
    static const ablate_trick hooks = {.before_update = note_gradients,
                                       .after_training = note_weights};
    ablate_error error;
    assert_int_equal(registry_add(self->plugins, &cloud_entry, "cloud", &error), ABLATE_OK);
    json_object_clear(self->config);
    rig_add_trick(self, "probe", &hooks, latest);
    rig_set(self, "'dataset.name': 'cloud', 'model.name': 'ladder',"
                  "'optimizer.matrices.name': 'adam', 'optimizer.units.name': 'adam'");
}

static outcome train(rig *self, outcome *latest) {
    *latest = (outcome){0};
    const engine_result result = rig_train(self);
    outcome kept = *latest;
    kept.loss = metric_of(&result, "loss");
    assert_true(isfinite(kept.loss));
    return kept;
}

static void outcome_free(outcome *self) {
    free(self->grads);
    free(self->weights);
}

static double sum_of_squares(const float *x, int64_t count) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++) {
        sum += (double)x[i] * x[i];
    }
    return sum;
}

/* A group that freezes makes the model record its step anew. */
static void recording_changes_no_bit(void **state) {
    rig *self = *state;
    outcome latest;
    choose_ladder(self, &latest);
    rig_set(self, "'optimizer.matrices.lr': 0.008, 'optimizer.units.lr': 0.008,"
                  "'optimizer.units.freeze_after': '12 steps', 'train.steps': 20");
    rig_set(self, rig_on_cpu(self) ? "'model.widths': [9], 'train.batch_size': 8,"
                                     "'dataset.train_limit': 16"
                                   : "'train.batch_size': 1000");
    const char *const precisions[] = {"tf32", "bf16"};
    for (size_t i = 0; i < COUNT_OF(precisions); i++) {
        rig_set(self, "'model.precision': '%s', 'model.capture': true", precisions[i]);
        outcome recorded = train(self, &latest);
        rig_set(self, "'model.capture': false");
        outcome called = train(self, &latest);
        assert_memory_equal(recorded.weights, called.weights, called.weight_bytes);
        assert_near(recorded.loss, called.loss, 0);
        for (int32_t k = 0; k < recorded.param_count; k++) {
            const ablate_param *param = &recorded.params[k];
            if (param->role != ABLATE_ROLE_STATISTIC) {
                const double squares = sum_of_squares(recorded.grads + param->offset,
                                                      ablate_tensor_count(param->value));
                assert_int_equal(squares == 0, param->frozen);
            }
        }
        outcome_free(&recorded);
        outcome_free(&called);
    }
}

/* The largest |found - expected| / |expected| of a parameter's gradient. NaN if any is, or has the
 * wrong scale. */
static double gradient_error(const outcome *found, const outcome *expected, bool matrices_only) {
    double worst = 0;
    for (int32_t k = 0; k < expected->param_count; k++) {
        const ablate_param *param = &expected->params[k];
        const bool is_matrix = param->role == ABLATE_ROLE_MATRIX || param->role == ABLATE_ROLE_HEAD;
        const bool counts = matrices_only ? is_matrix : param->role != ABLATE_ROLE_STATISTIC;
        const int64_t count = counts ? ablate_tensor_count(param->value) : 0;
        double misses = 0;
        for (int64_t i = param->offset; i < param->offset + count; i++) {
            misses += pow((double)found->grads[i] - expected->grads[i], 2);
        }
        const float *exact = expected->grads + param->offset;
        if (!slope_is_one(param->name, found->grads + param->offset, exact, count)) {
            return NAN;
        }
        const double error = count ? sqrt(misses / sum_of_squares(exact, count)) : 0;
        worst = error > worst || isnan(error) ? error : worst;
    }
    return worst;
}

/* Rounding tips a few ReLUs over, and each moves the gradients far more than the rounding itself:
 * a share s of them, by about the root of s. The units' gradients are sums that largely cancel, so
 * they are compared in fp32 alone. */
static void a_gpu_takes_the_steps_of_the_cpu(void **state) {
    rig *self = *state;
    if (rig_on_cpu(self)) {
        skip();
    }
    const char *const networks[] = {
        "'model.widths': [1000, 500, 250, 250, 250], 'train.batch_size': 1000",
        "'model.widths': [131, 37, 70], 'train.batch_size': 2499",
        "'model.widths': [33], 'train.batch_size': 250",
    };
    const struct {
        const char *name;
        double gradients, loss;
    } precisions[] = {{"fp32", 0.02, 1e-5}, {"tf32", 0.25, 1e-3}, {"bf16", 0.6, 3e-3}};
    outcome latest;
    choose_ladder(self, &latest);
    rig_set(self, "'optimizer.matrices.lr': 0, 'optimizer.units.lr': 0, 'train.steps': 2");
    rig cpu = *self;
    cpu.engine = NULL;
    rig_reopen(&cpu, "cpu");
    int failures = 0;
    for (size_t i = 0; i < COUNT_OF(networks); i++) {
        rig_set(self, "%s", networks[i]);
        outcome expected = train(&cpu, &latest);
        for (size_t k = 0; k < COUNT_OF(precisions); k++) {
            rig_set(self, "'model.precision': '%s'", precisions[k].name);
            outcome found = train(self, &latest);
            const double gradients = gradient_error(&found, &expected, k != ABLATE_FP32);
            const double loss = fabs(found.loss / expected.loss - 1);
            printf("%s, %s: gradients differ by %.2g, test losses by %.2g\n", networks[i],
                   precisions[k].name, gradients, loss);
            failures += !(gradients <= precisions[k].gradients && loss <= precisions[k].loss);
            outcome_free(&found);
        }
        outcome_free(&expected);
    }
    engine_close(cpu.engine);
    assert_int_equal(failures, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(recording_changes_no_bit),
        cmocka_unit_test(a_gpu_takes_the_steps_of_the_cpu),
    };
    return rig_run_tests(tests, COUNT_OF(tests));
}
