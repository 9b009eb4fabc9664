/* Adafactor: Shazeer and Stern, "Adaptive Learning Rates with Sublinear Memory Cost", arXiv
 * 1804.04235, in PyTorch's form. A matrix keeps only the running means r and c of its squared
 * gradient's rows and columns; filters are a matrix with a row for each output.
 *
 *     u = g / sqrt(r c' / mean(r));   u /= max(1, RMS(u));   w -= min(lr, 1/sqrt(t)) RMS(w) u */
#include "descent.h"

#include <float.h>

typedef struct moments {
    ablate_tensor rows, columns; /* a vector has only the former, one for each entry */
} moments;

typedef struct adafactor {
    descent descent;
    double beta2_decay, least_scale;
    const ablate_linalg_ops *linalg;
    moments *layers;
    ablate_tensor square; /* like the weights: the gradient's, and then its estimate */
    ablate_tensor line, mean, least_mean, least_square, least_weights;
    ablate_tensor roots, lengths, scales; /* [params][replicas][1][1] */
} adafactor;

static const ablate_option options[] = {
    {ABLATE_OPTION(adafactor, beta2_decay, REAL), .preset = "-0.8", .min = -1, .max = 0,
     .help = "In step t the running means take the share t^beta2_decay from the gradient"},
    {ABLATE_OPTION(adafactor, least_scale, REAL), .preset = "1e-3", .min = 0, .max = 1e6,
     .help = "A step is in proportion to the tensor's root mean square, or at least to this"},
    DESCENT_OPTIONS("0"),
    {0},
};

static ablate_status setup(void *state, ablate_trial *trial, const ablate_group *group,
                           ablate_error *error) {
    adafactor *self = state;
    const ablate_host *host = trial->host;
    self->layers = host->host_state(trial, (size_t)group->param_count * sizeof *self->layers);
    int64_t longest = 0;
    for (int32_t i = 0; i < group->param_count; i++) {
        const ablate_param *param = group->params[i];
        const ablate_tensor x = as_matrices(param->value);
        self->layers[i].rows =
            host->state(trial, param->name, ABLATE_SHAPE(x.shape[0], x.shape[1], 1));
        if (param->value.rank > 2) {
            self->layers[i].columns =
                host->state(trial, param->name, ABLATE_SHAPE(x.shape[0], 1, x.shape[2]));
        }
        longest = (int64_t)fmax((double)longest, fmax((double)x.shape[1], (double)x.shape[2]));
    }
    const ablate_tensor each = ABLATE_SHAPE(group->param_count, trial->replicas, 1, 1);
    self->square = host->scratch(trial, "square", group->weights);
    self->line = host->scratch(trial, "line", ABLATE_SHAPE(trial->replicas, longest));
    self->mean = replica_numbers(trial, "mean");
    self->least_mean = host->state(trial, "least mean", ABLATE_SHAPE(1));
    self->least_square = host->state(trial, "least square", ABLATE_SHAPE(1));
    self->least_weights = host->state(trial, "least weights", ABLATE_SHAPE(1));
    self->roots = host->state(trial, "roots of the counts", each);
    self->lengths = host->scratch(trial, "lengths", each);
    self->scales = host->scratch(trial, "scales", each);
    const ablate_status status = need_linalg(&self->linalg, trial, error);
    return status == ABLATE_OK ? descent_setup(&self->descent, trial, group, error) : status;
}

static void reset(void *state, ablate_trial *trial, const ablate_group *group) {
    const adafactor *self = state;
    ABLATE_COMBINE(trial, self->least_mean, {FLT_EPSILON});
    ABLATE_COMBINE(trial, self->least_square, {FLT_EPSILON * FLT_EPSILON});
    ABLATE_COMBINE(trial, self->least_weights, {self->least_scale});
    for (int32_t i = 0; i < group->param_count; i++) {
        const double count = (double)ablate_tensor_count(group->params[i]->value) / trial->replicas;
        ABLATE_COMBINE(trial, ablate_tensor_at(self->roots, i), {sqrt(count)});
    }
}

/* Replaces a layer's squared gradient by its running estimate. */
static void estimate(const adafactor *self, ablate_trial *trial, moments kept,
                     ablate_tensor square) {
    const double fresh = pow((double)trial->step + 1, self->beta2_decay);
    if (!kept.columns.data) {
        ABLATE_COMBINE(trial, kept.rows, {1 - fresh, kept.rows}, {fresh, square});
        ABLATE_COMBINE(trial, square, {1, kept.rows});
        return;
    }
    const double m = (double)square.shape[1];
    const double n = (double)square.shape[2];
    const ablate_tensor rows = ablate_tensor_reshape(self->line, kept.rows);
    const ablate_tensor columns = ablate_tensor_reshape(self->line, kept.columns);
    self->linalg->sum_columns(trial->device, columns, square);
    ABLATE_COMBINE(trial, kept.columns, {1 - fresh, kept.columns}, {fresh / m, columns});
    trial->ops->sum(trial->device, rows, square);
    ABLATE_COMBINE(trial, kept.rows, {1 - fresh, kept.rows}, {fresh / n, rows});
    trial->ops->sum(trial->device, self->mean, kept.rows);
    ABLATE_COMBINE(trial, self->mean, {1 / m, self->mean});
    trial->ops->map(trial->device, self->mean, ABLATE_MAXIMUM, self->mean, self->least_mean, 0);
    self->linalg->broadcast(trial->device, rows, ABLATE_DIVIDE, kept.rows, self->mean, 0);
    trial->ops->matmul(trial->device, square, rows, kept.columns, 0, 1, 0, ABLATE_FP32);
}

static void scale_layers(const adafactor *self, ablate_trial *trial, const ablate_group *group) {
    const ablate_tensor_ops *ops = trial->ops;
    const ablate_tensor lengths = self->lengths;
    const ablate_tensor scales = self->scales;
    for (int32_t i = 0; i < group->param_count; i++) {
        ops->norm(trial->device, ablate_tensor_at(lengths, i), group->params[i]->grad);
        ops->norm(trial->device, ablate_tensor_at(scales, i), group->params[i]->value);
    }
    ops->map(trial->device, scales, ABLATE_DIVIDE, scales, self->roots, 0);
    ops->map(trial->device, scales, ABLATE_MAXIMUM, scales, self->least_weights, 0);
    ops->map(trial->device, lengths, ABLATE_MAXIMUM, lengths, self->roots, 0);
    ops->map(trial->device, lengths, ABLATE_DIVIDE, lengths, self->roots, 0);
    ops->map(trial->device, scales, ABLATE_DIVIDE, scales, lengths, 0);
    for (int32_t i = 0; i < group->param_count; i++) {
        const ablate_tensor u = layer_of(group->grads, group, i);
        self->linalg->broadcast(trial->device, u, ABLATE_MULTIPLY, u, ablate_tensor_at(scales, i),
                                0);
    }
}

static void update(void *state, ablate_trial *trial, const ablate_group *group) {
    const adafactor *self = state;
    const ablate_tensor g = group->grads;
    descent_begin(&self->descent, trial, group);
    trial->ops->map(trial->device, self->square, ABLATE_MULTIPLY, g, g, 0);
    for (int32_t i = 0; i < group->param_count; i++) {
        estimate(self, trial, self->layers[i], layer_of(self->square, group, i));
    }
    trial->ops->map(trial->device, self->square, ABLATE_MAXIMUM, self->square, self->least_square,
                    0);
    trial->ops->map(trial->device, g, ABLATE_DIVIDE_BY_ROOT, g, self->square, 0);
    scale_layers(self, trial, group);
    descent_finish(&self->descent, trial, group, g,
                   fmin(group->lr, 1 / sqrt((double)trial->step + 1)));
}

static const ablate_optimizer hooks = {.setup = setup, .reset = reset, .update = update};

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_OPTIMIZER(hooks),
    .name = "adafactor",
    .summary = "A second moment for each row and column, and steps in proportion to the weights",
    .options = options,
    .state_size = sizeof(adafactor),
};
