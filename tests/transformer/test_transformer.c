/* The transformer model through the engine: against a forward pass in doubles and its finite
 * differences, and against itself with the batch cut in other ways. */
#include "counting.h"
#include "engine/rig.h"

#include <string.h>

enum { VOCABULARY = 11, CONTEXT = 5, WIDTH = 8, HEADS = 2, MLP_WIDTH = 6, DEPTH = 2 };
enum { HEAD_WIDTH = WIDTH / HEADS, MOST_WEIGHTS = 1 << 15 };

static void choose_transformer(rig *self) {
    rig_add_plugins(self->plugins, "tests/transformer");
    json_object_clear(self->config);
    rig_set(self,
            "'dataset.name': 'counting', 'dataset.vocabulary': %d, 'dataset.context': %d,"
            "'model.name': 'transformer', 'model.width': %d, 'model.heads': %d,"
            "'model.mlp_width': %d, 'model.depth': %d, 'train.steps': 1, 'train.batch_size': 6",
            VOCABULARY, CONTEXT, WIDTH, HEADS, MLP_WIDTH, DEPTH);
    const char *const groups[] = {"hidden", "embedding", "gains"};
    for (size_t i = 0; i < COUNT_OF(groups); i++) {
        rig_set(self, "'optimizer.%s.name': 'adamw', 'optimizer.%s.lr': 0.01", groups[i],
                groups[i]);
    }
}

/* A step's weights and gradients, and where the parameters lie in them. */
typedef struct probe {
    double weights[MOST_WEIGHTS], grads[MOST_WEIGHTS];
    struct {
        char name[32];
        int64_t offset, count; /* count: of one replica */
    } params[32];
    int param_count, replicas, batch_size;
    int64_t count;
} probe;

/* So that no gain is 1, no two replicas are alike, and attention is far from even. */
static void scramble(void *state, ablate_trial *trial) {
    (void)state;
    for (int32_t i = 0; i < trial->param_count; i++) {
        const ablate_param *param = trial->params[i];
        const float centre = param->role == ABLATE_ROLE_GAIN ? 1 : 0;
        trial->ops->fill_uniform(trial->device, param->value, (ablate_key)i, centre - 0.5F,
                                 centre + 0.5F);
    }
}

static void widen(double *to, const ablate_trial *trial, ablate_tensor from) {
    float *values = fetch(trial, from);
    assert_true(from.shape[0] <= MOST_WEIGHTS);
    for (int64_t i = 0; i < from.shape[0]; i++) {
        to[i] = values[i];
    }
    free(values);
}

static void note_step(void *state, ablate_trial *trial) {
    probe *seen = context_of(state);
    widen(seen->weights, trial, trial->weights);
    widen(seen->grads, trial, trial->grads);
    seen->count = trial->grads.shape[0];
    seen->replicas = trial->replicas;
    seen->batch_size = trial->batch_size;
    seen->param_count = trial->param_count;
    for (int32_t i = 0; i < trial->param_count; i++) {
        const ablate_param *param = trial->params[i];
        (void)snprintf(seen->params[i].name, sizeof seen->params[i].name, "%s", param->name);
        seen->params[i].offset = param->offset;
        seen->params[i].count = ablate_tensor_count(param->value) / trial->replicas;
    }
}

/* The second step is the one seen. Scrambling after the first gets past the host, which makes the
 * replicas equal at the start, and shows that the model renews its copies of the weights. */
static probe *add_probe(rig *self) {
    static const ablate_trick hooks = {.before_update = note_step, .after_update = scramble};
    probe *seen = memory_new(1, sizeof *seen);
    rig_add_trick(self, "probe", &hooks, seen);
    rig_set(self, "'train.steps': 2");
    return seen;
}

typedef struct plain_model {
    const probe *seen;
    int replica;
    double x[CONTEXT][WIDTH], z[CONTEXT][WIDTH];
    int next; /* the parameters are declared in the order of their use, each block's gain last */
} plain_model;

static const double *weights_of(const plain_model *self, int index) {
    return self->seen->weights + self->seen->params[index].offset +
           self->replica * self->seen->params[index].count;
}

static double dot(const double *a, const double *b, int count) {
    double sum = 0;
    for (int i = 0; i < count; i++) {
        sum += a[i] * b[i];
    }
    return sum;
}

/* Starts a block of so many matrices, and returns the index of its first. */
static int normalize(plain_model *self, int matrices) {
    const int first = self->next;
    self->next += matrices + 1;
    const double *gain = weights_of(self, first + matrices);
    for (int t = 0; t < CONTEXT; t++) {
        const double rms = sqrt(dot(self->x[t], self->x[t], WIDTH) / WIDTH + 1e-5);
        for (int i = 0; i < WIDTH; i++) {
            self->z[t][i] = gain[i] * self->x[t][i] / rms;
        }
    }
    return first;
}

static double read_unit(const plain_model *self, int matrix, int unit, int t) {
    return dot(weights_of(self, matrix) + unit * WIDTH, self->z[t], WIDTH);
}

/* Turning both by their positions is turning the query by the distance between them. */
static double score_of(const plain_model *self, int first, int head, int t, int s) {
    const int half = HEAD_WIDTH / 2;
    double score = 0;
    for (int j = 0; j < half; j++) {
        const int unit = head * HEAD_WIDTH + j;
        const double angle = (t - s) * pow(10000, -(double)j / half);
        const double q[] = {read_unit(self, first, unit, t),
                            read_unit(self, first, unit + half, t)};
        score +=
            (q[0] * cos(angle) - q[1] * sin(angle)) * read_unit(self, first + 1, unit, s) +
            (q[0] * sin(angle) + q[1] * cos(angle)) * read_unit(self, first + 1, unit + half, s);
    }
    return score / sqrt(HEAD_WIDTH);
}

static void attend(plain_model *self) {
    const int first = normalize(self, 4);
    for (int t = 0; t < CONTEXT; t++) {
        double mixed[WIDTH] = {0};
        double totals[HEADS] = {0};
        for (int pair = 0; pair < HEADS * (t + 1); pair++) {
            const int head = pair % HEADS;
            const double odds = exp(score_of(self, first, head, t, pair / HEADS));
            totals[head] += odds;
            for (int i = head * HEAD_WIDTH; i < (head + 1) * HEAD_WIDTH; i++) {
                mixed[i] += odds * read_unit(self, first + 2, i, pair / HEADS);
            }
        }
        for (int i = 0; i < WIDTH; i++) {
            mixed[i] /= totals[i / HEAD_WIDTH];
        }
        for (int i = 0; i < WIDTH; i++) {
            self->x[t][i] += dot(weights_of(self, first + 3) + i * WIDTH, mixed, WIDTH);
        }
    }
}

static void feed_forward(plain_model *self) {
    const int first = normalize(self, 3);
    for (int t = 0; t < CONTEXT; t++) {
        double hidden[MLP_WIDTH];
        for (int i = 0; i < MLP_WIDTH; i++) {
            const double gate = read_unit(self, first, i, t);
            hidden[i] = gate / (1 + exp(-gate)) * read_unit(self, first + 1, i, t);
        }
        for (int i = 0; i < WIDTH; i++) {
            self->x[t][i] += dot(weights_of(self, first + 2) + i * MLP_WIDTH, hidden, MLP_WIDTH);
        }
    }
}

static double sequence_loss(const probe *seen, int replica, int64_t sequence) {
    plain_model self = {seen, replica};
    const int embedding = seen->param_count - 2;
    for (int t = 0; t < CONTEXT; t++) {
        memcpy(self.x[t], weights_of(&self, embedding) + token_at(sequence, t, VOCABULARY) * WIDTH,
               sizeof self.x[t]);
    }
    for (int layer = 0; layer < DEPTH; layer++) {
        attend(&self);
        feed_forward(&self);
    }
    normalize(&self, 1);
    double loss = 0;
    for (int t = 0; t < CONTEXT; t++) {
        double odds = 0;
        for (int token = 0; token < VOCABULARY; token++) {
            odds += exp(read_unit(&self, embedding, token, t));
        }
        loss += log(odds) - read_unit(&self, embedding, token_at(sequence, t + 1, VOCABULARY), t);
    }
    return loss / CONTEXT;
}

/* In the second step, whose sequences are dealt to the workers in turn. */
static double worker_loss(const probe *seen, int replica) {
    double sum = 0;
    for (int i = replica; i < seen->batch_size; i += seen->replicas) {
        sum += sequence_loss(seen, replica, seen->batch_size + i);
    }
    return sum * seen->replicas / seen->batch_size;
}

/* |gradient - slopes| / |slopes|, over every fifth weight of a matrix and every gain. */
static double slope_error(probe *seen, int index, int replica) {
    const int64_t count = seen->params[index].count;
    const int64_t first = seen->params[index].offset + replica * count;
    const double here = worker_loss(seen, replica);
    double squares = 0;
    double wrong = 0;
    for (int64_t i = first; i<first + count; i += count> WIDTH ? 5 : 1) {
        const double weight = seen->weights[i];
        seen->weights[i] += 1e-7;
        const double slope = (worker_loss(seen, replica) - here) / 1e-7;
        seen->weights[i] = weight;
        squares += slope * slope;
        wrong += (seen->grads[i] - slope) * (seen->grads[i] - slope);
    }
    return sqrt(wrong / squares);
}

static void each_worker_gets_the_gradient_of_its_own_mean_loss(void **state) {
    rig *self = *state;
    choose_transformer(self);
    probe *seen = add_probe(self);
    rig_set(self, "'train.workers': 2, 'train.batch_size': 4");
    rig_train(self);
    assert_int_equal(seen->param_count, 9 * DEPTH + 2);
    for (int i = 0; i < 2 * seen->param_count; i++) {
        const double error = slope_error(seen, i / 2, i % 2);
        if (!(error < (rig_on_cpu(self) ? 1e-4 : 0.08))) {
            fail_msg("%s of worker %d is off by %g", seen->params[i / 2].name, i % 2, error);
        }
    }
    free(seen);
}

static void the_test_loss_is_the_mean_over_all_targets(void **state) {
    rig *self = *state;
    choose_transformer(self);
    probe *seen = add_probe(self);
    rig_set(self, "'train.batch_size': 5, 'model.microbatch': 2");
    const engine_result result = rig_train(self);
    double sum = 0;
    for (int sequence = 0; sequence < COUNTING_TEST; sequence++) {
        sum += sequence_loss(seen, 0, sequence);
    }
    assert_near(metric_of(&result, "loss"), sum / COUNTING_TEST, rig_on_cpu(self) ? 1e-5 : 0.01);
    free(seen);
}

static double distance(const probe *found, const probe *expected) {
    double squares = 0;
    double wrong = 0;
    for (int64_t i = 0; i < expected->count; i++) {
        squares += expected->grads[i] * expected->grads[i];
        wrong += (found->grads[i] - expected->grads[i]) * (found->grads[i] - expected->grads[i]);
    }
    return sqrt(wrong / squares);
}

/* The context is longer than the CPU's band of queries, and than the GPU's tile. */
static void workers_in_turn_and_microbatches_change_only_the_rounding(void **state) {
    rig *self = *state;
    choose_transformer(self);
    probe *seen = add_probe(self);
    rig_set(self, "'train.workers': 3, 'train.batch_size': 9, 'dataset.context': 70");
    const engine_result whole = rig_train(self);
    const double train_loss = metric_of(&whole, "train_loss");
    const double test_loss = metric_of(&whole, "loss");
    probe *expected = memcpy(memory_new(1, sizeof *seen), seen, sizeof *seen);
    const char *const cuts[] = {"'model.packed': false", "'model.microbatch': 2",
                                "'model.packed': true", "'model.microbatch': 1000"};
    for (size_t i = 0; i < COUNT_OF(cuts); i++) {
        rig_set(self, "%s", cuts[i]);
        const engine_result result = rig_train(self);
        const double rounding = rig_on_cpu(self) ? 1e-5 : 5e-3;
        assert_near(distance(seen, expected), 0, rounding);
        assert_near(metric_of(&result, "train_loss"), train_loss, rounding);
        assert_near(metric_of(&result, "loss"), test_loss, rounding);
    }
    free(expected);
    free(seen);
}

/* From one token the next is a toss-up, at a loss of ln(2). Two tell the step. */
static void it_learns_what_takes_attention(void **state) {
    rig *self = *state;
    choose_transformer(self);
    rig_set(self, "'dataset.context': 8, 'model.width': 32, 'model.mlp_width': 0, 'model.depth': 1,"
                  "'train.steps': 200, 'train.batch_size': 16");
    const engine_result result = rig_train(self);
    assert_true(metric_of(&result, "loss") < log(2) / 2);
}

typedef struct first_weights {
    double deviations[3];
} first_weights;

static void measure_and_stop(void *state, ablate_trial *trial) {
    first_weights *seen = context_of(state);
    const char *const names[] = {"layer8.gate", "layer3.output", "layer1.down"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const ablate_tensor value = param_of(trial, names[i])->value;
        float *weights = fetch(trial, value);
        double squares = 0;
        for (int64_t k = 0; k < ablate_tensor_count(value); k++) {
            squares += weights[k] * weights[k];
        }
        seen->deviations[i] = sqrt(squares / (double)ablate_tensor_count(value));
        free(weights);
    }
    (trial->host->fail)(trial, "seen enough"); /* cmocka has a macro of that name */
}

static void the_first_weights_shrink_with_depth_where_they_write_to_the_stream(void **state) {
    rig *self = *state;
    choose_transformer(self);
    first_weights seen = {0};
    rig_add_trick(self, "probe", &(ablate_trick){.after_init = measure_and_stop}, &seen);
    rig_set(self, "'model.width': 64, 'model.mlp_width': 64, 'model.depth': 8");
    rig_assert_refused(self, ABLATE_FAILED, "seen enough");
    assert_near(seen.deviations[0], 0.02, 0.001);
    assert_near(seen.deviations[1], 0.005, 0.00025);
    assert_near(seen.deviations[2], 0.005, 0.00025);
}

static void it_counts_the_parameters_of_one_worker(void **state) {
    rig *self = *state;
    choose_transformer(self);
    rig_set(self, "'train.workers': 2");
    const engine_result result = rig_train(self);
    const int layer = 4 * WIDTH * WIDTH + 3 * WIDTH * MLP_WIDTH + 2 * WIDTH;
    assert_near(metric_of(&result, "parameters"), DEPTH * layer + (VOCABULARY + 1) * WIDTH, 0);
}

static ablate_status count_weights(void *state, ablate_trial *trial, ablate_error *error) {
    (void)error;
    int64_t *count = context_of(state);
    for (int32_t i = 0; i < trial->param_count; i++) {
        *count += ablate_tensor_count(trial->params[i]->value);
    }
    return ABLATE_OK;
}

static void its_defaults_are_the_published_shape(void **state) {
    rig *self = *state;
    choose_transformer(self);
    const char *const sizes[] = {"model.width", "model.heads", "model.mlp_width", "model.depth"};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        json_object_del(self->config, sizes[i]);
    }
    int64_t count = 0;
    rig_add_trick(self, "probe", &(ablate_trick){.setup = count_weights}, &count);
    rig_set(self, "'dataset.vocabulary': 32000");
    ablate_error error;
    assert_int_equal(engine_preflight(self->engine, self->config, &error), ABLATE_OK);
    assert_int_equal(count, 20403520);
}

static void it_refuses_what_it_cannot_run(void **state) {
    rig *self = *state;
    choose_transformer(self);
    rig_set(self, "'model.heads': 3");
    rig_assert_refused(self, ABLATE_BAD_INPUT, "width (8) must be a multiple of twice heads (3)");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_worker_gets_the_gradient_of_its_own_mean_loss),
        cmocka_unit_test(the_test_loss_is_the_mean_over_all_targets),
        cmocka_unit_test(workers_in_turn_and_microbatches_change_only_the_rounding),
        cmocka_unit_test(it_learns_what_takes_attention),
        cmocka_unit_test(the_first_weights_shrink_with_depth_where_they_write_to_the_stream),
        cmocka_unit_test(it_counts_the_parameters_of_one_worker),
        cmocka_unit_test(its_defaults_are_the_published_shape),
        cmocka_unit_test(it_refuses_what_it_cannot_run),
    };
    return rig_run_tests(tests, COUNT_OF(tests));
}
