/* Adafactor: Shazeer and Stern, "Adaptive Learning Rates with Sublinear Memory Cost", arXiv
 * 1804.04235, in PyTorch's form. A matrix keeps only the running sums r and c of its squared
 * gradient's rows and columns; filters are a matrix with a row for each output.
 *
 *     u = g / sqrt(r c' / sum(r));   u /= max(1, RMS(u));   w -= min(lr, 1/sqrt(t)) RMS(w) u */
#include "descent.h"

/* Where a layer's sums lie among all of them. A vector has only rows, one for each entry. */
typedef struct place {
    int64_t rows, columns;
} place;

typedef struct adafactor {
    descent descent;
    double beta2_decay, least_scale;
    place *places;
    ablate_tensor sums, new_sums;
    ablate_tensor square; /* like the weights: the gradient's, and then its estimate */
    ablate_tensor least_square, least_weights;
    layerwise scales;
    ablate_tensor roots, least_totals, spare; /* like the scales */
} adafactor;

static const ablate_option options[] = {
    {ABLATE_OPTION(adafactor, beta2_decay, REAL), .preset = "-0.8", .min = -1, .max = 0,
     .help = "In step t the running means take the share t^beta2_decay from the gradient"},
    {ABLATE_OPTION(adafactor, least_scale, REAL), .preset = "1e-3", .min = 0, .max = 1e6,
     .help = "A step is in proportion to the tensor's root mean square, or at least to this"},
    DESCENT_OPTIONS("0"),
    {0},
};

static bool is_factored(const ablate_group *group, int32_t i) {
    return group->params[i]->value.rank > 2;
}

static ablate_status setup(void *state, ablate_trial *trial, const ablate_group *group,
                           ablate_error *error) {
    adafactor *self = state;
    const ablate_host *host = trial->host;
    self->places = host->host_state(trial, (size_t)group->param_count * sizeof *self->places);
    int64_t count = 0;
    for (int32_t i = 0; i < group->param_count; i++) {
        const ablate_tensor x = as_matrices(group->params[i]->value);
        self->places[i] = (place){count, count + (x.shape[0] * x.shape[1])};
        count = self->places[i].columns + (is_factored(group, i) ? x.shape[0] * x.shape[2] : 0);
    }
    const ablate_status status = layerwise_setup(&self->scales, trial, group, error);
    self->sums = host->state(trial, "sums", ABLATE_SHAPE(count));
    self->new_sums = host->scratch(trial, "new sums", self->sums);
    self->square = host->scratch(trial, "square", group->weights);
    self->least_square = host->state(trial, "least square", ABLATE_SHAPE(1));
    self->least_weights = host->state(trial, "least weights", ABLATE_SHAPE(1));
    self->roots = host->state(trial, "roots of the sizes", self->scales.numbers);
    self->least_totals = host->state(trial, "least totals", self->roots);
    self->spare = host->scratch(trial, "spare", self->roots);
    return status == ABLATE_OK ? descent_setup(&self->descent, trial, group, error) : status;
}

static void reset(void *state, ablate_trial *trial, const ablate_group *group) {
    const adafactor *self = state;
    ABLATE_COMBINE(trial, self->least_square, {FLT_EPSILON * FLT_EPSILON});
    ABLATE_COMBINE(trial, self->least_weights, {self->least_scale});
    layerwise_sizes(trial, group, self->roots, 1, 0.5);
    layerwise_sizes(trial, group, self->least_totals, FLT_EPSILON, 1);
}

static ablate_tensor rows_of(ablate_tensor sums, place at, ablate_tensor layer) {
    return ablate_tensor_reshape(ablate_tensor_slice(sums, at.rows, 1),
                                 ABLATE_SHAPE(layer.shape[0], layer.shape[1], 1));
}

static ablate_tensor columns_of(ablate_tensor sums, place at, ablate_tensor layer) {
    return ablate_tensor_reshape(ablate_tensor_slice(sums, at.columns, 1),
                                 ABLATE_SHAPE(layer.shape[0], 1, layer.shape[2]));
}

static void take_in_square(const adafactor *self, ablate_trial *trial, const ablate_group *group) {
    for (int32_t i = 0; i < group->param_count; i++) {
        const ablate_tensor square = layer_of(self->square, group, i);
        const ablate_tensor rows = rows_of(self->new_sums, self->places[i], square);
        if (is_factored(group, i)) {
            trial->ops->sum(trial->device, rows, square);
            self->scales.linalg->sum_columns(
                trial->device, columns_of(self->new_sums, self->places[i], square), square);
        } else {
            ABLATE_COMBINE(trial, rows, {1, square});
        }
    }
    const double fresh = pow((double)trial->step + 1, self->beta2_decay);
    ABLATE_COMBINE(trial, self->sums, {1 - fresh, self->sums}, {fresh, self->new_sums});
}

static void estimate_square(const adafactor *self, ablate_trial *trial, const ablate_group *group) {
    const ablate_tensor totals = self->spare;
    for (int32_t i = 0; i < group->param_count; i++) {
        trial->ops->sum(trial->device, ablate_tensor_at(totals, i),
                        rows_of(self->sums, self->places[i], layer_of(self->square, group, i)));
    }
    trial->ops->map(trial->device, totals, ABLATE_MAXIMUM, totals, self->least_totals, 0);
    for (int32_t i = 0; i < group->param_count; i++) {
        const ablate_tensor square = layer_of(self->square, group, i);
        const ablate_tensor rows = rows_of(self->sums, self->places[i], square);
        const ablate_tensor shares = rows_of(self->new_sums, self->places[i], square);
        if (is_factored(group, i)) {
            replicas_map(self->scales.linalg, trial, shares, ABLATE_DIVIDE, rows,
                         ablate_tensor_at(totals, i));
            trial->ops->matmul(trial->device, square, shares,
                               columns_of(self->sums, self->places[i], square), 0, 1, 0,
                               ABLATE_FP32);
        } else {
            ABLATE_COMBINE(trial, square, {1, rows});
        }
    }
}

static void scale_layers(const adafactor *self, ablate_trial *trial, const ablate_group *group) {
    const ablate_tensor_ops *ops = trial->ops;
    const ablate_tensor lengths = self->spare;
    const ablate_tensor scales = self->scales.numbers;
    layerwise_reduce(&self->scales, trial, group, lengths, ops->norm, group->grads);
    layerwise_reduce(&self->scales, trial, group, scales, ops->norm, group->weights);
    ops->map(trial->device, scales, ABLATE_DIVIDE, scales, self->roots, 0);
    ops->map(trial->device, scales, ABLATE_MAXIMUM, scales, self->least_weights, 0);
    ops->map(trial->device, lengths, ABLATE_MAXIMUM, lengths, self->roots, 0);
    ops->map(trial->device, lengths, ABLATE_DIVIDE, lengths, self->roots, 0);
    ops->map(trial->device, scales, ABLATE_DIVIDE, scales, lengths, 0);
    layerwise_scale(&self->scales, trial, group, group->grads);
}

static void update(void *state, ablate_trial *trial, const ablate_group *group) {
    const adafactor *self = state;
    const ablate_tensor g = group->grads;
    descent_begin(&self->descent, trial, group);
    trial->ops->map(trial->device, self->square, ABLATE_MULTIPLY, g, g, 0);
    take_in_square(self, trial, group);
    estimate_square(self, trial, group);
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
