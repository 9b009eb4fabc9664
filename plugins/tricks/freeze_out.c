/* The first layers finish early, and the backward pass then ends above them: Brock et al.,
 * "FreezeOut: Accelerate Training by Progressively Freezing Layers", arXiv 1706.04983.
 *
 * A layer is all whose names start like that of a trained matrix or set of filters, up to its last
 * dot: layer1.query, layer1.key and layer1.layer_scale.gain, say. Other parameters go with the
 * layer before them. Whatever the optimizer, a layer's steps are shortened so that they fade out
 * by its end. */
#include <ablate/trick.h>

#include <inttypes.h>
#include <string.h>

/* Neighbours in `trial->weights` that end together, so that one op serves them. */
typedef struct span {
    ablate_tensor weights, before;
    int64_t end; /* step */
} span;

typedef struct freeze_out {
    ablate_durations after;
    double boost;

    int64_t *ends; /* for each parameter */
    span *spans;
    int32_t span_count;
} freeze_out;

static const ablate_option options[] = {
    {ABLATE_OPTION(freeze_out, after, DURATIONS), .preset = "75% 75%",
     .help = "When each layer stops training, from the input up; a residual block is one layer"},
    {ABLATE_OPTION(freeze_out, boost, REAL), .preset = "1", .min = 0, .max = 1e3,
     .help = "In step t of T, a layer that ends at E moves boost (1 - t/E) / (1 - t/T) as far"},
    {0},
};

static bool is_matrix(const ablate_param *param) {
    return param->role == ABLATE_ROLE_FILTERS || param->role == ABLATE_ROLE_MATRIX ||
           param->role == ABLATE_ROLE_HEAD || (param->role == ABLATE_ROLE_STEM && param->group);
}

/* How much of the name is its layer's; the least that is a matrix's too, or else 0. */
static size_t layer_name_length(const ablate_trial *trial, const char *name) {
    size_t least = 0;
    for (int32_t i = 0; i < trial->param_count; i++) {
        const char *other = trial->params[i]->name;
        const char *dot = strrchr(other, '.');
        const size_t length = dot && is_matrix(trial->params[i]) ? (size_t)(dot - other) + 1 : 0;
        if (length > 0 && strncmp(name, other, length) == 0 && (least == 0 || length < least)) {
            least = length;
        }
    }
    return least;
}

/* A model may also give its layers no names, or all the same. */
static bool opens_layer(const ablate_trial *trial, const ablate_param *param, const char *open) {
    const size_t length = layer_name_length(trial, param->name);
    return length > 0 ? strncmp(param->name, open, length) != 0 || strcmp(param->name, open) == 0
                      : is_matrix(param);
}

/* Returns the number of layers. */
static int64_t find_ends(const freeze_out *self, const ablate_trial *trial) {
    int64_t layer = -1;
    const char *open = "";
    bool in_layer = false;
    for (int32_t i = 0; i < trial->param_count; i++) {
        if (opens_layer(trial, trial->params[i], open)) {
            open = trial->params[i]->name;
            layer++;
            in_layer = true;
        }
        /* An embedding that comes last is the head's as well, and the head's norm follows it. */
        in_layer = in_layer && trial->params[i]->role != ABLATE_ROLE_EMBEDDING;
        const bool listed = in_layer && layer < self->after.count;
        self->ends[i] = listed ? ablate_steps(trial, self->after.values[layer]) : INT64_MAX;
    }
    return layer + 1;
}

static void add_to_spans(freeze_out *self, const ablate_trial *trial, int32_t index) {
    const ablate_param *param = trial->params[index];
    const ablate_tensor weights = ablate_tensor_flat(param->value);
    for (int32_t i = 0; i < self->span_count; i++) {
        span *open = &self->spans[i];
        if (open->end == self->ends[index] &&
            (float *)open->weights.data + open->weights.shape[0] == weights.data) {
            open->weights.shape[0] += weights.shape[0];
            return;
        }
    }
    self->spans[self->span_count++] = (span){.weights = weights, .end = self->ends[index]};
}

static ablate_status setup(void *state, ablate_trial *trial, ablate_error *error) {
    freeze_out *self = state;
    const size_t count = (size_t)trial->param_count;
    self->ends = trial->host->host_state(trial, count * sizeof *self->ends);
    self->spans = trial->host->host_state(trial, count * sizeof *self->spans);
    const int64_t layers = find_ends(self, trial);
    if (self->after.count > layers) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "after has %" PRId64 " entries, but the model only %" PRId64 " layers",
                           self->after.count, layers);
    }
    for (int32_t i = 0; i < trial->param_count; i++) {
        if (trial->params[i]->group && self->ends[i] < trial->steps) {
            add_to_spans(self, trial, i);
        }
    }
    for (int32_t i = 0; i < self->span_count; i++) {
        self->spans[i].before = trial->host->scratch(trial, "before", self->spans[i].weights);
    }
    return ABLATE_OK;
}

static void freeze_due(const freeze_out *self, ablate_trial *trial, int64_t steps_done) {
    for (int32_t i = 0; i < trial->param_count; i++) {
        if (steps_done >= self->ends[i]) {
            trial->host->freeze(trial, trial->params[i]);
        }
    }
}

static void begin(void *state, ablate_trial *trial) {
    freeze_due(state, trial, 0);
}

static void remember(void *state, ablate_trial *trial) {
    const freeze_out *self = state;
    for (int32_t i = 0; i < self->span_count; i++) {
        if (trial->step < self->spans[i].end) {
            ABLATE_COMBINE(trial, self->spans[i].before, {1, self->spans[i].weights});
        }
    }
}

static void shorten_steps(void *state, ablate_trial *trial) {
    const freeze_out *self = state;
    const double step = (double)trial->step;
    for (int32_t i = 0; i < self->span_count; i++) {
        const span *one = &self->spans[i];
        if (trial->step < one->end) {
            const double share =
                self->boost * (1 - step / (double)one->end) / (1 - step / (double)trial->steps);
            ABLATE_COMBINE(trial, one->weights, {share, one->weights}, {1 - share, one->before});
        }
    }
    freeze_due(self, trial, trial->step + 1);
}

static const ablate_trick hooks = {
    .priority = -100, /* before the tricks that average weights */
    .setup = setup,
    .after_init = begin,
    .before_update = remember,
    .after_update = shorten_steps,
};

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_TRICK(hooks),
    .name = "freeze_out",
    .summary = "Stops training the first layers early, which shortens the backward pass",
    .options = options,
    .state_size = sizeof(freeze_out),
};
