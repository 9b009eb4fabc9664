/* Muon's blur and taper on filters of many shapes, against their formulas in doubles. */
#include "engine/toys.h"
#include "support/newton_schulz.h"

#include <stdlib.h>

enum { STEPS = 2, LARGEST = 136 * 3 * 3 * 40 };
#define MOMENTUM 0.6
#define RATE 0.25

typedef struct layer {
    const char *name;
    int rows, height, width, inputs; /* without a height, a matrix */
} layer;

static const layer layers[] = {
    {"wide", 136, 3, 3, 40}, {"small", 4, 3, 3, 4},  {"unaligned", 8, 3, 3, 3},
    {"tall", 290, 3, 3, 16}, {"even", 5, 2, 2, 8},   {"column", 6, 5, 1, 8},
    {"oblong", 4, 3, 5, 12}, {"point", 6, 1, 1, 36}, {"matrix", 5, 0, 0, 36},
};

static ablate_status declare(void *state, ablate_trial *trial, ablate_error *error) {
    (void)state;
    (void)error;
    for (const layer *one = layers; one < layers + COUNT_OF(layers); one++) {
        trial->host->param(
            trial, one->name, one->height ? ABLATE_ROLE_FILTERS : ABLATE_ROLE_MATRIX, "filters",
            one->height ? ABLATE_SHAPE(one->rows, one->height, one->width, one->inputs)
                        : ABLATE_SHAPE(one->rows, one->inputs));
    }
    return ABLATE_OK;
}

static void start(void *state, ablate_trial *trial) {
    (void)state;
    ABLATE_COMBINE(trial, trial->weights, {0});
}

static void descend(void *state, ablate_trial *trial, ablate_tensor losses,
                    const ablate_batch *batch) {
    (void)state;
    (void)batch;
    for (int32_t i = 0; i < trial->param_count; i++) {
        trial->ops->fill_uniform(trial->device, trial->params[i]->grad, (ablate_key)trial->step, 0,
                                 1);
        ABLATE_COMBINE(trial, trial->params[i]->grad, {1, trial->params[i]->grad}, {-0.5});
    }
    ABLATE_COMBINE(trial, losses, {0});
}

typedef struct rule {
    double blur, taper;
    int iterations;
    bool apart;    /* the descent is not fused */
    double ascent; /* these gradients ignore the weights, so it must leave no trace */
    double tolerance;
    int checked;
} rule;

static int taps_of(const layer *one) {
    return one->height ? one->height * one->width : 1;
}

static double blurred_gradient(const layer *one, double blur, int step, int index) {
    const int width = one->height ? one->width : 1;
    const int tap = index / one->inputs % taps_of(one);
    double sum = 0;
    for (int other = 0; other < taps_of(one); other++) {
        const int dy = abs((other / width) - (tap / width));
        const int dx = abs((other % width) - (tap % width));
        const int from = index + ((other - tap) * one->inputs);
        if (dy < 2 && dx < 2) {
            sum += pow(blur, dy + dx) *
                   (ablate_random_uniform((ablate_key)step, (uint64_t)from) - 0.5);
        }
    }
    return sum;
}

static double unscaled_taper(const layer *one, double taper, int tap) {
    if (!one->height) {
        return 1;
    }
    const int y = tap / one->width;
    const int x = tap % one->width;
    return pow(taper, fabs(y - ((one->height - 1) / 2.0)) + fabs(x - ((one->width - 1) / 2.0)));
}

static void check_layer(const layer *one, const rule *used, const float *found) {
    static double x[LARGEST];
    const int taps = taps_of(one);
    const int count = one->rows * taps * one->inputs;
    double *velocity = memory_new((size_t)count, sizeof(double));
    double *weights = memory_new((size_t)count, sizeof(double));
    double mean_square = 0;
    for (int tap = 0; tap < taps; tap++) {
        mean_square += pow(unscaled_taper(one, used->taper, tap), 2) / taps;
    }
    for (int step = 0; step < STEPS; step++) {
        for (int i = 0; i < count; i++) {
            const double gradient = blurred_gradient(one, used->blur, step, i);
            velocity[i] = (MOMENTUM * velocity[i]) + gradient;
            x[i] = gradient + (MOMENTUM * velocity[i]);
        }
        newton_schulz(x, one->rows, taps * one->inputs, (double[]){3.4445, -4.775, 2.0315},
                      used->iterations);
        for (int i = 0; i < count; i++) {
            weights[i] -= RATE * x[i] * unscaled_taper(one, used->taper, i / one->inputs % taps) /
                          sqrt(mean_square);
        }
    }
    for (int i = 0; i < count; i++) {
        x[i] = found[i] - weights[i];
    }
    const double error = norm_of(x, count) / norm_of(weights, count);
    if (!(error <= used->tolerance)) {
        print_error("in the layer %s\n", one->name);
    }
    free(velocity);
    free(weights);
    assert_near(error, 0, used->tolerance);
}

static void check_weights(void *state, ablate_trial *trial) {
    rule *used = context_of(state);
    for (const layer *one = layers; one < layers + COUNT_OF(layers); one++, used->checked++) {
        float *found = fetch(trial, param_of(trial, one->name)->value);
        check_layer(one, used, found);
        free(found);
    }
}

static void filters_are_blurred_and_tapered(void **state) {
    static const char *const groups[] = {"filters", NULL};
    static const ablate_model slope = {.groups = groups,
                                       .setup = declare,
                                       .init = start,
                                       .backpropagate = descend,
                                       .predict = predict_zeros,
                                       .data_kinds = 1U << ABLATE_DATA_VECTORS};
    static const rule rules[] = {{0.3, 0.6, 3},
                                 {-0.25, 1, 1},
                                 {0, 1.5, 4},
                                 {0.3, 0.6, 2, .apart = true},
                                 {0.3, 0.6, 3, .ascent = 1}};
    rig *self = *state;
    rule used;
    ablate_error error;
    const ablate_plugin entry = {ABLATE_MODEL(slope), .name = "slope"};
    assert_int_equal(registry_add(self->plugins, &entry, "slope", &error), ABLATE_OK);
    rig_use_toys(self);
    json_object_clear(self->config);
    static const ablate_trick checker = {.after_training = check_weights};
    rig_add_trick(self, "checker", &checker, &used);
    rig_set(self,
            "'dataset.name': 'blobs', 'model.name': 'slope', 'train.steps': %d, "
            "'train.batch_size': 2, 'optimizer.filters.name': 'muon', 'optimizer.filters.lr': %g, "
            "'optimizer.filters.schedule': 'constant', 'optimizer.filters.rescale': false",
            STEPS, RATE);
    for (size_t i = 0; i < COUNT_OF(rules); i++) {
        used = rules[i];
        used.tolerance = rig_on_cpu(self) ? 1e-5 : 0.03; /* bf16 */
        rig_set(self,
                "'optimizer.filters.blur': %f, 'optimizer.filters.taper': %f, "
                "'optimizer.filters.iterations': %d, 'optimizer.filters.cautious_decay': %s, "
                "'optimizer.filters.ascent': %f",
                used.blur, used.taper, used.iterations, used.apart ? "true" : "false", used.ascent);
        (void)rig_train(self);
        assert_int_equal(used.checked, COUNT_OF(layers));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(filters_are_blurred_and_tapered)};
    return rig_run_tests(tests, COUNT_OF(tests));
}
