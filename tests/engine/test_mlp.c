/* The mlp model, against a forward pass in doubles and its finite differences. */
#include "rig.h"

enum { BATCH = 5, LAYERS = 3, WIDEST = 4 * 4 * 3, CLASSES = 3 };
static const int sizes[LAYERS + 1] = {WIDEST, 7, 6, CLASSES};

typedef struct probe {
    float inputs[BATCH][WIDEST], targets[BATCH][CLASSES];
    float *weights, *grads;
    int64_t matrices[LAYERS], biases[LAYERS]; /* offsets */
} probe;

/* The biases start at zero, which would hide them. */
static void draw_biases(void *state, ablate_trial *trial) {
    probe *seen = context_of(state);
    for (int i = 0; i < LAYERS; i++) {
        const ablate_param *bias = trial->params[2 * i + 1];
        trial->ops->fill_uniform(trial->device, bias->value, (ablate_key)i, -0.2F, 0.4F);
        seen->matrices[i] = trial->params[2 * i]->offset;
        seen->biases[i] = bias->offset;
    }
}

static void note_batch(void *state, ablate_trial *trial, ablate_batch *batch) {
    probe *seen = context_of(state);
    ablate_download(trial, seen->inputs, batch->inputs);
    ablate_download(trial, seen->targets, batch->targets);
}

static void note_gradients(void *state, ablate_trial *trial) {
    probe *seen = context_of(state);
    seen->weights = fetch(trial, trial->weights);
    seen->grads = fetch(trial, trial->grads);
}

static double example_loss(const probe *seen, int example) {
    double values[LAYERS + 1][WIDEST] = {0};
    for (int i = 0; i < WIDEST; i++) {
        values[0][i] = seen->inputs[example][i];
    }
    for (int layer = 0; layer < LAYERS; layer++) {
        for (int out = 0; out < sizes[layer + 1]; out++) {
            const float *row = seen->weights + seen->matrices[layer] + out * sizes[layer];
            double sum = seen->weights[seen->biases[layer] + out];
            for (int in = 0; in < sizes[layer]; in++) {
                sum += row[in] * values[layer][in];
            }
            values[layer + 1][out] = layer < LAYERS - 1 ? fmax(sum, 0) : sum;
        }
    }
    double odds = 0;
    double right = 0;
    for (int k = 0; k < CLASSES; k++) {
        odds += exp(values[LAYERS][k]);
        right += seen->targets[example][k] * values[LAYERS][k];
    }
    return log(odds) - right;
}

static double mean_loss(const probe *seen) {
    double sum = 0;
    for (int example = 0; example < BATCH; example++) {
        sum += example_loss(seen, example);
    }
    return sum / BATCH;
}

/* Returns the gradient's sum of squares. */
static double check_slopes(const probe *seen, int64_t first, int64_t count) {
    double squares = 0;
    for (int64_t i = first; i < first + count; i++) {
        const float weight = seen->weights[i];
        const double here = mean_loss(seen);
        seen->weights[i] += 1e-6F;
        assert_near(seen->grads[i], (mean_loss(seen) - here) / (seen->weights[i] - weight), 1e-5);
        seen->weights[i] = weight;
        squares += seen->grads[i] * seen->grads[i];
    }
    return squares;
}

static void choose_mlp(rig *self) {
    rig_set(self, "'model.name': 'mlp', 'model.widths': [7, 6], 'optimizer.hidden.name': 'adamw',"
                  "'optimizer.hidden.lr': 0.01");
}

static void its_loss_and_every_gradient_are_right(void **state) {
    rig *self = *state;
    probe seen = {0};
    const ablate_trick hooks = {
        .after_init = draw_biases, .on_targets = note_batch, .before_update = note_gradients};
    rig_add_trick(self, "probe", &hooks, &seen);
    choose_mlp(self);
    rig_set(self,
            "'dataset.height': 4, 'dataset.width': 4, 'train.steps': 1, 'train.batch_size': %d",
            BATCH);
    const engine_result result = rig_train(self);
    assert_near(metric_of(&result, "train_loss"), mean_loss(&seen), 1e-6);
    for (int i = 0; i < LAYERS; i++) {
        assert_true(check_slopes(&seen, seen.matrices[i], sizes[i] * sizes[i + 1]) > 1e-4);
        assert_true(check_slopes(&seen, seen.biases[i], sizes[i + 1]) > 1e-4);
    }
    free(seen.weights);
    free(seen.grads);
}

static void it_learns_the_stripes_in_each_precision(void **state) {
    rig *self = *state;
    choose_mlp(self);
    const char *const precisions[] = {"fp32", "tf32", "bf16"};
    for (size_t i = 0; i < COUNT_OF(precisions); i++) {
        rig_set(self, "'model.widths': [32, 32], 'train.steps': 30, 'model.precision': '%s'",
                precisions[i]);
        const engine_result result = rig_train(self);
        assert_near(metric_of(&result, "accuracy"), 100, 0);
    }
}

static void it_refuses_smaller_images(void **state) {
    rig *self = *state;
    choose_mlp(self);
    rig_set(self, "'trick.resize.enabled': true, 'trick.resize.sides': [8, 10]");
    rig_assert_refused(self, ABLATE_BAD_INPUT,
                       "layer flatten: it needs the images at their full size");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(its_loss_and_every_gradient_are_right),
        cmocka_unit_test(it_learns_the_stripes_in_each_precision),
        cmocka_unit_test(it_refuses_smaller_images),
    };
    return rig_run_tests(tests, COUNT_OF(tests));
}
